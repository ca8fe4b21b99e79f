package record

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/dsync-go/dsync/backend"
)

// A layout names the records of one namespace. docs/compatibility.md describes it.
type layout struct {
	namespace string

	sessions, keys string // the tags of those records
	swept          string // the tag of every record that can run out
}

func newLayout(namespace string) layout {
	id := digest(namespace)
	return layout{namespace: namespace, sessions: "sessions-" + id, keys: "keys-" + id, swept: "swept-" + id}
}

func (l layout) key(key string) string   { return l.name("key", key) }
func (l layout) cell(name string) string { return l.name("cell", name) }

// name starts with words that a person recognises. Only its end tells records apart.
func (l layout) name(kind, text string) string {
	return "dsync." + kind + "." + slug(l.namespace, 16) + slug(text, 48) + digest(l.namespace+"/"+text)
}

const sessionPrefix = "dsync.session."

func sessionName(id string) string { return sessionPrefix + id }
func sessionTag(id string) string  { return "session-" + id }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

var notInNames = regexp.MustCompile(`[^a-zA-Z0-9]+`)

// slug returns the start of text as a part of a name, with its dot, or else "".
func slug(text string, most int) string {
	words := strings.TrimLeft(strings.ToLower(notInNames.ReplaceAllString(text, "-")), "-")
	if words = strings.TrimRight(words[:min(len(words), most)], "-"); words == "" {
		return ""
	}
	return words + "."
}

// printable makes an owner's name safe to show on a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, text)
}

// A header starts the Data of every record, which is a JSON object.
type header struct {
	Format int `json:"format"`
}

var format1 = header{Format: 1}

func (h header) known() bool { return h == format1 }

type sessionData struct {
	header
	TTL      time.Duration `json:"ttl"`
	Renewals int64         `json:"renewals"` // a store may ignore a write that changes nothing
}

type keyData struct {
	header
	Key    []byte  `json:"key"`
	Claims []claim `json:"claims"`
}

type claim struct {
	Seq     int64  `json:"seq,omitempty"` // left out by the write that adds it; see firstSeq
	Session string `json:"session"`
	ID      uint64 `json:"id"`
	Weight  int64  `json:"weight"`
	Limit   int64  `json:"limit"`
	Since   int64  `json:"since"` // in Unix ms
	Edits   int64  `json:"edits,omitempty"`
	Owner   []byte `json:"owner,omitempty"`
	Value   []byte `json:"value,omitempty"`
}

type cellData struct {
	header
	Name  []byte        `json:"name"`
	Value []byte        `json:"value"`
	Keep  time.Duration `json:"keep,omitempty"`
}

type data interface {
	sessionData | keyData | cellData
	known() bool
}

func encode[D data](d D) string {
	text, _ := json.Marshal(d) // these types always can be
	return string(text)
}

// decode returns the zero D for a record that does not exist.
func decode[D data](r Record) (d D, _ error) {
	if r.Version != 0 && (json.Unmarshal([]byte(r.Data), &d) != nil || !d.known()) {
		return d, errForeign(r)
	}
	return d, nil
}

func errForeign(r Record) error {
	return backend.Permanent(fmt.Errorf("%s is not in dsync's format 1: delete it, or upgrade", r.Name))
}

// firstSeq returns the sequence number of the first claim that the write with this
// version added. The others that it added follow in order. A writer cannot know its
// version beforehand, so readers work the numbers out, and the next writer stores them.
// They keep rising after the record is deleted, since versions do.
func firstSeq(version int64) (int64, error) {
	switch {
	case version < 1<<46: // the store counts its writes
		return version << 8, nil
	case version >= 1<<60: // it uses a clock in ns, and two writes to a record are over 33 µs apart
		return 1<<54 + version>>9, nil
	}
	return 0, backend.Permanent(fmt.Errorf("the store's version %d cannot be made into a token", version))
}
