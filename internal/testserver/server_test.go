package testserver

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func TestKillAndStart(t *testing.T) {
	s := Redis(t, "--requirepass", "secret")
	s.Kill()
	if s.probe() == nil {
		t.Fatal("a killed server answers")
	}
	if reserve(t, s.Addr) == nil {
		t.Fatal("a killed server's port was given away")
	}
	s.Start()
	if err := s.probe(); err != nil {
		t.Fatal(err)
	}
	if n := strings.Count(s.Log(), "Ready to accept"); n != 2 {
		t.Errorf("the log shows %d starts, want 2:\n%s", n, s.Log())
	}
}

func TestPauseAndResume(t *testing.T) {
	s := Redis(t)
	s.Pause()
	if s.probe() == nil {
		t.Fatal("a paused server answers")
	}
	s.Resume()
	if err := s.probe(); err != nil {
		t.Fatal(err)
	}
}

func TestCleanupEndsServer(t *testing.T) {
	var s *Server
	t.Run("owner", func(t *testing.T) { s = Redis(t) })
	if s != nil && s.probe() == nil {
		t.Error("the server outlived its test")
	}
}

// verdict records how a test would have ended.
type verdict struct {
	T
	text string
}

func (v *verdict) Fatalf(format string, args ...any) { v.end("fail: "+format, args...) }
func (v *verdict) Skipf(format string, args ...any)  { v.end("skip: "+format, args...) }

func (v *verdict) end(format string, args ...any) {
	v.text = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestAbsentServer(t *testing.T) {
	for _, tc := range []struct{ name, require, chosen, want string }{
		{"optional", "", "", "skip: testserver: redis-server not found"},
		{"required", "1", "", "fail: testserver: redis-server not found"},
		{"chosen", "", "no-such-server", "fail: testserver: DSYNC_REDIS_SERVER"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Setenv("PATH", t.TempDir())
			t.Setenv("DSYNC_REQUIRE_SERVERS", tc.require)
			t.Setenv("DSYNC_REDIS_SERVER", tc.chosen)
			v, done := &verdict{T: t}, make(chan struct{})
			go func() {
				defer close(done)
				Redis(v)
			}()
			<-done
			if !strings.HasPrefix(v.text, tc.want) {
				t.Errorf("got %q, want prefix %q", v.text, tc.want)
			}
		})
	}
}
