package dsync

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/tasks"
)

// A session is a backend's session with what its renewals have established.
type session struct {
	backend.Session
	ttl     time.Duration // as granted; as asked until the first renewal
	longest time.Duration // of those granted, which can vary
	sent    time.Time     // when the last renewal that succeeded was sent
	until   time.Time     // the deadline of a claim made now
}

// usable reports whether new claims can be made. The caller holds c.mu.
func (c *Client) usable() bool {
	return c.session != nil && time.Until(c.session.until) > 0
}

// keepSession is the client's one renewal loop.
func (c *Client) keepSession() {
	retry, failing, checked := newBackoff(c.ttl), false, false
	for {
		c.mu.Lock()
		var due time.Time
		if s := c.session; s != nil && c.trouble == nil {
			due = s.sent.Add(renewalPeriod(min(s.ttl, c.ttl)))
			if !checked {
				checked = true
				c.spawn(func() { c.warnOfSettings(s) })
			}
		}
		c.mu.Unlock()
		select {
		case <-time.After(time.Until(due)):
		case <-c.reopen:
		case <-c.life.Done():
		}
		if c.life.Err() != nil {
			return
		}

		began := time.Now()
		err := c.renew(c.life)
		if err == nil {
			retry, failing = newBackoff(c.ttl), false
			continue
		}
		c.mu.Lock()
		if !failing {
			failing = true
			c.spawn(func() { c.log.Warn("dsync: cannot renew the session; retrying", zap.Error(err)) })
		}
		if c.hook.RenewalFailed != nil {
			c.spawn(func() { c.hook.RenewalFailed(err) })
		}
		c.mu.Unlock()
		if time.Since(began) < retry.most { // an attempt that timed out has waited enough
			retry.wait(c.life)
		}
	}
}

func (c *Client) warnOfSettings(s *session) {
	if !c.log.Core().Enabled(zap.WarnLevel) {
		return
	}
	ctx, cancel := c.attempt()
	defer cancel()
	info, _ := s.Describe(ctx) // advice only, and none if the store will not say
	for _, warning := range info.Warnings {
		c.log.Warn("dsync: unsafe store setting", zap.String("warning", warning))
	}
}

// renew makes one attempt to renew the session, opening one if there is none.
func (c *Client) renew(ctx context.Context) error {
	c.mu.Lock()
	s := c.session
	c.renewing = time.Now()
	c.mu.Unlock()

	var err error
	if s == nil {
		s, err = c.openSession(ctx)
	}
	if err == nil {
		err = c.renewClaims(ctx, s)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.renewing, c.trouble = time.Time{}, err
	c.renewed.fire()
	switch {
	case errors.Is(err, backend.ErrExpired):
		c.dropSession(s)
	case backend.IsPermanent(err) && !c.usable():
		c.failWaiters(func(key string) error { return storeError(key, err) })
	case err != nil && !c.usable():
		for _, q := range c.queues {
			q.setTrouble(err)
		}
	}
	return err
}

func (c *Client) openSession(ctx context.Context) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	opened, err := c.backend.Open(ctx, backend.Config{
		Namespace: c.namespace,
		Owner:     c.owner,
		TTL:       c.ttl,
		Log:       func(line string) { c.log.Debug("dsync: store client", zap.String("said", line)) },
	})
	if err != nil {
		return nil, err
	}
	s := &session{Session: opened, ttl: c.ttl}

	c.mu.Lock()
	if err = c.life.Err(); err == nil {
		c.session = s
	}
	c.mu.Unlock()
	if err != nil {
		s.Close()
	}
	return s, err
}

// dropSession forgets a session that the store has ended, and its claims with
// it. Waiters rejoin once there is another. The caller holds c.mu.
func (c *Client) dropSession(s *session) {
	if s == nil || c.session != s {
		return
	}
	c.session = nil
	for _, cl := range c.claims {
		cl.lose(backend.ErrExpired)
		cl.forget()
	}
	c.spawn(s.Close)
	tasks.Nudge(c.reopen)
}

// awaitSession returns the session, waiting for one if need be.
func (c *Client) awaitSession(ctx context.Context) (*session, error) {
	for {
		c.mu.Lock()
		s, trouble, renewed := c.session, c.trouble, c.renewed.wait()
		c.mu.Unlock()
		if s != nil {
			return s, nil
		}
		if trouble != nil {
			return nil, trouble
		}
		select {
		case <-renewed:
		case <-ctx.Done():
			return nil, errNoAnswer
		}
	}
}
