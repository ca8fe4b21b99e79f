// Package seam lets package dsynctest reach into a client, with no trace in the
// public API.
package seam

// A Driver is a backend that wants control of the client made on it.
type Driver interface {
	// Drive is called once. lose makes the client lose its lease on key with
	// that token, or all on key for token 0, and returns their sequence numbers.
	Drive(lose func(key string, token int64) (seqs []int64))
}
