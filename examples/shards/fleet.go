package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// A worker process is this program run again with these variables set.
const nameEnv, storeEnv = "SHARDS_WORKER", "SHARDS_STORE"

// downtime stands for the time that a real service takes to start again.
const downtime = 400 * time.Millisecond

// A fleet is the worker processes. Each prints its name and a shard when it starts to
// work on that shard. They share one pipe, so the lines arrive in the order of the moves.
type fleet struct {
	ctx     context.Context
	fail    context.CancelCauseFunc // ends ctx, which kills the workers
	store   string
	pipe    *os.File
	moves   chan move
	workers map[string]*worker
	board   board
}

type move struct {
	to    string
	shard int
}

type worker struct {
	input  io.Closer
	kill   context.CancelFunc
	exited chan struct{}
}

func newFleet(ctx context.Context, store string) (*fleet, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	f := &fleet{store: store, pipe: w, moves: make(chan move), workers: make(map[string]*worker)}
	f.ctx, f.fail = context.WithCancelCause(ctx)
	go f.listen(r)
	return f, nil
}

func (f *fleet) listen(r *os.File) {
	defer r.Close()
	for lines := bufio.NewReader(r); ; {
		var m move
		if _, err := fmt.Fscanln(lines, &m.to, &m.shard); err != nil {
			f.fail(err)
			return
		}
		select {
		case f.moves <- m:
		case <-f.ctx.Done():
		}
	}
}

func (f *fleet) start(name string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	life, kill := context.WithCancel(f.ctx)
	w := &worker{kill: kill, exited: make(chan struct{})}
	cmd := exec.CommandContext(life, self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), nameEnv+"="+name, storeEnv+"="+f.store)
	cmd.Stdout, cmd.Stderr = f.pipe, os.Stderr
	if w.input, err = cmd.StdinPipe(); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	f.workers[name] = w
	go func() {
		defer close(w.exited)
		if err := cmd.Wait(); err != nil && life.Err() == nil {
			f.fail(fmt.Errorf("worker %s: %w", name, err))
		}
	}()
	return nil
}

// kill gives the worker no chance to release its shards.
func (f *fleet) kill(name string) error {
	f.workers[name].kill()
	f.awaitExit(name)
	return nil
}

// restart lets the worker leave in good order, and starts another under its name.
func (f *fleet) restart(name string) error {
	if err := f.workers[name].input.Close(); err != nil {
		return err
	}
	f.awaitExit(name)
	time.Sleep(downtime)
	return f.start(name)
}

func (f *fleet) awaitExit(name string) {
	<-f.workers[name].exited
	delete(f.workers, name)
	f.board.vacate(name)
}

// settle records the moves until the shards are balanced.
func (f *fleet) settle() error {
	for timeout := time.After(*ttl + *delay + 30*time.Second); !f.board.balanced(len(f.workers)); {
		select {
		case m := <-f.moves:
			f.board.owners[m.shard] = m.to
			f.board.moves[m.shard]++
		case <-f.ctx.Done():
			return context.Cause(f.ctx)
		case <-timeout:
			return errors.New("the shards did not settle")
		}
	}
	return nil
}

// close kills the workers, and waits for them.
func (f *fleet) close() {
	f.fail(nil)
	for name := range f.workers {
		f.awaitExit(name)
	}
	f.pipe.Close()
}
