package storeurl

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/dsync-go/dsync/backend"
)

// TLSOptions are the options that [URL.TLS] reads.
var TLSOptions = []string{"tls", "cacert", "cert", "key"}

// Allow fails if the URL has an option that is not in known, so that a
// misspelt one cannot quietly turn off TLS. A known name that ends in a dot
// allows every option that starts with it.
func (u URL) Allow(known ...string) error {
	for name := range u.Query() {
		if !slices.ContainsFunc(known, func(k string) bool {
			return k == name || strings.HasSuffix(k, ".") && strings.HasPrefix(name, k)
		}) {
			return fmt.Errorf("%w: unknown option %.40q; the options are %s", backend.ErrBadURL, name, strings.Join(known, " "))
		}
	}
	return nil
}

// TLS returns the configuration that the URL asks for, or nil for none.
// tls=true trusts the system's roots, cacert names a PEM file of roots to trust
// instead, and cert and key name the PEM files of a client certificate. Any of
// them turns TLS on.
func (u URL) TLS() (*tls.Config, error) {
	query := u.Query()
	on := query.Has("cacert") || query.Has("cert") || query.Has("key")
	if query.Has("tls") {
		asked, err := strconv.ParseBool(query.Get("tls"))
		if err != nil || on && !asked {
			return nil, fmt.Errorf("%w: tls must be true, or else false with no cacert, cert or key", backend.ErrBadURL)
		}
		on = asked
	}
	if !on {
		return nil, nil
	}

	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if query.Has("cacert") {
		pem, err := os.ReadFile(query.Get("cacert"))
		if err != nil {
			return nil, fmt.Errorf("%w: cacert: %w", backend.ErrBadURL, err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%w: cacert: %q holds no PEM certificate", backend.ErrBadURL, query.Get("cacert"))
		}
	}
	if query.Has("cert") || query.Has("key") {
		cert, err := tls.LoadX509KeyPair(query.Get("cert"), query.Get("key"))
		if err != nil {
			return nil, fmt.Errorf("%w: cert and key must name a certificate and its key: %w", backend.ErrBadURL, err)
		}
		config.Certificates = []tls.Certificate{cert}
	}
	return config, nil
}

// Pins returns the options path.KEY=PATH, by KEY.
func (u URL) Pins() map[string]string {
	pins := make(map[string]string)
	for name, values := range u.Query() {
		if key, ok := strings.CutPrefix(name, "path."); ok {
			pins[key] = values[0]
		}
	}
	return pins
}
