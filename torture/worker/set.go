//go:build unix

package worker

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/fence/httpfence"
)

// add reads the set and writes it back with h's ID. It never looks at its lease,
// so only the fence protects it.
func (w *Worker) add(h *Hold) bool {
	w.Report(h)
	version, err := callSet(fmt.Sprint(w.Set, "?worker=", w.Worker), h.Token)
	if err == nil {
		time.Sleep(30 * time.Millisecond)
		_, err = callSet(fmt.Sprint(w.Set, "?add=", h.ID, "&to=", version), h.Token)
	}
	return err == nil
}

var setClient = &http.Client{Transport: new(httpfence.Transport)}

func callSet(url string, token dsync.Token) (string, error) {
	req, err := http.NewRequestWithContext(httpfence.WithToken(context.Background(), token), http.MethodPost, url, nil)
	if err != nil {
		return "", err
	}
	resp, err := setClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("status %d", resp.StatusCode)
	}
	return string(body), err
}
