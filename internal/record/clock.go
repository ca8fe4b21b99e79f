package record

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// StoreSkew is how far the clocks of a store's servers may differ.
const StoreSkew = 5 * time.Second

// maxSightings covers at least four TTLs, since sightings are a grain apart.
const maxSightings = 512

// A clock tells how long ago a record was written, without trusting its writer's clock.
//
// Versions rise across all records. So a record was written no later than the moment
// at which this process first saw its version, or any greater one. A session sees a new
// version at least at each renewal.
type clock struct {
	grain time.Duration

	mu        sync.Mutex // guards the rest
	sightings []sighting // in rising order
	stamp     time.Time  // the store's clock at the session's last write
	stamped   time.Time  // when the reply to that write came
}

type sighting struct {
	version int64
	at      time.Time
}

// saw notes a version that the store has reached.
func (c *clock) saw(version int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, n := time.Now(), len(c.sightings)
	switch {
	case version == 0 || n > 0 && version <= c.sightings[n-1].version:
		return
	case n > 1 && now.Sub(c.sightings[n-2].at) < c.grain:
		c.sightings = c.sightings[:n-1] // to forget one only makes records seem younger
	case n == maxSightings:
		c.sightings = c.sightings[1:]
	}
	c.sightings = append(c.sightings, sighting{version, now})
}

// latest returns the greatest version seen.
func (c *clock) latest() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sightings[len(c.sightings)-1].version
}

// wrote notes the store's clock at a write that has just returned.
func (c *clock) wrote(r Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stamp, c.stamped = r.Written, time.Now()
}

// writtenBy returns a moment, on this process's monotonic clock, that is not before r was written.
func (c *clock) writtenBy(r Record) time.Time {
	c.saw(r.Version)
	c.mu.Lock()
	defer c.mu.Unlock()
	i, _ := slices.BinarySearchFunc(c.sightings, r.Version, func(s sighting, v int64) int { return cmp.Compare(s.version, v) })
	at := c.sightings[i].at
	// A record from before all sightings may be far older than the first. A process that
	// lives for a moment could never outwait it, so only here does the store's clock count.
	if i == 0 && !r.Written.IsZero() && !c.stamp.IsZero() {
		if byStore := c.stamped.Add(r.Written.Add(time.Second + StoreSkew).Sub(c.stamp)); byStore.Before(at) {
			return byStore
		}
	}
	return at
}
