//go:build unix

package torture

import (
	"context"
	"crypto/tls"
	"net"
	neturl "net/url"
	"strings"

	goredisclient "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/rueidis"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/goredis"
	"github.com/dsync-go/dsync/backend/kubernetes"
	"github.com/dsync-go/dsync/backend/redis"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/faultproxy"
	"github.com/dsync-go/dsync/internal/rueidisconn"
	"github.com/dsync-go/dsync/internal/testserver/testkubernetes"
	"github.com/dsync-go/dsync/torture/worker"
)

// connect is the [worker.Connector] of the present code. Workers with odd numbers
// use go-redis, and the others rueidis.
func connect(o worker.Orders, link *faultproxy.Link) (backend.Backend, error) {
	odd := o.Worker%2 == 1
	switch scheme, addrs, _ := strings.Cut(o.URL, "://"); {
	case strings.HasPrefix(scheme, "kubernetes"):
		return connectToKubernetes(o.URL, link)
	case scheme == "redlock" && odd:
		return connectGoRedlock(strings.Split(addrs, ","), link)
	case scheme == "redis" && odd:
		return connectGoRedis(o.URL, link)
	case scheme == "redis":
		return connectRueidis(o.URL, link)
	}
	return worker.Open(o, link)
}

func connectGoRedis(url string, link *faultproxy.Link) (backend.Backend, error) {
	u, err := neturl.Parse(url)
	if err != nil {
		return nil, err
	}
	logging.Disable()
	return goredis.New(goredisclient.NewUniversalClient(&goredisclient.UniversalOptions{
		Addrs: append(u.Query()["addr"], u.Host), MasterName: u.Query().Get("master_set"), Dialer: link.Dial,
	})), nil
}

func connectGoRedlock(addrs []string, link *faultproxy.Link) (backend.Backend, error) {
	logging.Disable()
	var clients []*goredisclient.Client
	for _, addr := range addrs {
		clients = append(clients, goredisclient.NewClient(&goredisclient.Options{Addr: addr, Dialer: link.Dial}))
	}
	return goredis.NewRedlock(clients)
}

// connectRueidis sets the dialer, because the client discovers addresses.
func connectRueidis(url string, link *faultproxy.Link) (backend.Backend, error) {
	u, err := backendkit.ParseURL(url, "6379")
	if err != nil {
		return nil, err
	}
	opt, err := rueidisconn.Options(u, u.Host, "addr", "master_set")
	if err != nil {
		return nil, err
	}
	opt.DialCtxFn = func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
		return link.Dial(ctx, "tcp", addr)
	}
	client, err := rueidis.NewClient(opt)
	if err != nil {
		return nil, err
	}
	return redis.New(client), nil
}

// connectToKubernetes takes the server's address from the kubeconfig that the URL names.
func connectToKubernetes(url string, link *faultproxy.Link) (backend.Backend, error) {
	u, err := neturl.Parse(url)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.BuildConfigFromFlags("", u.Query().Get("kubeconfig"))
	if err != nil {
		return nil, err
	}
	config.Dial = link.Dial
	return kubernetes.New(config, testkubernetes.Namespace), nil
}
