package storetest

import (
	"bufio"
	"errors"
	"net/url"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/testserver"
)

// A Recipe starts to take a store's native lock on path. It closes held once it
// has the lock; release may be called after that.
type Recipe func(t *testing.T, path string) (held <-chan struct{}, release func())

// Blocking makes a Recipe's results out of a lock's two blocking calls.
func Blocking(t *testing.T, lock, unlock func() error) (held <-chan struct{}, release func()) {
	done := make(chan struct{})
	var err error
	go func() {
		defer close(done)
		err = lock()
	}()
	return done, func() {
		t.Helper()
		Check(t, err)
		Check(t, unlock())
	}
}

// Process makes a Recipe's results out of a program that prints a line once it
// has the lock, and releases it on SIGTERM.
func Process(t *testing.T, cmd *exec.Cmd) (held <-chan struct{}, release func()) {
	t.Helper()
	r, w, err := os.Pipe()
	Check(t, err)
	defer w.Close()
	cmd.Stdout, cmd.Stderr = w, t.Output()
	exited, err := testserver.Spawn(cmd)
	Check(t, err)
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // fails if it has exited
		<-exited
		r.Close()
	})
	return Blocking(t, func() error {
		_, err := bufio.NewReader(r).ReadString('\n')
		return err
	}, func() error { return cmd.Process.Signal(syscall.SIGTERM) })
}

// Interoperates checks that dsync and a recipe exclude each other in both
// directions: on the default path, under a prefix, and on a pinned path. root is
// what the store's paths start with.
func Interoperates(t *testing.T, storeURL, root string, recipe Recipe) {
	pinned := root + "legacy/locks/42"
	for _, tc := range []struct{ name, url, path string }{
		{"default", storeURL, root + "dsync/orders"},
		{"prefix", storeURL + "/apps/shop", "/apps/shop/dsync/orders"},
		{"pinned", storeURL + "?path.orders=" + url.QueryEscape(pinned), pinned},
	} {
		t.Run(tc.name, func(t *testing.T) { takeTurns(t, Open(t, tc.url), "orders", tc.path, recipe) })
	}
}

// takeTurns passes the lock from dsync to the recipe and back.
func takeTurns(t *testing.T, c *dsync.Client, key, path string, recipe Recipe) {
	const grace = 200 * time.Millisecond // for a wrong grant to show

	first := Lock(t, c, key)
	held, release := recipe(t, path)
	Queued(t, c, key, 2)
	select {
	case <-held:
		t.Fatal("the recipe did not wait for dsync")
	case <-time.After(grace):
	}
	Check(t, first.Release())
	Receive(t, "the recipe's turn", held)

	if claim := Queued(t, c, key, 1)[0]; !claim.Held || claim.Weight != 1 || claim.Limit != 1 {
		t.Errorf("the recipe's entry shows as %+v, want an exclusive holder", claim)
	}
	rw := dsync.NewRWMutex(c, key)
	if _, err := rw.TryAcquire(t.Context()); !errors.Is(err, dsync.ErrBusy) {
		t.Fatalf("TryAcquire while the recipe holds: %v", err)
	}
	if _, err := rw.TryAcquireRead(t.Context()); !errors.Is(err, dsync.ErrBusy) {
		t.Fatalf("TryAcquireRead while the recipe holds: %v", err)
	}
	w := Line(t, key, c)[0]
	time.Sleep(grace)
	w.StillWaits(t)
	release()
	second := w.Lease(t)
	if second.Token() <= first.Token() {
		t.Errorf("token %d came after %d", second.Token(), first.Token())
	}
	Check(t, second.Release())
}
