// Package storeurl parses the URLs of stores. They may list several hosts, and
// hold a password that no error may show.
package storeurl

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/dsync-go/dsync/backend"
)

// A URL is a store's URL. The embedded Host is the first of Hosts, and the
// path has no trailing slash.
type URL struct {
	*url.URL
	Hosts []string // each host:port
}

// Parse parses scheme://user:password@host1:port,host2:port/path?query. A host
// that is left out is localhost, and a port that is left out is defaultPort.
func Parse(raw, defaultPort string) (URL, error) {
	// Errors quote nothing: a password with a slash in it reads as a host.
	malformed := fmt.Errorf("%w: write it as scheme://host:port, with any user:password@ before the host, "+
		"and percent-encode any of / ? # @ %% in the user name, the password or an option", backend.ErrBadURL)

	scheme, rest, ok := strings.Cut(raw, "://")
	if !ok {
		return URL{}, malformed
	}
	end := strings.IndexAny(rest+"/", "/?#")
	start := strings.LastIndex(rest[:end], "@") + 1
	u, err := url.Parse(scheme + "://" + rest[:start] + "host" + rest[end:])
	if err != nil || strings.ContainsAny(rest[end:], "@#") {
		return URL{}, malformed
	}
	if strings.HasPrefix(rest[end-min(end, 1):], "://") {
		return URL{}, fmt.Errorf("%w: give each host without a scheme of its own, such as http://", backend.ErrBadURL)
	}
	if _, err := url.ParseQuery(u.RawQuery); err != nil {
		return URL{}, malformed
	}

	var hosts []string
	for host := range strings.SplitSeq(strings.TrimSuffix(rest[start:end], ","), ",") {
		h, err := url.Parse("//" + strings.TrimSpace(host))
		if err != nil {
			return URL{}, malformed
		}
		port := cmp.Or(h.Port(), defaultPort)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return URL{}, fmt.Errorf("%w: a port must be from 1 to 65535", backend.ErrBadURL)
		}
		hosts = append(hosts, net.JoinHostPort(cmp.Or(h.Hostname(), "localhost"), port))
	}
	u.Host, u.Path, u.RawPath = hosts[0], strings.TrimRight(u.Path, "/"), ""
	return URL{u, hosts}, nil
}
