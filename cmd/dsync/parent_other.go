//go:build unix && !linux

package main

import "syscall"

// dieWithParent leaves it to the watchdog.
func dieWithParent(*syscall.SysProcAttr) {}

// adoptOrphans leaves them to init.
func adoptOrphans() {}
