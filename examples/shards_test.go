package examples_test

import (
	"bufio"
	"context"
	"io"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode"

	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
)

func TestShards(t *testing.T) {
	t.Parallel()
	bin := build(t, "shards")
	t.Run("makes the fewest moves", func(t *testing.T) {
		t.Parallel()
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		out, err := command(ctx, bin).CombinedOutput()
		t.Logf("\n%s", out)
		storetest.Check(t, err)
		checkSteps(t, string(out))
	})
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run("leaves no process when "+sig.String(), func(t *testing.T) {
			t.Parallel()
			interruptShards(t, bin, sig)
		})
	}
}

var stepLine = regexp.MustCompile(`(?m)^  (\w+) +(\w)  (\w{32})  moves +(\d+), fewest possible +(\d+)$`)

// checkSteps works out the fewest moves from the drawings alone: a step moves the
// smallest share to a newcomer, or else what the worker had.
func checkSteps(t *testing.T, out string) {
	steps := []struct{ step, alive string }{
		{"start a", "a"}, {"start b", "ab"}, {"start c", "abc"}, {"start d", "abcd"}, {"start e", "abcde"},
		{"kill c", "abde"}, {"start f", "abdef"},
		{"restart a", "abdef"}, {"restart b", "abdef"}, {"restart d", "abdef"}, {"restart e", "abdef"}, {"restart f", "abdef"},
	}
	lines := stepLine.FindAllStringSubmatch(out, -1)
	if len(lines) != len(steps) {
		t.Fatalf("there are %d steps, want %d", len(lines), len(steps))
	}
	before := strings.Repeat(" ", 32)
	for i, line := range lines {
		verb, name, drawing, want := line[1], line[2], line[3], steps[i]
		if verb+" "+name != want.step {
			t.Fatalf("step %d is %q, want %q", i, line[0], want.step)
		}
		after, least := strings.ToLower(drawing), 32/len(want.alive)
		for _, worker := range want.alive {
			if share := strings.Count(after, string(worker)); share != least && share != least+1 || strings.Trim(after, want.alive) != "" {
				t.Errorf("%s: %s is not balanced among %s", want.step, after, want.alive)
			}
		}
		fewest := least
		if verb != "start" {
			fewest = strings.Count(before, name)
		}
		if got := line[4:]; !slices.Equal(got, []string{strconv.Itoa(fewest), strconv.Itoa(fewest)}) {
			t.Errorf("%s: the moves and the fewest are %s, want %d", want.step, got, fewest)
		}
		for shard, letter := range drawing {
			if moved := before[shard] != after[shard] || before[shard] == name[0]; moved != unicode.IsUpper(letter) {
				t.Errorf("%s: shard %d went from %c to %c", want.step, shard, before[shard], letter)
			}
		}
		if verb == "restart" && after != before {
			t.Errorf("%s: the owners went from %s to %s", want.step, before, after)
		}
		before = after
	}
}

// interruptShards signals only the parent. The workers share its standard error, so
// that pipe ends when the last of them has exited. The long TTL stops the story at the
// crash. A worker that got another shard would die of SIGPIPE, and hide a fault.
func interruptShards(t *testing.T, bin string, sig syscall.Signal) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix signals")
	}
	r, w, err := os.Pipe()
	storetest.Check(t, err)
	defer r.Close()
	storetest.Check(t, r.SetReadDeadline(time.Now().Add(patience)))
	cmd, dir := command(t.Context(), bin, "-ttl", "1h"), t.TempDir()
	cmd.Stdout, cmd.Stderr, cmd.Env = w, w, append(cmd.Env, "TMPDIR="+dir)
	exited, err := testserver.Spawn(cmd)
	w.Close()
	storetest.Check(t, err)
	lines := bufio.NewReader(r)
	for line := ""; !strings.HasPrefix(line, "One crashes"); {
		line, err = lines.ReadString('\n')
		storetest.Check(t, err)
	}
	storetest.Check(t, cmd.Process.Signal(sig))
	if rest, err := io.ReadAll(lines); err != nil {
		t.Fatalf("it went on (%v):\n%s", err, rest)
	}
	<-exited
	if left, _ := os.ReadDir(dir); sig != syscall.SIGKILL && len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}
