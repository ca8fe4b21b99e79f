package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// A buyer process is this program run again with shelfEnv set. It prints a line
// once connected, starts when its input closes, and prints how many it bought.
const shelfEnv = "FLASHSALE_SHELF"

// buyInChild is buy, in a process of its own.
func buyInChild(s shelf, awaitStart func()) (bought int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), shelfEnv+"="+string(s))
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return 0, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return 0, err
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}

	_, readyErr := fmt.Fscanf(out, "ready\n")
	awaitStart()
	in.Close()
	_, countErr := fmt.Fscanln(out, &bought)
	if err := cmp.Or(cmd.Wait(), readyErr, countErr); err != nil {
		return 0, fmt.Errorf("buyer process: %w", err)
	}
	return bought, nil
}

// serveParent is the other end of buyInChild.
func serveParent() error {
	bought, err := buy(shelf(os.Getenv(shelfEnv)), func() {
		fmt.Println("ready")
		_, _ = io.Copy(io.Discard, os.Stdin) // any end of input means start
	})
	if err != nil {
		return err
	}
	fmt.Println(bought)
	return nil
}
