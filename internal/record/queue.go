package record

import (
	"fmt"
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// MaxClaims is the longest queue. Long values make it shorter, since the whole queue
// must fit in maxQueue bytes.
const MaxClaims = 1000

// maxQueue leaves room for the sequence numbers that the next writer fills in.
const maxQueue = 240 << 10

// A queue is the record of a key, decoded. Once it is shared, nothing changes it.
type queue struct {
	record Record // its Version is 0 if there is none
	key    string
	claims []claim
}

func decodeQueue(r Record) (queue, error) {
	d, err := decode[keyData](r)
	if err != nil {
		return queue{}, err
	}
	for _, c := range d.Claims {
		if c.Weight < 1 || c.Limit < c.Weight || c.Session == "" {
			return queue{}, errForeign(r)
		}
	}
	return numbered(r, string(d.Key), d.Claims)
}

// numbered returns the queue that was stored as r. It fills in the new claims' numbers.
func numbered(r Record, key string, claims []claim) (queue, error) {
	seq, err := firstSeq(r.Version)
	for i := range claims {
		if claims[i].Seq == 0 {
			claims[i].Seq = seq
			seq++
		}
	}
	r.Data, r.Tags = "", nil
	return queue{r, key, claims}, err
}

// encode returns the record that replaces q's own.
func (q queue) encode(l layout) Record {
	r := q.record
	r.Data = encode(keyData{format1, []byte(q.key), q.claims})
	r.Tags = []string{l.keys, l.swept}
	for _, id := range sessionsOf(q.claims) {
		r.Tags = append(r.Tags, sessionTag(id))
	}
	r.Term = Term{Holder: printable(string(q.claims[0].Owner))}
	if n := q.granted(); n > 1 {
		r.Term.Holder += fmt.Sprintf(" and %d more", n-1)
	}
	return r
}

// checkRoom refuses a queue that has grown too long for its record.
func (q queue) checkRoom() error {
	size := 0
	for _, c := range q.claims {
		size += 200 + (len(c.Owner)+len(c.Value))*4/3 // no less than it takes
	}
	if len(q.claims) > MaxClaims || size > maxQueue && len(encode(keyData{format1, []byte(q.key), q.claims})) > maxQueue {
		return backend.Permanent(fmt.Errorf("the key's queue is full: this store keeps at most %d holders and waiters "+
			"for a key, in at most %d KiB with their owners and values", MaxClaims, maxQueue>>10))
	}
	return nil
}

// find returns the index of a claim, or -1.
func (q queue) find(session string, id uint64) int {
	return slices.IndexFunc(q.claims, func(c claim) bool { return c.ID == id && c.Session == session })
}

func (q queue) has(session string) bool {
	return slices.ContainsFunc(q.claims, func(c claim) bool { return c.Session == session })
}

// granted returns how many claims are granted.
func (q queue) granted() int {
	shares := make([]backend.Entry, len(q.claims))
	for i, c := range q.claims {
		shares[i] = backend.Entry{Weight: c.Weight, Limit: c.Limit}
	}
	return backend.Granted(shares)
}

func (c claim) entry() backend.Entry {
	return backend.Entry{
		Seq: c.Seq, Weight: c.Weight, Limit: c.Limit, Owner: string(c.Owner), Value: string(c.Value), Since: time.UnixMilli(c.Since),
	}
}

// sessionsOf returns the sessions of the claims, each once, from the tail to the head.
func sessionsOf(claims []claim) (ids []string) {
	seen := make(map[string]bool)
	for _, c := range slices.Backward(claims) {
		if !seen[c.Session] {
			seen[c.Session], ids = true, append(ids, c.Session)
		}
	}
	return ids
}
