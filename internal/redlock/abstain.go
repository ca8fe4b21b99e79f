package redlock

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// An abstention is the error of a server that is within its restart delay. Its
// value is the most time that remains.
type abstention time.Duration

func (a abstention) Error() string {
	return fmt.Sprintf("a server that has just started may have forgotten a holder, so it counts as down for up to %v more (see restart_delay)", time.Duration(a))
}

// abstained matches the error of lua/abstain.lua, which Redis wraps in the
// script's hash and line.
var abstained = regexp.MustCompile(`ABSTAIN for (\d+) s`)

// worse returns the one to report of two servers' errors. It prefers the longest
// abstention, which tells the caller how long to wait.
func worse(known, next error) error {
	longest, abstains := errors.AsType[abstention](known)
	if match := abstained.FindStringSubmatch(next.Error()); match != nil {
		seconds, _ := strconv.Atoi(match[1])
		return max(longest, abstention(time.Duration(seconds)*time.Second))
	}
	if abstains {
		return known
	}
	return next
}
