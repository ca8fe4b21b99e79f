package record_test

import (
	"runtime"
	"testing"
)

// On the fake clock, two timers that are already due crash Go 1.26's race detector if they
// fire on two threads at once. These tests start many clients at the same instant.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1)
	m.Run()
}
