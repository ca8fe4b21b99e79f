package dsync

import "github.com/dsync-go/dsync/internal/engine"

// A Token is a fencing token: a positive number, different for every lease on
// a key. Of two leases that exclude each other, the later has the greater
// token. Tokens have gaps, mean nothing else, and compare only within one key,
// namespace and store.
//
// A holder may lose its lease without knowing it. To be safe from that holder, a
// resource keeps the greatest token that it has seen, and refuses smaller ones. It
// must record a token before it lets the holder read. That greatest token is called
// the fence. Only the tokens of exclusive leases raise it. A reader's token is only
// checked against it.
//
// A Token fits a SQL BIGINT. In JSON it is a string, since it can pass 2^53.
type Token int64

// ParseToken is the inverse of [Token.String]. It ignores space around s, and
// returns [ErrInvalid] for anything but a positive decimal number.
func ParseToken(s string) (Token, error) {
	n, err := engine.ParseToken(s)
	return Token(n), err
}

// String returns t in decimal.
func (t Token) String() string { return engine.FormatToken(int64(t)) }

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
