package sim

import (
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/dsync-go/dsync"
)

// A sighting is one thing that Observe yielded.
type sighting struct {
	at      time.Duration
	members []dsync.Member
	blind   bool
}

// observe follows an election or a group for a while, and holds it to p.
func (a *actor) observe(p promise, name, key string, f func(args) iter.Seq2[[]dsync.Member, error]) {
	w := a.w
	var seen []sighting
	c := a.call(method{name: name, keys: []string{key}, endless: true}, func(in args) error {
		for members, err := range f(in) {
			if err != nil && !errors.Is(err, dsync.ErrUnavailable) {
				return err
			}
			a.note(key, "%s observes %+v, blind %t", a.name, members, err != nil)
			seen = append(seen, sighting{w.now(), members, err != nil})
		}
		return nil
	})
	if !a.rough {
		w.afterwards(func() { c.checkSightings(p, seen) })
	}
}

func (c *call) checkSightings(p promise, seen []sighting) {
	if c.ended < min(c.ctxEnds, c.closing) {
		c.fail(p, c.ended, "ended early")
	}
	var newest dsync.Token // of the leaders
	for i, s := range seen {
		switch {
		case s.blind:
			if c.link.healthy(s.at-answerLimit, s.at) {
				c.fail(p, s.at, "yielded ErrUnavailable from a healthy store")
			}
			continue
		case i > 0 && !seen[i-1].blind && slices.Equal(s.members, seen[i-1].members):
			c.fail(p, s.at, "yielded %+v twice", s.members)
		case c.key() == electionKey && len(s.members) > 0:
			if s.members[0].Token < newest {
				c.fail(p, s.at, "went back to %+v", s.members)
			}
			newest = s.members[0].Token
		}
		c.checkMembers(p, s.members, c.link.askedAt(s.at), s.at) // so SetValue shows no vacancy
	}

	// By its end, an observer knows of anything that has been so for a while.
	last := sighting{at: never}
	if len(seen) > 0 {
		last = seen[len(seen)-1]
	}
	if from := c.ended - time.Second - 3*c.link.rtt; from > c.began && c.link.healthy(from, c.ended) {
		if last.at == never || last.blind {
			c.fail(p, c.ended, "has not yielded the current state")
		}
		c.checkMembers(p, last.members, from, c.ended)
	}
	if from := c.ended - 2*answerLimit; from > c.began && c.link.down(from, c.ended) && !last.blind {
		c.fail(p, c.ended, "did not report that the store was down")
	}
}
