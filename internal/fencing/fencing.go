// Package fencing holds the checks and errors that every kind of fence shares.
package fencing

import (
	"fmt"

	"github.com/dsync-go/dsync"
)

// MaxResource is the length in bytes of a resource's longest name.
const MaxResource = 512

// Validate refuses arguments that no fence can take.
func Validate(resource string, t dsync.Token) error {
	if resource == "" || len(resource) > MaxResource {
		return fmt.Errorf("%w: resource %.40q has %d bytes, and must have 1 to %d", dsync.ErrInvalid, resource, len(resource), MaxResource)
	}
	if t < 1 {
		return fmt.Errorf("%w: resource %q: token %d is not positive", dsync.ErrInvalid, resource, t)
	}
	return nil
}

// Admit refuses t if it is below the fence.
func Admit(resource string, t, fence dsync.Token) error {
	if t < fence {
		return fmt.Errorf("%w: resource %q has seen token %d, and refuses %d", dsync.ErrStaleToken, resource, fence, t)
	}
	return nil
}

// AdmitText is Admit for a fence that is stored in decimal.
func AdmitText(resource string, t dsync.Token, stored string) error {
	fence, err := dsync.ParseToken(stored)
	if err != nil {
		return fmt.Errorf("dsync: the fence of %q holds %.40q, which is not a token: give the fence a key of its own", resource, stored)
	}
	return Admit(resource, t, fence)
}

// Failed wraps an error from the store that keeps a fence.
func Failed(resource string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("dsync: fencing %q: %w", resource, err)
}
