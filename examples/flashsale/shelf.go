package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// A shelf is the path of a file that holds the number of items left. Its name
// is random, so each sale has a key of its own.
type shelf string

func (s shelf) key() string { return "flashsale/" + filepath.Base(string(s)) }

func (s shelf) read() (int, error) {
	text, err := os.ReadFile(string(s))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(text))
}

// write overwrites in place, at a fixed width, so that a buyer without the lock
// reads a wrong number rather than an empty file.
func (s shelf) write(left int) error {
	f, err := os.OpenFile(string(s), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(f, "%019d", left)
	return errors.Join(err, f.Close())
}
