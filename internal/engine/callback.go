package engine

import (
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/dsync-go/dsync/internal/tasks"
)

// The caller's hooks and logger may block, panic or close the client. So the
// engine's own goroutines never run them, and start a callback instead.

// callbackGrace is how long Shutdown waits for callbacks. It cannot wait for
// ever, because one of them may be what called it.
const callbackGrace = 100 * time.Millisecond

// callbacks counts the goroutines that run the caller's code.
type callbacks struct {
	mu      sync.Mutex // guards the rest
	running int
	idle    tasks.Signal
}

func (c *callbacks) add(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running += n; c.running == 0 {
		c.idle.Fire()
	}
}

// wait returns when no callback is running, or after callbackGrace.
func (c *callbacks) wait() {
	c.mu.Lock()
	running, idle := c.running, c.idle.Wait()
	c.mu.Unlock()
	if running > 0 {
		select {
		case <-idle:
		case <-time.After(callbackGrace):
		}
	}
}

// callback runs f on a goroutine of its own. The mutex may be held or not.
func (e *Engine) callback(f func()) {
	e.callbacks.add(1)
	go func() {
		defer e.callbacks.add(-1)
		e.Guard(f)
	}()
}

// log writes to the logger in a callback.
func (e *Engine) log(level zapcore.Level, message string, fields ...zap.Field) {
	e.callback(func() { e.Log.Log(level, message, fields...) })
}

// LogError writes to the logger without waiting for it.
func (e *Engine) LogError(message string, fields ...zap.Field) {
	e.log(zap.ErrorLevel, message, fields...)
}

// Guard calls f, and logs a panic in place of passing it on. The mutex must not
// be held.
func (e *Engine) Guard(f func()) {
	defer func() {
		if p := recover(); p != nil {
			defer func() { _ = recover() }() // it may be the logger that panics
			e.Log.Error("dsync: a hook or the logger panicked", zap.String("panic", fmt.Sprint(p)), zap.Stack("stack"))
		}
	}()
	f()
}
