package main

import "strings"

// A board is what the workers have reported.
type board struct {
	owners [shardCount]string // "" where the shard is vacant
	moves  [shardCount]int    // how often its work has started during this step
}

func (b *board) vacate(name string) {
	for shard, owner := range b.owners {
		if owner == name {
			b.owners[shard] = ""
		}
	}
}

// balanced reports whether each shard has an owner, and each of so many workers has its share.
func (b *board) balanced(workers int) bool {
	shares := sharesOf(b.owners)
	for _, share := range shares {
		if least := shardCount / workers; share != least && share != least+1 {
			return false
		}
	}
	return shares[""] == 0 && len(shares) == workers
}

func (b *board) moved() (total int) {
	for _, n := range b.moves {
		total += n
	}
	return total
}

func (b *board) draw() string {
	var line strings.Builder
	for shard, owner := range b.owners {
		if b.moves[shard] > 0 {
			owner = strings.ToUpper(owner)
		}
		line.WriteString(owner)
	}
	return line.String()
}

// fewestMoves returns how many shards must move to balance so many workers, after the
// named one has started, stopped or restarted. Each of the others can keep its share, and
// as many as there are shards left over can keep one more.
func fewestMoves(before [shardCount]string, name string, workers int) int {
	least, leftOver, kept := shardCount/workers, shardCount%workers, 0
	for owner, share := range sharesOf(before) {
		if owner == "" || owner == name {
			continue
		}
		kept += min(share, least)
		if share > least && leftOver > 0 {
			kept, leftOver = kept+1, leftOver-1
		}
	}
	return shardCount - kept
}

func sharesOf(owners [shardCount]string) map[string]int {
	shares := make(map[string]int)
	for _, owner := range owners {
		shares[owner]++
	}
	return shares
}
