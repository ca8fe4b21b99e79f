package tree

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// mark begins the content of a claim's node, and gives its format.
const mark = "dsync1"

// Encode returns the content of a claim's node:
//
//	dsync1 <weight> <limit> <Unix ms> <owner's length> <owner><value>
func Encode(c backend.Claim, owner string) string {
	return fmt.Sprintf("%s %d %d %d %d %s%s", mark, c.Weight, c.Limit, time.Now().UnixMilli(), len(owner), owner, c.Value)
}

// Decode is the inverse of Encode, and leaves Seq to its caller. Content that
// Encode did not write, such as a native lock recipe's, is taken for an
// exclusive claim with that value: nothing unknown can lead to a grant.
func Decode(content string) (e backend.Entry, ours bool) {
	if parts := strings.SplitN(content, " ", 6); len(parts) == 6 && parts[0] == mark {
		weight, err1 := strconv.ParseInt(parts[1], 10, 64)
		limit, err2 := strconv.ParseInt(parts[2], 10, 64)
		since, err3 := strconv.ParseInt(parts[3], 10, 64)
		split, err4 := strconv.Atoi(parts[4])
		if errors.Join(err1, err2, err3, err4) == nil && weight >= 1 && limit >= weight && split >= 0 && split <= len(parts[5]) {
			return backend.Entry{
				Weight: weight, Limit: limit, Owner: parts[5][:split], Value: parts[5][split:], Since: time.UnixMilli(since),
			}, true
		}
	}
	return backend.Entry{Weight: 1, Limit: 1, Owner: "(not dsync)", Value: content}, false
}
