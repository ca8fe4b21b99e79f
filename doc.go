// Package dsync provides a mutex, a reader/writer mutex, a counting semaphore
// and leader election that work across machines, with fencing tokens. On
// those it builds rate limits ([Limiter], [Gate]), jobs that run once ([Once],
// [Periodic]) and locks on several keys ([MultiMutex]).
//
// [Open] a [Client] on a store, having imported that store's backend, and make
// primitives from it. They are cheap values with nothing to close.
//
// # Claims and leases
//
// Every primitive is a claim in a first-in, first-out queue that the store
// keeps for each key. A claim has a weight and a limit, and is granted when the
// weights from the head of the queue up to and including it add up to no more
// than the smallest limit among those same claims. A writer or a candidate has
// weight 1 and limit 1, a reader has no limit, and a semaphore's limit is its
// size. So nobody starves, and different primitives on one key respect each
// other. Nothing is reentrant.
//
// A granted claim is a [Lease]. It lasts while its client keeps renewing its
// session, which takes no help from the caller. If the client crashes, its
// claims clear in about one TTL. If it is cut off, the lease's context ends
// with [ErrLost] at least a tenth of the TTL before anyone else can be granted.
//
// # Fencing
//
// A process that is paused cannot be told anything, and may wake up believing
// that it still holds a lock. Only the resource can refuse it then, by checking
// the lease's [Token].
//
// # Keys
//
// A key is 1 to 512 arbitrary bytes, compared exactly.
package dsync
