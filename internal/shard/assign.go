package shard

import (
	"cmp"
	"slices"
)

// nobody stands in place of a worker's index for a shard that is to stay vacant.
const nobody = -1

// assign returns the index of the worker that should have each of n shards. The workers
// are oldest first, and there is at least one.
//
// Shares differ by at most one, and as few shards move as that allows. The result stays
// the same while workers give up and take shards as it says. So workers that read the
// group at different moments of one rebalance still agree.
func assign(n int, workers []peer, reservations []reservation) []int {
	// claims lists the shards that each worker would keep, the first ones for preference.
	claims, taken := make([][]int, len(workers)), make([]bool, n)
	claim := func(w int, shards set) (count int) {
		for i := range shards.below(n) {
			if !taken[i] {
				if taken[i], count = true, count+1; w != nobody {
					claims[w] = append(claims[w], i)
				}
			}
		}
		return count
	}
	for w, p := range workers {
		claim(w, p.Holds)
	}
	heirs := heirsOf(workers, reservations)
	for r, w := range heirs {
		if w != nobody {
			claim(w, reservations[r].Shards)
		}
	}
	open, available := slices.Clone(taken), n
	for r, w := range heirs {
		if w == nobody {
			available -= claim(nobody, reservations[r].Shards)
		}
	}

	owners, room := slices.Repeat([]int{nobody}, n), shares(available, claims)
	for w, shards := range claims {
		for _, i := range shards[:min(len(shards), room[w])] {
			owners[i], room[w] = w, room[w]-1
		}
	}
	w := 0
	for i := range owners {
		if reserved := taken[i] && !open[i]; owners[i] == nobody && !reserved {
			for room[w] == 0 {
				w++
			}
			owners[i], room[w] = w, room[w]-1
		}
	}
	return owners
}

// shares divides n shards among workers that have these claims. The odd ones go first to
// workers that have one already, since that saves a move. The rest go to the youngest, so
// that a worker which has restarted gets back all that it had.
func shares(n int, claims [][]int) []int {
	least, odd := n/len(claims), n%len(claims)
	counts := slices.Repeat([]int{least}, len(claims))
	for w := 0; w < len(claims) && odd > 0; w++ {
		if len(claims[w]) > least {
			counts[w], odd = least+1, odd-1
		}
	}
	for w := len(claims) - 1; odd > 0; w-- {
		if counts[w] == least {
			counts[w], odd = least+1, odd-1
		}
	}
	return counts
}

// heirsOf returns the index of each reservation's heir, or nobody. A worker inherits only
// once. The latest leaver is served first, because it may have been the heir of an earlier one.
func heirsOf(workers []peer, reservations []reservation) []int {
	heirs, order := slices.Repeat([]int{nobody}, len(reservations)), make([]int, len(reservations))
	for r := range order {
		order[r] = r
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(reservations[b].Leaver, reservations[a].Leaver) })
	for _, r := range order {
		for w, p := range workers {
			if p.Token > reservations[r].After && nameOf(p.Owner) == reservations[r].Name && !slices.Contains(heirs, w) {
				heirs[r] = w
				break
			}
		}
	}
	return heirs
}
