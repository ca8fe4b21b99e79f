package backendkit_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

func TestAClaimWaitsForAsLongAsItsBlockersStay(t *testing.T) {
	t.Parallel()
	random, runs := rand.New(rand.NewPCG(1, 2)), 0
	for range 5000 {
		queue := make([]backend.Entry, 1+random.IntN(12))
		for i := range queue {
			limit := []int64{1, 3, 5, 5, 8, 8, backend.Unlimited}[random.IntN(7)]
			queue[i] = backend.Entry{Seq: int64(i + 1), Weight: 1 + random.Int64N(min(limit, 2)), Limit: limit}
		}
		last := len(queue) - 1
		p := backendkit.Locate(queue, last, strconv.Itoa)
		if p.Granted {
			continue
		}
		var stay []backend.Entry
		for _, name := range p.Blockers {
			i, _ := strconv.Atoi(name)
			stay = append(stay, queue[i])
		}
		stay = append(stay, queue[last])
		if backend.Granted(stay) == len(stay) {
			t.Fatalf("in %v, the blockers %v do not keep the last claim out", queue, p.Blockers)
		}
		if backend.Granted(stay[1:]) != len(stay)-1 {
			t.Fatalf("in %v, fewer blockers than %v would do", queue, p.Blockers)
		}
		if len(p.Blockers) > 1 {
			runs++
		}
	}
	if runs == 0 {
		t.Error("no claim had more than one blocker")
	}
}

func TestALongRunOfBlockersIsNotListed(t *testing.T) {
	t.Parallel()
	for limit, want := range map[int]int{backendkit.MaxBlockers: backendkit.MaxBlockers, backendkit.MaxBlockers + 1: 0} {
		queue := slices.Repeat([]backend.Entry{{Weight: 1, Limit: int64(limit)}}, 50)
		if p := backendkit.Locate(queue, 49, strconv.Itoa); p.Granted || len(p.Blockers) != want {
			t.Errorf("with a limit of %d the place is %+v, want %d blockers", limit, p, want)
		}
	}
}
