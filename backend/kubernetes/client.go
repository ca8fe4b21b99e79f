package kubernetes

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/record"
	"github.com/dsync-go/dsync/internal/tasks"
)

// A client makes requests over client-go's transport. It does not use rest.Request, which
// resends a write after some errors that leave its outcome unknown, and logs to standard error.
type client struct {
	http *http.Client
	base *url.URL
	*connections

	mu        sync.Mutex         // guards notBefore
	notBefore map[bool]time.Time // when the server said to come back; renewals wait only for their own refusals
}

type request struct {
	verb         string // as a Role names it
	method, path string
	namespace    string
	query        url.Values
	body         []byte
	renewal      bool
}

func newClient(given *rest.Config) (*client, error) {
	config := rest.CopyConfig(given)
	c := &client{connections: newConnections(config.Dial), notBefore: make(map[bool]time.Time)}
	config.Dial, config.Timeout, config.UserAgent = c.dial, 0, cmp.Or(config.UserAgent, "dsync")
	if file := config.BearerTokenFile; file != "" {
		// By default a rotated token is read up to a minute late. This reads it at the first refusal.
		config.BearerToken, config.BearerTokenFile = "", ""
		config.Wrap(transport.ResettableTokenSourceWrapTransport(transport.NewCachedFileTokenSource(file)))
	}
	var err error
	if c.base, _, err = rest.DefaultServerURL(config.Host, "", schema.GroupVersion{}, rest.IsConfigTransportTLS(*config)); err == nil {
		c.http, err = rest.HTTPClientFor(config)
	}
	return c, err
}

type reply interface {
	lease | leaseList | version.Info | struct{}
}

func call[R reply](ctx context.Context, c *client, req request) (r R, _ error) {
	body, err := c.send(ctx, req)
	if err != nil {
		return r, err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	if err == nil {
		err = json.Unmarshal(text, &r)
	}
	return r, err
}

// send returns the body of a successful reply. It sends the request again only if the server
// has certainly not carried it out: after a 429, and once after a 401.
func (c *client) send(ctx context.Context, req request) (io.ReadCloser, error) {
	for reauthenticated := false; ; {
		c.mu.Lock()
		wait := time.Until(c.notBefore[req.renewal])
		c.mu.Unlock()
		if wait > 0 && !tasks.Sleep(ctx, wait) {
			return nil, fmt.Errorf("kubernetes: the API server is shedding load (429): %w", ctx.Err())
		}
		resp, err := c.roundTrip(ctx, req)
		if err != nil {
			return nil, err
		}
		if resp.StatusCode/100 == 2 {
			return resp.Body, nil
		}
		text, err := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
		resp.Body.Close()
		switch {
		case resp.StatusCode == http.StatusTooManyRequests:
			seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
			c.mu.Lock()
			c.notBefore[req.renewal] = time.Now().Add(time.Duration(min(max(seconds, 1), 60)) * time.Second)
			c.mu.Unlock()
		case resp.StatusCode == http.StatusUnauthorized && !reauthenticated:
			reauthenticated = true
		case err != nil: // the code alone does not tell a lost race from a lasting refusal
			return nil, err
		default:
			var status meta.Status
			_ = json.Unmarshal(text, &status) // a proxy may send anything
			return nil, c.refusal(req, resp.StatusCode, status)
		}
	}
}

func (c *client) roundTrip(ctx context.Context, req request) (*http.Response, error) {
	u := c.base.JoinPath(strings.TrimSuffix(req.path, "/"))
	u.RawQuery = req.query.Encode()
	r, err := http.NewRequestWithContext(ctx, req.method, u.String(), bytes.NewReader(req.body))
	if err != nil {
		return nil, backend.Permanent(err)
	}
	r.Header.Set("Accept", "application/json")
	if r.Header.Set("Content-Type", "application/json"); req.method == http.MethodPatch {
		r.Header.Set("Content-Type", "application/merge-patch+json")
	}
	sent := time.Now()
	resp, err := c.http.Do(r)
	c.noteOutcome(sent, err)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		err = backend.Permanent(err)
	}
	return resp, err
}

// refusal says what a reply other than success means.
func (c *client) refusal(req request, code int, status meta.Status) error {
	// Only the API server's own word shows that a Lease is missing. A proxy's 404 does not.
	aboutLease := status.Details != nil && status.Details.Group == "coordination.k8s.io" && status.Details.Name != ""
	if aboutLease && (code == http.StatusConflict || code == http.StatusNotFound) {
		return record.ErrStale
	}
	err := fmt.Errorf("kubernetes: %s: %d %.400s", req.verb, code, cmp.Or(status.Message, http.StatusText(code)))
	if code == http.StatusForbidden && strings.Contains(status.Message, " cannot "+req.verb+" ") {
		err = fmt.Errorf("kubernetes: missing permission to %s leases: bind a Role in the namespace %s with the verbs "+
			"get, list, watch, create, update, patch and delete on leases in coordination.k8s.io, "+
			"such as the Role dsync in deploy/kubernetes/rbac.yaml (%.400s)", req.verb, req.namespace, status.Message)
	}
	// A server that has just started refuses everyone until it has read the Roles.
	if code/100 == 4 && code != http.StatusGone && code != http.StatusRequestTimeout && !c.recentlyDown() {
		return backend.Permanent(err)
	}
	return err
}
