package rueidisconn

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/redisstore"
)

// slowHandshake is the least time after which a TLS handshake raises the suspicion
// that the port is a plain one.
const slowHandshake = 500 * time.Millisecond

var (
	errPlainPort  = backend.Permanent(errors.New("the server does not speak TLS on this port: give its TLS port, or use redis:// with no TLS options"))
	errTLSPort    = backend.Permanent(errors.New("the server speaks only TLS on this port: use rediss://"))
	errClientCert = backend.Permanent(errors.New("the server asked for a client certificate and then hung up: check the cert and key options"))
	errProxy      = backend.Permanent(errors.New("the server answers PING but hangs up on HELLO, as twemproxy does: connect to Redis itself"))
)

// A dialer makes the connections to one server.
type dialer struct {
	*net.Dialer
	addr   string
	config *tls.Config // nil without TLS; its ServerName is the URL's host
	open   *redisstore.Sockets
}

// dial makes a connection that is closed when life ends.
//
// A certificate may name the server's own address or the URL's host. Hosted
// clusters announce IP addresses, and have one certificate for the URL's host.
// Others give each server its own.
func (d dialer) dial(ctx, life context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	defer context.AfterFunc(life, cancel)()
	likely, _, _ := net.SplitHostPort(d.addr)
	other := likely
	if d.config != nil && d.config.ServerName != "" {
		if other = d.config.ServerName; net.ParseIP(likely) != nil && net.ParseIP(other) == nil {
			likely, other = other, likely
		}
	}
	s, err := d.connect(ctx, likely)
	if _, misnamed := errors.AsType[x509.HostnameError](err); misnamed && other != likely {
		s, err = d.connect(ctx, other)
	}
	if err != nil {
		return nil, err
	}
	return backendkit.Bind(life, d.open.Watch(s, d.addr)), nil
}

// connect makes a connection. Under TLS, the certificate must be for name.
func (d dialer) connect(ctx context.Context, name string) (net.Conn, error) {
	began := time.Now()
	tcp, err := d.DialContext(ctx, "tcp", d.addr)
	if err != nil {
		return nil, err
	}
	if d.config == nil {
		return tcp, nil
	}

	// Redis takes a handshake on its plain port for an unfinished command, and
	// stays silent. So if the handshake is slow, see whether a plain PING gets an
	// answer. That connection carries nothing else.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	suspicion := time.AfterFunc(max(slowHandshake, 3*time.Since(began)), func() {
		plain := d
		plain.config = nil
		if replies, _ := plain.probe(ctx, "PING"); len(replies) > 0 {
			cancel(errPlainPort)
		}
	})
	defer suspicion.Stop()

	config := d.config.Clone()
	config.ServerName = name
	secure := tls.Client(tcp, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		tcp.Close()
		if _, plain := errors.AsType[tls.RecordHeaderError](err); plain || errors.Is(context.Cause(ctx), errPlainPort) {
			return nil, errPlainPort
		}
		return nil, err
	}
	return secure, nil
}

// probe sends commands without arguments on a new connection, one at a time. It
// returns the first line of each reply, until one fails.
func (d dialer) probe(ctx context.Context, commands ...string) (replies []string, _ error) {
	conn, err := d.dial(ctx, ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(d.Timeout)) // if it fails, so does the write
	lines := bufio.NewReader(conn)
	for _, command := range commands {
		if _, err := fmt.Fprintf(conn, "*1\r\n$%d\r\n%s\r\n", len(command), command); err != nil {
			return replies, err
		}
		line, err := lines.ReadSlice('\n')
		if err != nil || !strings.ContainsRune("+-*%", rune(line[0])) {
			return replies, err
		}
		replies = append(replies, strings.TrimSpace(string(line)))
	}
	return replies, nil
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// explain looks for the reason why a server hung up on a new connection with err.
// It returns err if it finds none.
func (d dialer) explain(ctx context.Context, err error) error {
	alert, _ := errors.AsType[*net.OpError](err)
	if !hungUp(err) && (alert == nil || alert.Op != "remote error") {
		return err
	}
	// Under TLS 1.3, a server that refuses our certificate may only seem to hang up.
	certificateAsked := false
	if d.config != nil {
		own := append(slices.Clip(d.config.Certificates), tls.Certificate{})[0]
		d.config = d.config.Clone()
		d.config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			certificateAsked = true
			return &own, nil
		}
	}
	switch replies, ended := d.probe(ctx, "PING", "HELLO"); {
	case len(replies) == 0 && certificateAsked && ctx.Err() == nil:
		return errClientCert
	case !hungUp(ended):
	case len(replies) == 1 && (replies[0] == "+PONG" || strings.HasPrefix(replies[0], "-NOAUTH")):
		return errProxy
	case len(replies) == 0 && d.config == nil:
		d.config = &tls.Config{MinVersion: tls.VersionTLS12}
		conn, failed := d.dial(ctx, ctx)
		if failed == nil {
			conn.Close()
		}
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](failed); untrusted || failed == nil {
			return errTLSPort
		}
	}
	return err
}
