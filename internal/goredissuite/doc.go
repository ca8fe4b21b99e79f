// Package goredissuite tests backend/goredis and fence/goredisfence. The tests use rueidis
// too. They are kept here so that go mod tidy does not fetch it for a user of go-redis.
package goredissuite
