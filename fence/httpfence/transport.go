// Package httpfence carries fencing tokens over HTTP: a [Transport] sends them
// and a [Guard] enforces them. Package fence explains fencing.
//
// A request has its token, in decimal, in the header Fencing-Token, or a reader's
// in Fencing-Read-Token. A stale one gets status 412 and the header Fencing-Stale.
package httpfence

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/dsync-go/dsync"
)

const (
	tokenHeader     = "Fencing-Token"
	readTokenHeader = "Fencing-Read-Token"
	staleHeader     = "Fencing-Stale"
)

// A pass is a token and the header that says what it may do.
type pass struct {
	token  dsync.Token
	header string
}

type passKey struct{}

// WithToken returns a context whose requests carry the token of an exclusive
// lease, if they are sent through a [Transport].
func WithToken(ctx context.Context, t dsync.Token) context.Context {
	return context.WithValue(ctx, passKey{}, pass{t, tokenHeader})
}

// WithReadToken is WithToken for a reader's token, which raises no fence.
func WithReadToken(ctx context.Context, t dsync.Token) context.Context {
	return context.WithValue(ctx, passKey{}, pass{t, readTokenHeader})
}

// Token returns the token in ctx: in a guarded handler, that of its request.
func Token(ctx context.Context) (t dsync.Token, ok bool) {
	p, ok := ctx.Value(passKey{}).(pass)
	return p.token, ok
}

// A Transport adds the token in a request's context to its header, and turns a
// [Guard]'s refusal into [dsync.ErrStaleToken]. Other requests pass unchanged.
type Transport struct {
	Base http.RoundTripper // nil means [http.DefaultTransport]
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	base := cmp.Or(t.Base, http.DefaultTransport)
	p, ok := r.Context().Value(passKey{}).(pass)
	if !ok {
		return base.RoundTrip(r)
	}
	r = r.Clone(r.Context())
	r.Header.Set(p.header, p.token.String())
	resp, err := base.RoundTrip(r)
	if err == nil && resp.StatusCode == http.StatusPreconditionFailed && resp.Header.Get(staleHeader) != "" {
		resp.Body.Close()
		return nil, fmt.Errorf("%w: the server refuses token %d", dsync.ErrStaleToken, p.token)
	}
	return resp, err
}
