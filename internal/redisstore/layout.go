package redisstore

import (
	"embed"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// A key's queue is the one hash <namespace>:q:{<key>}, laid out as lua/queue.lua
// says. A cell is the string <namespace>:c:{<name>}, except that a rate's note is
// <namespace>:c:{rate:<key>}:note, so that on a cluster it has its rate's slot.

//go:embed lua
var luaFiles embed.FS

var (
	changeScript  = Load(luaFiles, "change")
	probeScript   = Load(luaFiles, "probe")
	evictScript   = Load(luaFiles, "evict")
	pollScript    = Load(luaFiles, "poll")
	confirmScript = Load(luaFiles, "confirm")
	renewScript   = Load(luaFiles, "renew")
	stampScript   = Load(luaFiles, "stamp")
	editScript    = Load(luaFiles, "edit")
	listScript    = Load(luaFiles, "list")
	loadScript    = Load(luaFiles, "load")
	swapScript    = Load(luaFiles, "swap")
	spendScript   = Load(luaFiles, "spend")
)

const noteSuffix = ":note"

// cellName returns the Redis key of a cell.
func (s *session) cellName(name string) string {
	if key, ok := strings.CutPrefix(name, backend.NoteCell); ok {
		return s.noteName(key)
	}
	return s.cells.Of(name)
}

// noteName returns the Redis key of a rate's note. Without noteSuffix, it is that
// of the rate's own cell.
func (s *session) noteName(key string) string {
	return string(s.cells) + backend.RateCell + escaper.Replace(key) + "}" + noteSuffix
}

// grantChannel is where the session's grants on key are published. A script
// on a cluster may publish only within its own slot.
func (s *session) grantChannel(key string) string {
	if s.conn.cluster {
		return s.queues.Of(key) + ":" + s.id
	}
	return s.cfg.Namespace + ":" + s.id
}

func (s *session) field(id uint64) string {
	var buf [48]byte
	b := append(append(append(buf[:0], "s:"...), s.id...), '.')
	return string(strconv.AppendUint(b, id, 10))
}

// encode returns the part of a claim's text that a renewal does not change.
func (s *session) encode(c backend.Claim) string {
	candidate := 0
	if c.Candidate || c.Member {
		candidate = 1
	}
	return fmt.Sprintf("%016x %016x %d %d %s%s", c.Weight, c.Limit, candidate, len(s.cfg.Owner), s.cfg.Owner, c.Value)
}

// decode reads a sequence number followed by what encode wrote.
func decode(text string) (backend.Entry, error) {
	if parts := strings.SplitN(text, " ", 6); len(parts) == 6 {
		e, ok := backendkit.ParseEntry(parts[1], parts[2], 16, parts[4], parts[5])
		if seq, err := strconv.ParseInt(parts[0], 10, 64); ok && err == nil {
			e.Seq, e.Since = seq, time.UnixMicro(seq)
			return e, nil
		}
	}
	return backend.Entry{}, backend.Permanent(fmt.Errorf("the queue holds %.80q, which is not a claim", text))
}

// Names makes Redis keys of the form <namespace>:<kind>:{<key>}. The braces make
// the key the hash tag, so on a cluster it shares a slot with its channels.
// Braces in the key itself would change the slot, so they are escaped.
type Names string

var (
	escaper     = strings.NewReplacer("%", "%25", "{", "%7B", "}", "%7D")
	unescaper   = strings.NewReplacer("%25", "%", "%7B", "{", "%7D", "}")
	globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`)
)

// NewNames returns the Names of one kind of state in a namespace.
func NewNames(namespace, kind string) Names { return Names(namespace + ":" + kind + ":{") }

// Of returns the Redis key for key.
func (n Names) Of(key string) string { return string(n) + escaper.Replace(key) + "}" }

// pattern matches the Redis keys for the keys that start with prefix.
func (n Names) pattern(prefix string) string {
	return string(n) + globEscaper.Replace(escaper.Replace(prefix)) + "*}"
}

// Key is the inverse of Of.
func (n Names) Key(name string) string {
	return unescaper.Replace(strings.TrimSuffix(strings.TrimPrefix(name, string(n)), "}"))
}
