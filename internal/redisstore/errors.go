package redisstore

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dsync-go/dsync/backend"
)

// A Refusal is an error that a server has sent. Err is that error as the client's
// library reports it.
type Refusal struct{ Err error }

func (r Refusal) Error() string { return strings.TrimPrefix(r.Err.Error(), "ERR ") }
func (r Refusal) Unwrap() error { return r.Err }

// uncached reports whether err says that the server lacks a script.
func uncached(err error) bool { return err != nil && RefusedWith(err, "NOSCRIPT") }

// RefusedWith reports whether err is a server's error that starts with code.
func RefusedWith(err error, code string) bool {
	refusal, ok := errors.AsType[Refusal](err)
	return ok && strings.HasPrefix(refusal.Error(), code)
}

// Demoted reports whether err comes from a replica. Redis 6 puts the name of a
// script before the code of an error that the script passes on.
func Demoted(err error) bool {
	refusal, ok := errors.AsType[Refusal](err)
	return ok && (strings.Contains(refusal.Error(), "READONLY ") || strings.Contains(refusal.Error(), "MASTERDOWN "))
}

// errLogin reports that a server has refused the connection's credentials.
var errLogin = errors.New("check the Redis user name and password")

// errReply reports a reply that no script gives.
var errReply = backend.Permanent(errors.New("a script's reply makes no sense"))

// Classify marks the errors that a retry cannot fix. A closed connection is not one
// of them, because a failover also closes connections.
func Classify(err error) error {
	if err == nil {
		return nil
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return backend.Permanent(err)
	}
	refusal, ok := errors.AsType[Refusal](err)
	if !ok {
		return err
	}
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(refusal.Error(), word) })
	}
	switch {
	case Demoted(err):
		return fmt.Errorf("the server is a replica, and dsync needs the primary: %w", err)
	case has("cluster support disabled"):
		return backend.Permanent(fmt.Errorf("the server is not part of a cluster, so use a client for one server: %w", err))
	case has("WRONGPASS", "NOAUTH", "AUTH <password>", "invalid password"):
		return backend.Permanent(fmt.Errorf("%w: %w", errLogin, err))
	case has("NOPERM", "user executing the script", "ACL failure"):
		return backend.Permanent(fmt.Errorf("give the Redis user the rights that dsync needs: %w", err))
	case has("WRONGTYPE", "DSYNC"):
		return backend.Permanent(fmt.Errorf("another program, or a newer dsync, uses this namespace: %w", err))
	case has("DB index", "protected mode", "unknown command", "Unknown Redis command"),
		// A bug in the script starts with its name. Errors that it passes on, such as READONLY, end with it.
		strings.HasPrefix(refusal.Error(), "user_script"):
		return backend.Permanent(err)
	}
	return err
}
