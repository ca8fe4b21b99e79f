package redisstore

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dsync-go/dsync/backend"
)

// oldestMajor is the oldest version of Redis that the scripts are tested on.
const oldestMajor = 6

// Settings holds one server's fields of INFO, and the parts of its configuration
// that decide what a crash loses. It lacks whatever the user may not read.
type Settings map[string]string

// Describe returns the product, its version and its unsafe settings. more returns
// the warnings about a server that depend on how the backend uses it.
func (c *Conn) Describe(ctx context.Context, more func(Settings) []string) (backend.Info, error) {
	info := backend.Info{Store: "Redis"}
	servers, err := c.primaries(ctx)
	if err != nil {
		return info, err
	}
	for _, server := range servers {
		s, err := c.settings(ctx, server)
		if backend.IsPermanent(err) {
			info.Warnings = append(info.Warnings, "The user may not run INFO, so eviction, persistence and replicas are unchecked: grant +info.")
			continue
		} else if err != nil {
			return info, err
		}
		info.Version = s["redis_version"]
		if version, ok := s["valkey_version"]; ok {
			info.Store, info.Version = "Valkey", version
		}
		info.Warnings = slices.Concat(info.Warnings, s.warnings(), more(s))
	}
	slices.Sort(info.Warnings)
	info.Warnings = slices.Compact(info.Warnings)
	return info, nil
}

func (c *Conn) settings(ctx context.Context, server string) (Settings, error) {
	reply, err := c.Do(ctx, Command{Words: []string{"INFO"}, Server: server})
	if err != nil {
		return nil, err
	}
	s := make(Settings)
	for line := range strings.Lines(reply.Text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		s[name] = value
	}
	if s["aof_enabled"] == "1" {
		// Hosted servers often refuse CONFIG, and there is no remedy to offer for that.
		reply, _ := c.Do(ctx, Command{Words: []string{"CONFIG", "GET", "*appendfsync*"}, Server: server})
		for i := 1; i < len(reply.Items); i += 2 {
			s[reply.Items[i-1].Text] = reply.Items[i].Text
		}
	}
	return s, ctx.Err()
}

// warnings returns those that hold for any backend.
func (s Settings) warnings() (warnings []string) {
	major, _, _ := strings.Cut(s["redis_version"], ".")
	if n, err := strconv.Atoi(major); err == nil && n < oldestMajor {
		warnings = append(warnings, fmt.Sprintf("Redis %s is older than any that dsync supports: upgrade to %d.0 or later.", s["redis_version"], oldestMajor))
	}
	if policy := s["maxmemory_policy"]; policy != "" && policy != "noeviction" {
		warnings = append(warnings, fmt.Sprintf("maxmemory-policy is %s, which can delete a held lock: set it to noeviction.", policy))
	}
	return warnings
}

// Forgets says how a restart can make the server forget a holder, and how to stop
// that. It returns "" if the settings show no such way.
func (s Settings) Forgets() string {
	switch fsync := s["appendfsync"]; {
	case s["aof_enabled"] == "0":
		return "appendonly is no, so a crash forgets holders, even with snapshots: set appendonly yes and appendfsync always"
	case fsync != "" && fsync != "always":
		return "appendfsync is " + fsync + ", so a power cut forgets the latest holders: set it to always"
	case s["no-appendfsync-on-rewrite"] == "yes":
		return "no-appendfsync-on-rewrite is yes, so a power cut during a save forgets the latest holders: set it to no"
	}
	return ""
}

// Replicas returns how many replicas are connected to the server, if it says.
func (s Settings) Replicas() (n int, known bool) {
	n, err := strconv.Atoi(s["connected_slaves"])
	return n, err == nil
}

// warnings returns the ways in which a server can lose what the store keeps on it.
func (st *Store) warnings(s Settings) (warnings []string) {
	if how := s.Forgets(); how != "" {
		warnings = append(warnings, how+", or keep a crashed server down for one TTL.")
	}
	switch n, known := s.Replicas(); {
	case n > st.Replicas:
		warnings = append(warnings, fmt.Sprintf(
			"A primary's replicas number %d and dsync waits for %d, so a failover can forget a holder: set replicas=%[1]d, or fence what the lock guards.", n, st.Replicas))
	case known && n < st.Replicas:
		warnings = append(warnings, fmt.Sprintf(
			"A primary's replicas number %d and dsync waits for %d, so it grants nothing: add replicas, or lower the option replicas.", n, st.Replicas))
	}
	return warnings
}
