package backendkit

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// In etcd and ZooKeeper a queue is a path, and each claim is a node below it.

// CellsSegment is the path segment, beside the queues, that holds the cells of a
// namespace. Escape never produces it.
const CellsSegment = "#cells"

// Escape makes a key into one segment of a path, by percent-encoding all but
// letters, digits and - _ . ~ $ & + = : @, and the dots of "." and "..".
func Escape(key string) string {
	if key == "." || key == ".." {
		return strings.Repeat("%2E", len(key))
	}
	return url.PathEscape(key)
}

// Unescape returns the key that Escape makes into segment, if there is one.
func Unescape(segment string) (key string, ok bool) {
	key, err := url.PathUnescape(segment)
	return key, err == nil && key != "" && Escape(key) == segment
}

// mark begins the content of a claim's node, and gives its format.
const mark = "dsync1"

// EncodeNode returns the content of a claim's node:
//
//	dsync1 <weight> <limit> <Unix ms> <owner's length> <owner><value>
func EncodeNode(c backend.Claim, owner string) string {
	return encodeNode(c, owner, time.Now().UnixMilli())
}

func encodeNode(c backend.Claim, owner string, since int64) string {
	return fmt.Sprintf("%s %d %d %d %d %s%s", mark, c.Weight, c.Limit, since, len(owner), owner, c.Value)
}

// StampNode returns the stamp of a claim's node, for a [backend.Editor]. It holds the
// node's version, and the time of joining, which an edit keeps.
func StampNode(version int64, content string) string {
	return fmt.Sprint(version, DecodeNode(content).Since.UnixMilli())
}

// EditNode returns the content that gives a claim's node the value c.Value, and the
// version that the node must still have. stamp comes from [StampNode].
func EditNode(c backend.Claim, owner, stamp string) (content string, version int64, _ error) {
	var since int64
	if _, err := fmt.Sscan(stamp, &version, &since); err != nil {
		return "", 0, ErrBadStamp
	}
	return encodeNode(c, owner, since), version, nil
}

// DecodeNode is the inverse of EncodeNode. The caller sets Seq. Content that
// EncodeNode did not write, such as that of a native lock, counts as an
// exclusive claim. Unknown content can therefore never lead to a grant.
func DecodeNode(content string) backend.Entry {
	if parts := strings.SplitN(content, " ", 6); len(parts) == 6 && parts[0] == mark {
		e, ok := ParseEntry(parts[1], parts[2], 10, parts[4], parts[5])
		if since, err := strconv.ParseInt(parts[3], 10, 64); ok && err == nil {
			e.Since = time.UnixMilli(since)
			return e
		}
	}
	return backend.Entry{Weight: 1, Limit: 1, Owner: "(not dsync)", Value: content}
}
