package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/kubernetes"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/testserver/testkubernetes"
)

func init() { klog.SetLogger(logr.Discard()) } // client-go logs each election and each failed request

// An office is one election, and what its candidates' functions say of who leads.
type office struct {
	name string // of dsync's key, and of client-go's Lease

	mu       sync.Mutex // guards the rest
	leading  int        // functions that are running
	overlaps int        // how often one began while another ran
	latest   term
}

// A term is one call of a leader's function. They are numbered from 1.
type term struct {
	number int
	leader *replica
	began  time.Time
}

// serve is a leader's function.
func (o *office) serve(ctx context.Context, r *replica) {
	o.mu.Lock()
	if o.leading++; o.leading > 1 {
		o.overlaps++
	}
	o.latest = term{o.latest.number + 1, r, time.Now()}
	o.mu.Unlock()
	<-ctx.Done()
	o.mu.Lock()
	o.leading--
	o.mu.Unlock()
}

// await returns the term with that number. It fails unless that is the latest, and no two have overlapped.
func (o *office) await(number int, patience time.Duration) (term, error) {
	for giveUp := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		o.mu.Lock()
		latest, leading, overlaps := o.latest, o.leading, o.overlaps
		o.mu.Unlock()
		switch {
		case overlaps > 0:
			return latest, errors.New(o.name + " had two leaders at once")
		case latest.number > number:
			return latest, errors.New(o.name + " changed its leader for no reason")
		case latest.number == number && leading == 1:
			return latest, nil
		case time.Now().After(giveUp):
			return latest, fmt.Errorf("%s has no leader for term %d: the latest was %d, and %d lead", o.name, number, latest.number, leading)
		}
	}
}

// A replica stands for a process that has its own connection, and is a candidate in some elections.
type replica struct {
	name     string
	library  *library
	requests atomic.Int64 // that it has sent; a watch counts when it is opened
	cut      func()       // ends its connections, and fails every later request
	stop     func()       // ends its work, resigns, and returns when it has
	// sees asks the replica's library who leads its first election.
	sees func() (string, error)
}

// A library is a way to elect. Its campaign returns at once, having set the replica's stop and sees.
type library struct {
	name     string
	campaign func(r *replica, config *rest.Config, lease time.Duration, offices []*office)
}

var (
	dsyncPlain  = &library{"dsync", dsyncCampaign(false)}
	dsyncPinned = &library{"dsync, pinned to client-go's Leases", dsyncCampaign(true)}
	clientGo    = &library{"client-go", clientGoCampaign}
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// start starts a replica that has only the shipped Role.
func (l *library) start(c *testkubernetes.Cluster, name string, lease time.Duration, offices ...*office) *replica {
	link, cut := context.WithCancel(background)
	r := &replica{name: name, library: l, cut: cut}
	config := &rest.Config{
		Host: "https://" + c.Addr, BearerTokenFile: c.TokenFile, TLSClientConfig: rest.TLSClientConfig{CAFile: c.CA},
		QPS: -1, // client-go would otherwise hold itself to 5 requests a second
		Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			return backendkit.Bind(link, conn), nil
		},
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			if link.Err() != nil {
				return nil, errors.New("the link is cut")
			}
			r.requests.Add(1)
			return next.RoundTrip(req)
		})
	})
	l.campaign(r, config, lease, offices)
	resign := r.stop
	r.stop = sync.OnceFunc(func() { resign(); cut() })
	return r
}

func dsyncCampaign(pin bool) func(*replica, *rest.Config, time.Duration, []*office) {
	return func(r *replica, config *rest.Config, lease time.Duration, offices []*office) {
		var pins []kubernetes.Option
		if pin {
			for _, o := range offices {
				pins = append(pins, kubernetes.WithLease(o.name, o.name))
			}
		}
		b := kubernetes.New(config, testkubernetes.Namespace, pins...)
		// Each set of replicas stands for an application, and so has a namespace of its own.
		c := openOn(b, func() { b.Close() }, []dsync.ClientOption{
			quiet, dsync.WithTTL(lease), dsync.WithOwner(r.name), dsync.WithNamespace(offices[0].name),
		})
		ctx, cancel := context.WithCancel(background)
		var running sync.WaitGroup
		for _, o := range offices {
			running.Go(func() {
				err := dsync.NewElection(c.Client, o.name).Run(ctx, r.name, func(ctx context.Context, _ *dsync.Lease) error {
					o.serve(ctx, r)
					return nil
				})
				if ctx.Err() == nil {
					log.Printf("%s has left the election %s: %v", r.name, o.name, err)
				}
			})
		}
		r.stop = func() { cancel(); running.Wait(); c.Close() }
		r.sees = func() (string, error) {
			leader, err := dsync.NewElection(c.Client, offices[0].name).Leader(ctx)
			return leader.Value, err
		}
	}
}

// clientGoCampaign keeps the proportions of client-go's usual 15 s, 10 s and 2 s.
func clientGoCampaign(r *replica, config *rest.Config, lease time.Duration, offices []*office) {
	leases := coordination.NewForConfigOrDie(config)
	electing, resign := context.WithCancel(background)
	working, stopWork := context.WithCancel(background)
	var running sync.WaitGroup
	var work sync.RWMutex // each leader's function holds it for reading
	for i, o := range offices {
		elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				LeaseMeta:  meta.ObjectMeta{Namespace: testkubernetes.Namespace, Name: o.name},
				Client:     leases,
				LockConfig: resourcelock.ResourceLockConfig{Identity: r.name},
			},
			LeaseDuration: lease, RenewDeadline: lease * 10 / 15, RetryPeriod: lease * 2 / 15, ReleaseOnCancel: true,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(ctx context.Context) {
					work.RLock()
					defer work.RUnlock()
					ctx, cancel := context.WithCancel(ctx)
					defer cancel()
					defer context.AfterFunc(working, cancel)()
					if working.Err() == nil {
						o.serve(ctx, r)
					}
				},
				OnStoppedLeading: func() {},
			},
		})
		must(err)
		running.Go(func() { elector.Run(electing) })
		if i == 0 {
			r.sees = func() (string, error) { return elector.GetLeader(), nil }
		}
	}
	// client-go releases a Lease without waiting for the leader's function, so the work must end first.
	r.stop = func() {
		stopWork()
		work.Lock()
		resign()
		work.Unlock()
		running.Wait()
	}
}
