// Package kubernetes keeps dsync's locks in the Leases of a Kubernetes cluster. It needs
// nothing deployed but a Role. Importing it registers these URLs:
//
//	kubernetes://                       the pod's service account and namespace, or else the kubeconfig
//	kubernetes://NAMESPACE              another namespace of the cluster
//	kubernetes://?context=NAME          a context of the kubeconfig
//	kubernetes://?kubeconfig=PATH       another kubeconfig
//	kubernetes://?lease.KEY=NAME        see [WithLease]
//
// Every acquire and release is a write to the cluster's control plane. So it suits
// elections, jobs and locks that are taken a few times a second. See
// docs/stores/kubernetes.md for the Role and the limits.
package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/record"
)

func init() { backend.Register("kubernetes", open) }

// A Backend keeps locks in the Leases of one Kubernetes namespace.
type Backend struct {
	leases *leases
	pins   map[string]string // by key
	err    error             // why it cannot work
}

// An Option configures a [Backend].
type Option func(*Backend)

// WithLease pins an election or a mutex to the Lease that client-go's leaderelection
// uses, so that dsync and client-go never lead at once. The holder of key then holds the
// Lease with that name too, and renews it with one more request.
func WithLease(key, name string) Option {
	return func(b *Backend) { b.pins[key] = name }
}

// New returns a backend for the Leases in a Kubernetes namespace. It makes its own
// connections from a copy of config, and ignores the Timeout and the rate limit there.
// If an argument is invalid, [Backend.Open] fails.
func New(config *rest.Config, namespace string, opts ...Option) *Backend {
	b := backendkit.Configure(&Backend{pins: make(map[string]string)}, opts)
	if b.err = check(config, namespace, b.pins); b.err == nil {
		var api *client
		api, b.err = newClient(config)
		b.leases = &leases{api, namespace}
	}
	return b
}

func check(config *rest.Config, namespace string, pins map[string]string) error {
	if config == nil {
		return errors.New("the *rest.Config is nil: pass one from rest.InClusterConfig or clientcmd")
	}
	if len(validation.IsDNS1123Label(namespace)) > 0 {
		return fmt.Errorf("%.80q is not the name of a Kubernetes namespace, which has 1 to 63 of a-z, 0-9 and -", namespace)
	}
	var names []string
	for key, name := range pins {
		if key == "" {
			return fmt.Errorf("the Lease %.80q needs a key to be pinned to it", name)
		}
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return fmt.Errorf("%.80q is not the name of a Lease, which has 1 to 253 of a-z, 0-9, - and the dot", name)
		}
		if slices.Contains(names, name) {
			return fmt.Errorf("two keys are pinned to the Lease %s", name)
		}
		names = append(names, name)
	}
	return nil
}

// Open implements [backend.Backend].
func (b *Backend) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	if b.err != nil {
		return nil, backend.Permanent(fmt.Errorf("kubernetes: %w", b.err))
	}
	return record.Open(ctx, b.leases, cfg, b.pins)
}

// Close closes the backend's connections.
func (b *Backend) Close() error {
	if b.err == nil {
		b.leases.api.close()
	}
	return nil
}

func open(_ context.Context, raw string) (backend.Backend, error) {
	if start, query, ok := strings.Cut(raw, "?"); ok { // kubeadm names a context USER@CLUSTER
		raw = start + "?" + strings.ReplaceAll(query, "@", "%40")
	}
	parts, err := backendkit.SplitURL(raw)
	if err != nil || parts.User != nil || strings.ContainsAny(parts.Hosts, ".:") {
		return nil, backendkit.BadURL("write it as kubernetes://NAMESPACE?context=NAME; the server and the credentials come from the pod or the kubeconfig")
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.MigrationRules, rules.WarnIfAllMissing = nil, false // it must not write files or logs
	var overrides clientcmd.ConfigOverrides
	overrides.Context.Namespace = strings.ToLower(strings.Trim(parts.Hosts+parts.Path, "/"))
	var opts []Option
	query, _ := url.ParseQuery(parts.Query) // SplitURL has checked it
	for name := range query {
		switch key, pin := strings.CutPrefix(name, "lease."); {
		case !pin && name != "context" && name != "kubeconfig":
			return nil, backendkit.HideOptions(parts.Query, backendkit.BadURL(
				"unknown option %.40q; the options are context, kubeconfig and lease.KEY, and a namespace goes after the //", name))
		case len(query[name]) > 1:
			return nil, backendkit.BadURL("the option %.40s is given more than once", name)
		case query.Get(name) == "": // a script's unset variable must not lead to another cluster
			return nil, backendkit.BadURL("the option %.40s is empty", name)
		case pin:
			opts = append(opts, WithLease(key, query.Get(name)))
		case name == "context":
			overrides.CurrentContext = query.Get(name)
		default:
			rules.ExplicitPath = query.Get(name)
		}
	}
	if _, err := rest.InClusterConfig(); err == nil && overrides.CurrentContext+os.Getenv(clientcmd.RecommendedConfigPathEnvVar) == "" {
		rules.Precedence = nil // with no file to read, clientcmd uses the service account
	}

	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("there is no service account and no kubeconfig: run in a pod, set KUBECONFIG, or add ?kubeconfig=PATH")
	}
	if err != nil {
		return nil, backendkit.BadURL("%w", err)
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, backendkit.BadURL("%w", err)
	}
	b := New(config, namespace, opts...)
	if b.err != nil {
		return nil, backendkit.BadURL("%w", b.err)
	}
	return b, nil
}
