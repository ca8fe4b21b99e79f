//go:build !unix

package testserver

import "os/exec"

func unprivileged(path string, args ...string) *exec.Cmd { return exec.Command(path, args...) }

func disown(string) error { return nil }
