package shard

import (
	"iter"
	"math/bits"
)

// A set of shards has bit i%8 of byte i/8 for shard i.
type set []byte

func (s set) has(i int) bool { return i/8 < len(s) && s[i/8]>>(i%8)&1 == 1 }

func (s *set) add(i int) {
	for len(*s) <= i/8 {
		*s = append(*s, 0)
	}
	(*s)[i/8] |= 1 << (i % 8)
}

// below yields the shards of s that are less than n, in order.
func (s set) below(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for at, b := range s {
			for ; b != 0; b &= b - 1 {
				if i := 8*at + bits.TrailingZeros8(b); i >= n || !yield(i) {
					return
				}
			}
		}
	}
}

// without returns the shards of s that other lacks.
func (s set) without(other set) (rest set) {
	for i := range s.below(Max) {
		if !other.has(i) {
			rest.add(i)
		}
	}
	return rest
}
