package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/dsync-go/dsync"
)

// Exit codes, from sysexits.h and the shell.
const (
	exitNothing     = 1 // there is no such leader, claim or run
	exitFailed      = 2 // a job's last run did not succeed
	exitOld         = 3 // a job's last run is older than --max-age
	exitUsage       = 64
	exitUnavailable = 69
	exitBusy        = 75
	exitLost        = 76
	exitCannotRun   = 126
	exitNotFound    = 127
	exitSignal      = 128
)

// An exit is an error with its code. One with no cause is not reported.
type exit struct {
	code  int
	cause error
}

func (e exit) Error() string {
	if e.cause != nil {
		return e.cause.Error()
	}
	return fmt.Sprint("exit code ", e.code)
}

// classify gives the error of a command its exit code.
func classify(ctx context.Context, err error) error {
	own, decided := errors.AsType[exit](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, dsync.ErrLost):
		return exit{exitLost, err}
	case decided:
		return own
	case errors.Is(err, context.Canceled):
		return context.Cause(ctx)
	case errors.Is(err, dsync.ErrInvalid), errors.Is(err, errors.ErrUnsupported):
		return exit{exitUsage, err}
	case errors.Is(err, dsync.ErrNoLeader), errors.Is(err, dsync.ErrStaleToken):
		return exit{exitNothing, err}
	case errors.Is(err, dsync.ErrBusy) && !errors.Is(err, dsync.ErrUnavailable):
		return exit{exitBusy, err}
	}
	return exit{exitUnavailable, err}
}

// report prints err and returns the exit code. An error that has none comes from
// reading the line of the named command.
func report(err error, command string) int {
	if err == nil {
		return 0
	}
	e, ok := errors.AsType[exit](err)
	if !ok {
		e = exit{exitUsage, fmt.Errorf("%w (see %s --help)", err, command)}
	}
	if e.cause != nil {
		say(e.cause.Error())
	}
	return e.code
}

// hideURLs masks each argument, and the namespace variable, if it is a URL with a
// password. One can turn up in a message by being typed in the wrong place, perhaps
// quoted or cut short.
func hideURLs(message string) string {
	for _, arg := range append(os.Args[1:], os.Getenv(namespaceVariable)) {
		_, rest, _ := strings.Cut(arg, "://")
		if !strings.Contains(rest, "@") && !strings.Contains(strings.ToLower(rest), "password=") {
			continue
		}
		quoted := strconv.Quote(rest)
		pieces := strings.Split(message, "://")
		for i, piece := range pieces[1:] {
			if n := max(commonPrefix(piece, rest), commonPrefix(piece, quoted[1:len(quoted)-1])); n > 0 {
				pieces[i+1] = "***" + piece[n:]
			}
		}
		message = strings.Join(pieces, "://")
	}
	return message
}

func commonPrefix(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// say prints one line on standard error.
func say(message string) {
	message = hideURLs(strings.TrimPrefix(message, "dsync: "))
	fmt.Fprintln(os.Stderr, "dsync:", escape(strings.Join(strings.Fields(message), " ")))
}
