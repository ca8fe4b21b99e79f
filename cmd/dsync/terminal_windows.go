package main

import (
	"os"

	"golang.org/x/sys/windows"
)

// enableEscapes reports whether f is a console that acts on escape sequences, which
// it has to be asked to do.
func enableEscapes(f *os.File) bool {
	var mode uint32
	console := windows.Handle(f.Fd())
	return windows.GetConsoleMode(console, &mode) == nil && windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}
