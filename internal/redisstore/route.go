package redisstore

import (
	"errors"
	"net"
	"strings"
	"sync"
)

// maxDetours bounds how often a command is sent again because the server named
// another server for its key.
const maxDetours = 4

// A Route is the way to a server of a cluster.
type Route struct {
	Server string // its address; empty for the server that the client has on record
	Asking bool   // the key's slot is on its way to Server, so ASKING must come first
}

// Asking is the command that goes before each other one on a route that needs it.
var Asking = Command{Words: []string{"ASKING"}}

// Redirect returns the route that a cluster names in err, if it names one. The
// command has then not run.
func Redirect(err error) (Route, bool) {
	refusal, ok := errors.AsType[Refusal](err)
	if !ok {
		return Route{}, false
	}
	words := strings.Fields(refusal.Error()) // the code, the slot and host:port
	if len(words) != 3 || words[0] != "MOVED" && words[0] != "ASK" {
		return Route{}, false
	}
	colon := strings.LastIndexByte(words[2], ':') // an IPv6 host may lack its brackets
	host, port := strings.Trim(words[2][:max(colon, 0)], "[]"), words[2][colon+1:]
	return Route{net.JoinHostPort(host, port), words[0] == "ASK"}, true
}

// Follow calls send for the requests of each route, all routes at once. It then sends
// each request again whose error, as failure tells it, is a redirection.
func Follow[T any](pending map[Route][]T, send func(Route, []T), failure func(T) error) {
	for detours := 0; len(pending) > 0 && detours <= maxDetours; detours++ {
		var sending sync.WaitGroup
		for via, requests := range pending {
			if len(pending) == 1 {
				send(via, requests)
			} else {
				sending.Go(func() { send(via, requests) })
			}
		}
		sending.Wait()
		again := make(map[Route][]T)
		for _, requests := range pending {
			for _, r := range requests {
				if via, ok := Redirect(failure(r)); ok {
					again[via] = append(again[via], r)
				}
			}
		}
		pending = again
	}
}
