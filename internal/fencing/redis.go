package fencing

import (
	_ "embed"
	"fmt"

	"github.com/dsync-go/dsync/internal/engine"
)

// RaiseInRedis is the script that raises a fence in Redis.
//
//go:embed raise.lua
var RaiseInRedis string

// Overtaken is the error of a Redis transaction that failed because the fence that it
// watched has changed. Only a greater token changes a fence.
func Overtaken[T ~int64](resource string, t T) error {
	return fmt.Errorf("%w: resource %q has just seen a token greater than %d", engine.ErrStaleToken, resource, t)
}
