package record

import "sync"

// inParallel calls f for each item, 32 at a time, and returns one of the errors.
func inParallel[T any](items []T, f func(T) error) (err error) {
	var running sync.WaitGroup
	var first sync.Once
	room := make(chan struct{}, 32)
	for _, item := range items {
		room <- struct{}{}
		running.Go(func() {
			if failed := f(item); failed != nil {
				first.Do(func() { err = failed })
			}
			<-room
		})
	}
	running.Wait()
	return err
}
