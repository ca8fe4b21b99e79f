//go:build unix

package worker

import (
	"bufio"
	"encoding/gob"
	"io"
	"log"
	"sync"
	"time"
)

// A reporter writes holds in batches. A worker that is killed loses its last batch,
// which can hide a violation but never make one up.
type reporter struct {
	mu      sync.Mutex // guards the rest
	buffer  *bufio.Writer
	encoder *gob.Encoder
}

// startReporter returns a reporter that runs until the process ends.
func startReporter(out io.Writer) *reporter {
	buffer := bufio.NewWriterSize(out, 32<<10)
	r := &reporter{buffer: buffer, encoder: gob.NewEncoder(buffer)}
	go func() {
		for range time.Tick(20 * time.Millisecond) {
			r.flush()
		}
	}()
	return r
}

// Report sends h to the test, in place of any earlier report with its ID.
func (r *reporter) Report(h *Hold) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.encoder.Encode(h); err != nil {
		log.Panic(err)
	}
}

func (r *reporter) flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.buffer.Flush(); err != nil {
		log.Panic(err)
	}
}
