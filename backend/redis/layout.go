package redis

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// A key's queue is the one hash <namespace>:q:{<key>}, laid out as
// lua/queue.lua says. The braces make the key the hash tag, so that on a
// cluster the queue and its channels share a slot; braces in the key would
// move it, and are escaped.
var (
	escaper     = strings.NewReplacer("%", "%25", "{", "%7B", "}", "%7D")
	unescaper   = strings.NewReplacer("%25", "%", "%7B", "{", "%7D", "}")
	globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`)
)

const queueInfix = ":q:{"

func (s *session) hash(key string) string {
	return s.cfg.Namespace + queueInfix + escaper.Replace(key) + "}"
}

func (s *session) pattern(prefix string) string {
	return s.cfg.Namespace + queueInfix + globEscaper.Replace(escaper.Replace(prefix)) + "*}"
}

func (s *session) key(hash string) string {
	return unescaper.Replace(hash[len(s.cfg.Namespace)+len(queueInfix) : len(hash)-1])
}

// grantChannel is where the session's grants on key are published. A script
// on a cluster may publish only within its own slot.
func (s *session) grantChannel(key string) string {
	if s.cluster {
		return s.hash(key) + ":" + s.id
	}
	return s.cfg.Namespace + ":" + s.id
}

func (s *session) field(id uint64) string {
	var buf [48]byte
	b := append(append(append(buf[:0], "s:"...), s.id...), '.')
	return string(strconv.AppendUint(b, id, 10))
}

// encode returns the part of a claim's text that never changes.
func (s *session) encode(c backend.Claim) string {
	candidate := 0
	if c.Candidate {
		candidate = 1
	}
	return fmt.Sprintf("%016x %016x %d %d %s%s", c.Weight, c.Limit, candidate, len(s.cfg.Owner), s.cfg.Owner, c.Value)
}

// decode reads a sequence number followed by what encode wrote.
func decode(text string) (backend.Entry, error) {
	if parts := strings.SplitN(text, " ", 6); len(parts) == 6 {
		seq, err1 := strconv.ParseInt(parts[0], 10, 64)
		weight, err2 := strconv.ParseInt(parts[1], 16, 64)
		limit, err3 := strconv.ParseInt(parts[2], 16, 64)
		split, err4 := strconv.Atoi(parts[4])
		if errors.Join(err1, err2, err3, err4) == nil && weight >= 1 && limit >= weight && split >= 0 && split <= len(parts[5]) {
			return backend.Entry{
				Seq: seq, Weight: weight, Limit: limit,
				Owner: parts[5][:split], Value: parts[5][split:], Since: time.UnixMicro(seq),
			}, nil
		}
	}
	return backend.Entry{}, backend.Permanent(fmt.Errorf("the queue holds %.80q, which is not a claim", text))
}
