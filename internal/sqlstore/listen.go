package sqlstore

import (
	"context"
	"errors"
	"time"

	"github.com/dsync-go/dsync/internal/tasks"
)

// IdleAfter is how long a client keeps a connection that it has no use for.
const IdleAfter = 10 * time.Second

// listen receives notifications from each call of Wait or Watch until the next rest.
func (p *poller) listen() {
	for life := p.session.life; ; {
		select {
		case <-p.wanted:
		case <-life.Done():
			return
		}
		ctx, cancel := context.WithCancel(life)
		p.update(func() { p.hangUp = cancel })
		err := p.stayConnected(ctx)
		cancel()
		if errors.Is(err, errors.ErrUnsupported) {
			return
		}
	}
}

// stayConnected listens until ctx ends, or until it finds that nothing can be heard.
func (p *poller) stayConnected(ctx context.Context) error {
	for ctx.Err() == nil {
		err := p.session.dialect.Listen(ctx, func() { p.setListening(true) }, p.heard)
		p.setListening(false)
		if errors.Is(err, errors.ErrUnsupported) {
			return err
		}
		tasks.Sleep(ctx, backstop)
	}
	return ctx.Err()
}

func (p *poller) setListening(on bool) {
	p.update(func() {
		p.listening = on
		for in := range p.interests {
			in.due = time.Time{} // something may have happened in between
		}
	})
}

// rest closes the listener's connection, if nobody has waited or watched for IdleAfter.
// The next waiter polls until the listener has connected again.
func (p *poller) rest() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hangUp == nil || len(p.interests) > 0 || time.Since(p.lastEnded) < IdleAfter {
		return
	}
	select {
	case <-p.wanted: // left by a call that has returned
	default:
	}
	p.hangUp()
}
