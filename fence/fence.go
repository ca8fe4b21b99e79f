// Package fence enforces fencing tokens at the resource that a lock protects.
//
// A holder that is paused past its TTL may wake up and write after its
// successor has. No lock can prevent that, but the resource can: it keeps the
// greatest token that it has seen, its fence, and refuses smaller ones with
// [dsync.ErrStaleToken].
//
// The holder of an exclusive lease raises the fence before it reads, and writes
// only in a step that checks the fence atomically. A reader only checks. A
// resource must be guarded by one key of one namespace and store, since other
// tokens do not compare. Its name is 1 to 512 arbitrary bytes.
//
// The packages sqlfence, pgxfence, redisfence, goredisfence and etcdfence keep a
// fence beside the data, and httpfence in front of a handler. Each works whichever
// store has the lock.
package fence

import (
	"context"
	"sync"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/fencing"
)

// A Fence keeps the greatest token that each resource has seen. Both methods
// return [dsync.ErrStaleToken] for a smaller one.
type Fence interface {
	// Raise records the token of an exclusive lease.
	Raise(ctx context.Context, resource string, t dsync.Token) error

	// Check records nothing. It is for readers, after they have read.
	Check(ctx context.Context, resource string, t dsync.Token) error
}

// Memory is a [Fence] that is lost when the process ends, so use it for resources that
// are lost then too. It keeps an entry for each resource. The zero value is ready for
// use.
type Memory struct {
	mu     sync.Mutex // guards fences
	fences map[string]dsync.Token
}

// Raise implements [Fence].
func (m *Memory) Raise(_ context.Context, resource string, t dsync.Token) error {
	if err := fencing.Validate(resource, t); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.fences == nil {
		m.fences = make(map[string]dsync.Token)
	}
	m.fences[resource] = max(t, m.fences[resource])
	return fencing.Admit(resource, t, m.fences[resource])
}

// Check implements [Fence].
func (m *Memory) Check(_ context.Context, resource string, t dsync.Token) error {
	if err := fencing.Validate(resource, t); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return fencing.Admit(resource, t, m.fences[resource])
}
