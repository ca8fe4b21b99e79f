package backend

import "context"

type withoutExpires struct{}

// WithoutExpires returns a context that tells [Session.Queue] that the caller will
// not read [Entry.Expires]. It passes through wrappers, as any context does.
func WithoutExpires(ctx context.Context) context.Context {
	return context.WithValue(ctx, withoutExpires{}, true)
}

// WantsExpires reports false if ctx comes from [WithoutExpires]. Only a backend that
// needs extra requests to learn when claims expire has to ask.
func WantsExpires(ctx context.Context) bool { return ctx.Value(withoutExpires{}) == nil }
