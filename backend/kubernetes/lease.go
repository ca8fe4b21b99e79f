package kubernetes

import (
	"fmt"
	"strconv"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/record"
)

const (
	prefix         = "dsync-go.github.io/" // of each label that stands for a tag
	dataAnnotation = prefix + "data"
)

// A lease is a Lease of coordination.k8s.io/v1. Its fields are always written, so that it can serve as a patch.
type lease struct {
	Metadata meta.ObjectMeta `json:"metadata"`
	Spec     struct {
		Holder      string          `json:"holderIdentity"`
		Seconds     int32           `json:"leaseDurationSeconds,omitempty"` // the server refuses 0
		Acquired    *meta.MicroTime `json:"acquireTime"`
		Renewed     *meta.MicroTime `json:"renewTime"`
		Transitions int32           `json:"leaseTransitions,omitempty"`
	} `json:"spec"`
}

// termOf returns the Lease that has r's name, version and Term.
func termOf(r record.Record) (l lease) {
	l.Metadata.Name = r.Name
	if r.Version != 0 {
		// Without the UID, an update of a deleted Lease would create it anew.
		l.Metadata.ResourceVersion, l.Metadata.UID = strconv.FormatInt(r.Version, 10), types.UID(r.UID)
	}
	l.Spec.Holder, l.Spec.Seconds, l.Spec.Transitions = r.Term.Holder, int32(r.Term.Duration/time.Second), r.Term.Turns
	l.Spec.Acquired, l.Spec.Renewed = &meta.MicroTime{Time: r.Term.Acquired}, &meta.MicroTime{Time: r.Term.Renewed}
	return l
}

func leaseOf(r record.Record) lease {
	l := termOf(r)
	l.Metadata.Annotations = map[string]string{dataAnnotation: r.Data}
	l.Metadata.Labels = map[string]string{"app.kubernetes.io/managed-by": "dsync"}
	for _, tag := range r.Tags {
		l.Metadata.Labels[prefix+tag] = ""
	}
	return l
}

// record leaves out the tags, which nothing reads.
func (l lease) record() (record.Record, error) {
	m := l.Metadata
	r := record.Record{Name: m.Name, UID: string(m.UID), Data: m.Annotations[dataAnnotation]}
	r.Term = record.Term{Holder: l.Spec.Holder, Duration: time.Duration(l.Spec.Seconds) * time.Second, Turns: l.Spec.Transitions}
	if l.Spec.Acquired != nil {
		r.Term.Acquired = l.Spec.Acquired.Time
	}
	if l.Spec.Renewed != nil {
		r.Term.Renewed = l.Spec.Renewed.Time
	}
	for _, f := range m.ManagedFields { // the server stamps each writer's entry with its own clock
		if f.Time != nil && f.Time.After(r.Written) {
			r.Written = f.Time.Time
		}
	}
	var err error
	r.Version, err = parseVersion(m.ResourceVersion)
	return r, err
}

// parseVersion relies on versions being numbers that rise across all objects of one resource.
// The API promises that since Kubernetes 1.35, and earlier servers did the same.
func parseVersion(text string) (int64, error) {
	version, err := strconv.ParseInt(text, 10, 64)
	if err != nil || version < 1 {
		return 0, backend.Permanent(fmt.Errorf("kubernetes: the resourceVersion %.40q is not a number that dsync can compare", text))
	}
	return version, nil
}
