package etcd

import (
	"sync"

	"github.com/dsync-go/dsync/backend"
)

// A slot is the number in a claim's name. We reuse slots because etcd indexes
// every name it has seen until the next compaction, and a read of a queue walks
// through them all. A slot is never reused if a failed request may still write
// to it.
type slot struct {
	label
	owner    backend.Ref
	requests int // in flight
	doubtful bool
}

// A label is what a claim's name is made of, besides its key and its lease.
type label struct {
	class  string
	number uint64
}

// slots are those of one session.
type slots struct {
	mu       sync.Mutex // guards the rest, and each slot
	byID     map[uint64]*slot
	byNumber []*slot // from number 1; nil if free
	free     []uint64
}

// label returns a claim's label, whose number is 0 if the claim has no slot.
func (ss *slots) label(id uint64) label {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if s := ss.byID[id]; s != nil {
		return s.label
	}
	return label{}
}

// owner returns the claim that has a slot.
func (ss *slots) owner(number uint64) (_ backend.Ref, ok bool) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if number == 0 || number > uint64(len(ss.byNumber)) || ss.byNumber[number-1] == nil {
		return backend.Ref{}, false
	}
	return ss.byNumber[number-1].owner, true
}

// begin records that a request for a claim has started, and returns its slot. If
// the claim has none, begin assigns one if create is set, and otherwise returns
// nil.
func (ss *slots) begin(c backend.Claim, create bool) *slot {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s := ss.byID[c.ID]
	switch {
	case s != nil:
		s.doubtful = s.doubtful || s.requests > 0 // two requests may arrive in either order
	case !create:
		return nil
	default:
		if len(ss.free) == 0 {
			ss.byNumber = append(ss.byNumber, nil)
			ss.free = append(ss.free, uint64(len(ss.byNumber)))
		}
		s = &slot{label: label{classOf(c), ss.free[len(ss.free)-1]}, owner: backend.Ref{Key: c.Key, ID: c.ID}}
		ss.free = ss.free[:len(ss.free)-1]
		ss.byID[c.ID], ss.byNumber[s.number-1] = s, s
	}
	s.requests++
	return s
}

// end records that a request has ended. absent says that the claim is not in its
// queue afterwards, which frees the slot unless it is doubtful.
func (ss *slots) end(s *slot, absent bool, err error) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s.requests--
	if s.doubtful = s.doubtful || err != nil; absent && !s.doubtful {
		delete(ss.byID, s.owner.ID)
		ss.byNumber[s.number-1], ss.free = nil, append(ss.free, s.number)
	}
}
