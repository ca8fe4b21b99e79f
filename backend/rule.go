package backend

import "math"

// Unlimited is the limit of a claim that shares its key with any number of
// others: a reader's.
const Unlimited = math.MaxInt64

// Granted returns how many claims at the head of queue are granted. A claim is
// granted when the weights from the head up to and including it add up to no
// more than the smallest limit among those same claims.
func Granted(queue []Entry) int {
	var sum, limit int64 = 0, Unlimited
	for i, e := range queue {
		limit = min(limit, e.Limit)
		if e.Weight > limit-sum { // sum+e.Weight could overflow
			return i
		}
		sum += e.Weight
	}
	return len(queue)
}
