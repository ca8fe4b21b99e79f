package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/record"
)

// leases is the [record.Store] of one Kubernetes namespace.
type leases struct {
	api       *client
	namespace string
}

func (s *leases) request(verb, method, name string) request {
	return request{verb: verb, method: method, namespace: s.namespace, path: "apis/coordination.k8s.io/v1/namespaces/" + s.namespace + "/leases/" + name}
}

func (s *leases) Get(ctx context.Context, name string) (record.Record, error) {
	l, err := call[lease](ctx, s.api, s.request("get", http.MethodGet, name))
	switch {
	case errors.Is(err, record.ErrStale):
		return record.Record{Name: name}, nil
	case err != nil:
		return record.Record{}, err
	}
	return l.record()
}

func selector(s record.Selector) url.Values {
	if s.Name != "" {
		return url.Values{"fieldSelector": {"metadata.name=" + s.Name}}
	}
	return url.Values{"labelSelector": {prefix + s.Tag}}
}

type leaseList struct {
	Metadata meta.ListMeta `json:"metadata"`
	Items    []lease       `json:"items"`
}

func (s *leases) List(ctx context.Context, sel record.Selector) ([]record.Record, int64, error) {
	req := s.request("list", http.MethodGet, "")
	req.query = selector(sel)
	list, err := call[leaseList](ctx, s.api, req)
	records := make([]record.Record, len(list.Items))
	for i := 0; i < len(records) && err == nil; i++ {
		records[i], err = list.Items[i].record()
	}
	if err != nil {
		return nil, 0, err
	}
	version, err := parseVersion(list.Metadata.ResourceVersion)
	return records, version, err
}

func (s *leases) Put(ctx context.Context, r record.Record) (record.Record, error) {
	return s.write(ctx, s.request("update", http.MethodPut, r.Name), leaseOf(r))
}

func (s *leases) PutTerm(ctx context.Context, r record.Record) (record.Record, error) {
	return s.write(ctx, s.request("patch", http.MethodPatch, r.Name), termOf(r))
}

func (s *leases) write(ctx context.Context, req request, l lease) (_ record.Record, err error) {
	if l.Metadata.ResourceVersion == "" {
		req = s.request("create", http.MethodPost, "")
	} else if req.method == http.MethodPatch {
		l.Metadata.UID = "" // a patch never creates, and would take a different UID for an attempt to change it
	}
	req.renewal = l.Spec.Seconds > 0
	if req.body, err = json.Marshal(l); err == nil {
		l, err = call[lease](ctx, s.api, req)
	}
	if err != nil {
		return record.Record{}, err
	}
	return l.record()
}

func (s *leases) Delete(ctx context.Context, r record.Record) (err error) {
	req, m := s.request("delete", http.MethodDelete, r.Name), termOf(r).Metadata
	req.body, err = json.Marshal(meta.DeleteOptions{Preconditions: &meta.Preconditions{UID: &m.UID, ResourceVersion: &m.ResourceVersion}})
	if err == nil {
		_, err = call[struct{}](ctx, s.api, req)
	}
	return err
}

func (s *leases) Watch(ctx context.Context, sel record.Selector, after int64, report func(record.Change)) error {
	req := s.request("watch", http.MethodGet, "")
	req.query = selector(sel)
	req.query.Set("watch", "true")
	req.query.Set("resourceVersion", strconv.FormatInt(after, 10))
	body, err := s.api.send(ctx, req)
	if err != nil {
		return err
	}
	defer body.Close()
	for events := json.NewDecoder(body); ; {
		var event struct {
			Type   string `json:"type"`
			Object lease  `json:"object"`
		}
		if err := events.Decode(&event); err != nil || event.Type == "ERROR" { // such as a version that is too old
			return errors.Join(backendkit.ErrWatchEnded, err)
		}
		r, err := event.Object.record()
		if err != nil {
			return err
		}
		if event.Type == "DELETED" {
			r = record.Record{Name: r.Name, Version: r.Version}
		}
		report(record.Change{Record: r, Left: event.Type == "DELETED"})
	}
}

func (s *leases) Describe(ctx context.Context) (backend.Info, error) {
	v, err := call[version.Info](ctx, s.api, request{verb: "get", method: http.MethodGet, path: "version"})
	if backend.IsPermanent(err) { // a cluster may keep its version to itself
		err = nil
	}
	return backend.Info{Store: "Kubernetes", Version: v.GitVersion, Guarantees: []string{
		"Leases and tokens survive a restart of the API servers, and whatever the cluster's etcd survives.",
		"Tokens come from resourceVersion, so they go back if the cluster is restored from a backup or replaced.",
		"The clocks of the API servers must be within " + record.StoreSkew.String() + " of each other.",
		"A key has at most " + strconv.Itoa(record.MaxClaims) + " holders and waiters.",
	}}, err
}
