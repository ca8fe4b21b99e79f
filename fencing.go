package dsync

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A Token is a fencing token: a positive number, different for every lease on
// a key. Of two leases that exclude each other, the later has the greater
// token. Tokens have gaps, mean nothing else, and compare only within one key,
// namespace and store.
//
// A resource stays safe from a holder that has lost its lease unawares if it
// keeps the greatest token that it has seen, and refuses smaller ones. It must
// record a token before it lets its bearer read. Only the tokens of exclusive
// leases raise this fence; those of readers are only checked against it.
//
// A Token fits a SQL BIGINT. In JSON it is a string, since it can pass 2^53.
type Token int64

// A token is the claim's sequence number followed by a byte that counts how
// often the claim has been handed off.
const (
	handoffBits = 8
	maxHandoffs = math.MaxUint8
)

func newToken(seq int64, handoffs uint8) Token {
	return Token(seq<<handoffBits | int64(handoffs))
}

func (t Token) seq() int64 { return int64(t) >> handoffBits }

// ParseToken is the inverse of [Token.String]. It ignores space around s, and
// returns [ErrInvalid] for anything but a positive decimal number.
func ParseToken(s string) (Token, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(s), 10, 64)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%w: token %.40q is not a positive 64-bit whole number", ErrInvalid, s)
	}
	return Token(n), nil
}

// String returns t in decimal.
func (t Token) String() string { return strconv.FormatInt(int64(t), 10) }

// MarshalText implements [encoding.TextMarshaler].
func (t Token) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler]. Unlike [ParseToken] it
// accepts "0", the token of the zero [Leader].
func (t *Token) UnmarshalText(text []byte) (err error) {
	if string(text) == "0" {
		*t = 0
		return nil
	}
	*t, err = ParseToken(string(text))
	return err
}
