package redisstore

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync/internal/tasks"
)

// Shards remembers which server of a cluster has which slots. Its zero value knows
// of no server.
type Shards struct {
	ranges     atomic.Pointer[[]slotRange]
	refreshing atomic.Bool
}

// A slotRange is a run of a cluster's slots.
type slotRange struct {
	first, last int64
	servers     []string // the primary's address, and then those of its replicas
}

// ClusterSlots is the command whose reply [Shards.Learn] reads.
var ClusterSlots = Command{Words: []string{"CLUSTER", "SLOTS"}}

var errNoSlots = errors.New("the server knows of no slots: it has been reset, or its cluster is not set up yet")

// Learn replaces what s knows with a reply to [ClusterSlots]. It changes nothing if it fails.
func (s *Shards) Learn(reply Reply) error {
	if len(reply.Items) == 0 {
		return errNoSlots
	}
	ranges := make([]slotRange, len(reply.Items))
	for i, item := range reply.Items { // the first slot, the last, and then each server's host and port
		if len(item.Items) < 3 {
			return errReply
		}
		ranges[i] = slotRange{first: item.Items[0].Int, last: item.Items[1].Int}
		for _, server := range item.Items[2:] {
			if len(server.Items) < 2 {
				return errReply
			}
			ranges[i].servers = append(ranges[i].servers, net.JoinHostPort(server.Items[0].Text, strconv.FormatInt(server.Items[1].Int, 10)))
		}
	}
	s.ranges.Store(&ranges)
	return nil
}

func (s *Shards) known() []slotRange {
	if ranges := s.ranges.Load(); ranges != nil {
		return *ranges
	}
	return nil
}

// Of returns the address of the primary that has key, or "" if s knows of none.
func (s *Shards) Of(key string) string {
	n := Slot(key)
	for _, r := range s.known() {
		if r.first <= n && n <= r.last {
			return r.servers[0]
		}
	}
	return ""
}

// Servers returns the addresses of the primaries, and those of their replicas.
func (s *Shards) Servers() (primaries, replicas []string) {
	for _, r := range s.known() {
		if !slices.Contains(primaries, r.servers[0]) {
			primaries, replicas = append(primaries, r.servers[0]), append(replicas, r.servers[1:]...)
		}
	}
	return primaries, replicas
}

// Refresh has client read the slots again in the background, unless that is under way.
func (s *Shards) Refresh(ctx context.Context, background *tasks.Group, client Client) {
	if s.refreshing.CompareAndSwap(false, true) {
		background.Go(func() {
			defer s.refreshing.Store(false)
			ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			_, _ = client.Primaries(ctx) // the next failure or redirection tries again
		})
	}
}

// Slot returns a key's slot in a cluster: the CRC-16/XMODEM of its hash tag, or of
// the whole key if it has none, modulo 16,384.
func Slot(key string) int64 {
	if _, rest, opened := strings.Cut(key, "{"); opened {
		if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
			key = tag
		}
	}
	var crc uint16
	for i := range len(key) {
		x := crc>>8 ^ uint16(key[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return int64(crc % 16384)
}
