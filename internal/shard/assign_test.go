package shard

import (
	"errors"
	"flag"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/dsync-go/dsync/internal/group"
)

// The tests use a fixed seed. The flags -rapid.seed and -rapid.checks vary and lengthen them.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "1000")); err != nil {
		panic(err)
	}
	m.Run()
}

func newPeer(token int) peer {
	return peer{Member: group.Member{Owner: strconv.Itoa(token), Token: int64(token)}}
}

// anyFleet draws workers with any holdings, even ones that overlap.
func anyFleet(t *rapid.T) (n int, workers []peer) {
	n = rapid.IntRange(1, 70).Draw(t, "n")
	for token := range rapid.IntRange(1, 12).Draw(t, "workers") {
		p := newPeer(token + 1)
		for _, i := range rapid.SliceOf(rapid.IntRange(0, n+3)).Draw(t, "holds") {
			p.Holds.add(i)
		}
		workers = append(workers, p)
	}
	return n, workers
}

// settle gives the workers what they are assigned.
func settle(workers []peer, owners []int) []peer {
	workers = slices.Clone(workers)
	for w := range workers {
		workers[w].Holds = nil
	}
	for i, w := range owners {
		if w != nobody {
			workers[w].Holds.add(i)
		}
	}
	return workers
}

func settledFleet(t *rapid.T) (int, []peer) {
	n, workers := anyFleet(t)
	return n, settle(workers, assign(n, workers, nil))
}

func size(s set) int { return len(slices.Collect(s.below(Max))) }

func checkBalance(t *rapid.T, n int, workers []peer) {
	var sizes []int
	total := 0
	for _, w := range workers {
		sizes, total = append(sizes, size(w.Holds)), total+size(w.Holds)
	}
	if total != n || slices.Max(sizes)-slices.Min(sizes) > 1 {
		t.Fatalf("%d shards are shared as %v", n, sizes)
	}
}

func TestEveryShardIsOwnedAndSharesDifferByAtMostOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, workers := settledFleet(t)
		checkBalance(t, n, workers)
	})
}

func TestJoinMovesOnlyTheFewestToTheNewcomer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, before := settledFleet(t)
		workers := append(slices.Clone(before), newPeer(99))
		after := settle(workers, assign(n, workers, nil))
		checkBalance(t, n, after)
		for w := range before {
			if gained := after[w].Holds.without(before[w].Holds); gained != nil {
				t.Fatalf("worker %d gained %v", w, slices.Collect(gained.below(n)))
			}
		}
		if got := size(after[len(before)].Holds); got != n/len(after) {
			t.Fatalf("the newcomer took %d, and %d would do", got, n/len(after))
		}
	})
}

func TestLeaveMovesOnlyWhatTheLeaverHad(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, workers := settledFleet(t)
		if len(workers) == 1 {
			return
		}
		leaver := rapid.IntRange(0, len(workers)-1).Draw(t, "leaver")
		workers = slices.Delete(workers, leaver, leaver+1)
		after := settle(workers, assign(n, workers, nil))
		checkBalance(t, n, after)
		for w := range workers {
			if lost := workers[w].Holds.without(after[w].Holds); lost != nil {
				t.Fatalf("worker %d lost %v", w, slices.Collect(lost.below(n)))
			}
		}
	})
}

// Workers read the group at different moments, and must still agree.
func TestAssignmentStaysTheSameOnTheWayToIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, workers := settledFleet(t)
		var reservations []reservation
		for token := 100; token < 104; token++ {
			switch w := rapid.IntRange(0, len(workers)-1).Draw(t, "worker"); rapid.SampledFrom([]string{"join", "leave", "restart", "pause"}).Draw(t, "change") {
			case "join":
				workers = append(workers, newPeer(token))
			case "leave":
				if len(workers) > 1 {
					workers = slices.Delete(workers, w, w+1)
				}
			case "restart":
				old, heir := workers[w], newPeer(token)
				heir.Owner, reservations = old.Owner, append(reservations, reservation{old.Token, nameOf(old.Owner), old.Token, old.Holds})
				workers = append(slices.Delete(workers, w, w+1), heir)
			}
		}
		want := assign(n, workers, reservations)
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, n-1), 0, 3*n).Draw(t, "steps") {
			if holder := slices.IndexFunc(workers, func(p peer) bool { return p.Holds.has(i) }); holder < 0 && want[i] != nobody {
				workers[want[i]].Holds.add(i)
				for r := range reservations { // as the planner does
					reservations[r].Shards = reservations[r].Shards.without(workers[want[i]].Holds)
				}
			} else if holder >= 0 && holder != want[i] {
				workers[holder].Holds[i/8] &^= 1 << (i % 8)
			}
			if got := assign(n, workers, reservations); !slices.Equal(got, want) {
				t.Fatalf("after a step on shard %d it is\n%v, and was\n%v", i, got, want)
			}
		}
	})
}

func TestReservedShardsWaitForTheHeirAndNothingElseMoves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, workers := settledFleet(t)
		if len(workers) == 1 {
			return
		}
		w := rapid.IntRange(0, len(workers)-1).Draw(t, "leaver")
		leaver, heir := workers[w], newPeer(99)
		heir.Owner = leaver.Owner
		reservations := []reservation{{leaver.Token, nameOf(leaver.Owner), leaver.Token, leaver.Holds}}
		workers = slices.Delete(workers, w, w+1)
		for range 2 {
			after := settle(workers, assign(n, workers, reservations))
			for w, p := range workers {
				if p.Token == heir.Token {
					p.Holds = leaver.Holds
				}
				if !slices.Equal(after[w].Holds, p.Holds) {
					t.Fatalf("worker %d has %v, want %v", w, after[w].Holds, p.Holds)
				}
			}
			workers = append(workers, heir)
		}
	})
}

func TestFormat1(t *testing.T) {
	const text = `{"format":1,"n":32,"holds":"AQI=","leaving":true,"namesake":7,"reserves":[{"leaver":3,"name":"ca978112ca1bbdca","after":5,"shards":"BA=="}]}`
	c := card{N: 32, Leaving: true, Namesake: 7, Reserves: []reservation{{3, nameOf("a"), 5, set{4}}}}
	c.Holds.add(0)
	c.Holds.add(9)
	if got := c.encode(); got != text {
		t.Errorf("a card is written as %s", got)
	}
	if peers := peersOf([]group.Member{{Value: "no card"}, {Value: `{"format":2,"n":8}`}, {Value: text}}); len(peers) != 1 || peers[0].encode() != text {
		t.Errorf("the cards are read as %+v", peers)
	}
	const prefix = "dsync.shards/ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb/"
	if GroupKey("a") != prefix+"workers" || Key("a", 12) != prefix+"12" || For("a", 1000) != 0xca978112ca1bbdca%1000 {
		t.Errorf("the keys are %s and %s, and the shard is %d", GroupKey("a"), Key("a", 12), For("a", 1000))
	}
}

func TestCardFitsInAValue(t *testing.T) {
	full := set(slices.Repeat([]byte{0xff}, Max/8))
	c := card{N: Max, Holds: full, Reserves: slices.Repeat([]reservation{{Shards: full}}, 20)}
	if text := c.encode(); len(text) > maxCard || len(peersOf([]group.Member{{Value: text}})[0].Reserves) == 0 {
		t.Errorf("a card has %d bytes, or no reservation", len(text))
	}
}
