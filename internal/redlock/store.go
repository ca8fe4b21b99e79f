// Package redlock keeps claims on a majority of independent Redis servers, whichever
// library reaches them. The public package of this name describes the behaviour.
package redlock

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/redisstore"
)

// ErrTooFew reports that the servers cannot make a majority worth having.
var ErrTooFew = errors.New("a majority needs at least three different servers")

// A Store opens sessions on several Redis servers.
type Store struct {
	Servers      []redisstore.Source
	RestartDelay time.Duration // negative for the client's TTL
}

// Open implements [backend.Backend].
func (st *Store) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	delay := st.RestartDelay
	if delay < 0 {
		delay = cfg.TTL
	}
	s := &session{
		store: st, cfg: cfg, id: rand.Text()[:20], names: redisstore.NewNames(cfg.Namespace, "r"),
		ttl:     strconv.FormatInt(cfg.TTL.Milliseconds()+1, 10), // the scripts round the time down
		delay:   strconv.FormatInt(delay.Milliseconds(), 10),
		longest: strconv.FormatInt(max(cfg.TTL, delay).Milliseconds()+1, 10),
		claims:  make(map[uint64]*claim), listeners: make(map[string]redisstore.Listeners),
		life: backendkit.NewLife(context.Background()), doubts: make([]backendkit.Doubts[vote], len(st.Servers)),
	}
	if err := s.connect(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *session) connect(ctx context.Context) error {
	for _, source := range s.store.Servers {
		server, err := source.Connect(ctx, s.cfg)
		if err != nil {
			return err
		}
		s.servers = append(s.servers, server)
	}
	_, err := s.list(ctx, pingKey, "0") // also proves the right to run scripts
	return err
}
