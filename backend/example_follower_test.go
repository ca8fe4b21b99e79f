package backend_test

import (
	"context"
	"fmt"
	"sync"

	"github.com/dsync-go/dsync/backend"
)

// A streamSession stands for a session whose watches report every change, expiries too.
type streamSession struct {
	backend.Session
	connected sync.Map // the keys whose watch is working
}

func (s *streamSession) Follows(key string) bool {
	_, ok := s.connected.Load(key)
	return ok
}

// An observer stops polling a key while the session follows it.
func ExampleFollower() {
	session := &streamSession{Session: openSession(context.Background())}
	defer session.Close()

	mustPoll := func(key string) bool {
		follower, ok := backend.As[backend.Follower](session)
		return !ok || !follower.Follows(key)
	}
	session.connected.Store("primary", true)
	fmt.Println("polls while the watch works:", mustPoll("primary"))
	session.connected.Delete("primary")
	fmt.Println("polls after the watch breaks:", mustPoll("primary"))
	// Output:
	// polls while the watch works: false
	// polls after the watch breaks: true
}
