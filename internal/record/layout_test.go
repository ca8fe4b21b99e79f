package record_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/record"
)

// Other versions of dsync share these names and texts, so a change here breaks a rolling deploy.
const (
	namespaceID = "7bfba6e0021f1fd1183dfefe60216f13"
	keyName     = "dsync.key.ns.my-key.d5d25fac3765bfadeeaa4ca0255a4a03"
	cellName    = "dsync.cell.ns.once-x.76140a34a24b24204506f54125395272"
)

func (r *rig) plant(name, data string) {
	_, err := r.store.Put(ctx, record.Record{Name: name, Data: data})
	r.check(err)
}

func (r *rig) expect(name, data string, tags ...string) {
	r.Helper()
	got, err := r.store.Get(ctx, name)
	if err != nil || got.Data != data || !slices.Equal(slices.Sorted(slices.Values(got.Tags)), slices.Sorted(slices.Values(tags))) {
		r.Errorf("%s has %s with %q, want %s with %q", name, got.Data, got.Tags, data, tags)
	}
}

func TestStoredLayout(t *testing.T) {
	for _, store := range []struct {
		version int64
		seq     string
	}{{0, "768"}, {1<<60 + 5117, "20266198323167242"}} {
		run(t, func(r *rig) {
			r.store.Version = store.version
			s, _ := r.session(ttl)
			own := r.records("session")[0].Name
			id := strings.TrimPrefix(own, "dsync.session.")
			r.expect(own, `{"format":1,"ttl":8000000000,"renewals":0}`, "sessions-"+namespaceID, "swept-"+namespaceID, "session-"+id)

			const rest = `"session":"other","id":7,"weight":2,"limit":3,"since":5,"edits":1,"owner":"aGVy","value":"dg=="}`
			r.plant("dsync.session.other", `{"format":1,"ttl":60000000000,"renewals":9}`)
			r.plant(keyName, `{"format":1,"key":"TXkgS2V5","claims":[{`+rest+`]}`)
			q, err := s.Queue(ctx, "My Key")
			if r.check(err); len(q) != 1 || q[0] != (backend.Entry{Seq: q[0].Seq, Weight: 2, Limit: 3, Owner: "her", Value: "v", Since: time.UnixMilli(5)}) {
				r.Errorf("the queue is %+v", q)
			}
			r.enqueue(s, claim("My Key", 1))
			r.expect(keyName, `{"format":1,"key":"TXkgS2V5","claims":[{"seq":`+store.seq+`,`+rest+
				`,{"session":"`+id+`","id":1,"weight":1,"limit":1,"since":946684800000,"owner":"bWU="}]}`,
				"keys-"+namespaceID, "swept-"+namespaceID, "session-other", "session-"+id)

			r.plant(cellName, `{"format":1,"name":"b25jZTp4","value":"YQ=="}`)
			r.check(s.Swap(ctx, "once:x", "a", "b", time.Second))
			r.expect(cellName, `{"format":1,"name":"b25jZTp4","value":"Yg==","keep":1000000000}`, "swept-"+namespaceID)
		})
	}
}

func TestOtherFormatIsLeftAlone(t *testing.T) {
	run(t, func(r *rig) {
		s, _ := r.session(ttl)
		r.plant(keyName, `{"format":2}`)
		if _, _, err := s.Enqueue(ctx, claim("My Key", 1)); !backend.IsPermanent(err) || !strings.Contains(err.Error(), keyName) {
			r.Errorf("Enqueue returned %v", err)
		}
		r.expect(keyName, `{"format":2}`)
	})
}
