//go:build !unix

package testserver

import "os"

// Nil, since only Unix can pause a process with a signal.
var pauseSignal, resumeSignal os.Signal
