package backendtest

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/faultproxy"
)

// faults is what can go wrong between a client and the store. The methods are
// those of [faultproxy.Link].
type faults interface {
	Drop()
	Cut()
	LoseReplies()
	Detain()
	Detained() int
	Deliver()
	Delay(time.Duration)
	Heal()
}

// A path is everything between one client and the store.
type path struct {
	hooks
	Backend backend.Backend
	network network
	sim     *simLink
}

func newPath() *path {
	return &path{
		hooks:   hooks{started: make(map[op]int), finished: make(map[op]int)},
		network: network{link: faultproxy.New()},
		sim:     newSimLink(),
	}
}

// link returns the real link if the backend uses it, or else the simulated one.
func (p *path) link() faults {
	if p.network.used.Load() {
		return p.network.link
	}
	return p.sim
}

func (p *path) drop()  { p.link().Drop() }
func (p *path) cut()   { p.link().Cut() }
func (p *path) heal()  { p.link().Heal() }
func (p *path) close() { p.network.link.Close() }

// outages are the two ways in which a store stops answering.
var outages = map[string]func(faults){"drop": faults.Drop, "cut": faults.Cut}

// network is a Network that notes whether it is used.
type network struct {
	link *faultproxy.Link
	used atomic.Bool
}

func (n *network) Route(addr string) string {
	n.used.Store(true)
	return n.link.Route(addr)
}

func (n *network) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	n.used.Store(true)
	return n.link.Dial(ctx, network, addr)
}
