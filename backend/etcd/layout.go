package etcd

import (
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// A claim is the etcd key <root><escaped key>/<class><lease>-<slot>, with the last
// two in hex. Its value comes from [backendkit.EncodeNode]. Claims are ordered by
// the revision that created them. Claims from one transaction share a revision,
// and the low byte of their slots breaks the tie.
const tieBits = 8

func tie(slot uint64) int64 { return int64(slot % (1 << tieBits)) }

// classOf returns the start of c's name. If many claims can share c's key, the class
// gives c's weight and limit, so that etcd can count such claims and need not send
// them. Otherwise it is empty. It has no hyphen, because the slot follows the first one.
func classOf(c backend.Claim) string {
	if c.Limit <= backendkit.MaxBlockers || c.Candidate || c.Member {
		return ""
	}
	return strconv.FormatInt(c.Weight, 10) + "of" + strconv.FormatInt(c.Limit, 10) + "."
}

func (s *session) root() string { return s.prefix + s.cfg.Namespace + "/" }

// dir returns the prefix of the claims on key.
func (s *session) dir(key string) string {
	if path, ok := s.paths[key]; ok {
		return path + "/"
	}
	return s.root() + backendkit.Escape(key) + "/"
}

func (s *session) name(r backend.Ref) string { return s.nameOf(r.Key, s.slots.label(r.ID)) }

func (s *session) nameOf(key string, l label) string {
	var room [34]byte
	suffix := strconv.AppendUint(append(strconv.AppendInt(room[:0], int64(s.lease), 16), '-'), l.number, 16)
	return s.dir(key) + l.class + string(suffix)
}

// key returns the key whose queue the etcd key name is in.
func (s *session) key(name string) (string, bool) {
	for key, path := range s.paths {
		if strings.HasPrefix(name, path+"/") {
			return key, true
		}
	}
	rest, inside := strings.CutPrefix(name, s.root())
	segment, _, below := strings.Cut(rest, "/")
	key, ok := backendkit.Unescape(segment)
	_, elsewhere := s.paths[key]
	return key, inside && below && ok && !elsewhere
}

// slotOf returns the slot in a claim's name, or 0 in a native recipe's.
func slotOf(name string) uint64 {
	_, digits, _ := strings.Cut(name[strings.LastIndexByte(name, '/')+1:], "-")
	id, _ := strconv.ParseUint(digits, 16, 63)
	return id
}

func sequence(kv *mvccpb.KeyValue) int64 {
	return kv.CreateRevision<<tieBits | tie(slotOf(string(kv.Key)))
}

// unchanged is the condition that the claim kv has not been deleted since it was read.
func unchanged(kv *mvccpb.KeyValue) clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(string(kv.Key)), "=", kv.CreateRevision)
}
