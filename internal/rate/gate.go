package rate

import (
	"context"
	"errors"
	"time"

	"github.com/dsync-go/dsync/internal/engine"
)

// Enter waits for a permit and then for the parts, and reports both to the hook
// as one wait.
func (c *Rates) Enter(ctx context.Context, req engine.Request, parts []Part) (*engine.Lease, error) {
	req.Withheld, req.Began = true, time.Now()
	return c.engine.Report(ctx, req, func() (*engine.Lease, error) {
		for {
			if l, lost, err := c.pass(ctx, req, parts); !lost {
				return l, err
			}
		}
	})
}

// pass reports whether the permit was lost during the wait for tokens. The permit
// comes first, because tokens that were taken earlier would bunch up behind it.
func (c *Rates) pass(ctx context.Context, req engine.Request, parts []Part) (passed *engine.Lease, lost bool, _ error) {
	l, err := c.engine.AcquireUnreported(ctx, req)
	if err != nil {
		return nil, false, err
	}
	defer func() {
		if passed == nil {
			c.engine.ReleaseUnused(ctx, l)
		}
	}()
	holding, cancel := engine.Bind(ctx, l)
	_, err = c.run(holding, req, parts, func(k *call) (Status, error) {
		status, err := k.spend()
		if err == nil && l.Deliver() != nil {
			k.giveBack()
			return status, errCancelled
		}
		return status, err
	})
	cancel(nil)
	switch {
	case err == nil:
		return l, false, nil
	case ctx.Err() != nil:
		return nil, false, engine.JoinErrors(err, ctx.Err())
	case c.engine.Closing().Err() != nil:
		return nil, false, engine.KeyError(engine.ErrClosed, req.Key, nil)
	}
	return nil, errors.Is(l.Err(), engine.ErrLost), err
}
