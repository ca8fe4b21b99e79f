// Package dsync provides locks that work across machines.
//
//	import _ "github.com/dsync-go/dsync/backend/redis"
//
//	client, err := dsync.Open(ctx, "redis://127.0.0.1:6379")
//	if err != nil {
//		return err
//	}
//	defer client.Close()
//
//	mu := dsync.NewMutex(client, "orders/42")
//	return mu.Do(ctx, func(ctx context.Context, lease *dsync.Lease) error {
//		return ship(ctx, 42, lease.Token()) // ctx ends if the lock is lost
//	})
//
// A process opens one [Client], and makes primitives from it, such as a Mutex. A
// primitive is a cheap value with nothing to close. Its key is 1 to 512 arbitrary
// bytes, which are compared exactly. Keys that start with "dsync." are reserved for
// dsync's own use.
//
//   - [Mutex], [RWMutex] and [Semaphore] work as in one process, but across machines.
//   - [MultiMutex] locks several keys together.
//   - [Election] chooses a leader, and [Shards] spreads work over all replicas.
//   - [Group] says who is alive.
//   - [Limiter] and [Gate] keep a fleet within a rate.
//   - [Job] runs work on a schedule, once across the fleet. [Once] and [Periodic] do so
//     without a schedule.
//   - [Latch] waits until all parts of a batch are done.
//
// Waiters are served in order of arrival. Nothing is reentrant.
//
// # Leases
//
// Whoever holds a key has a [Lease]. The client renews it in the background. If
// the client crashes, the store frees its keys after about one TTL (see [WithTTL]).
// If the client is cut off from the store, the lease's context ends with
// [ErrLost]. That happens at least a tenth of the TTL before anyone else can get
// the key.
//
// # Fencing
//
// A process can be paused, for example while its virtual machine moves, and it cannot
// be told of a loss then. It may wake up believing that it still holds a lock. Only
// the resource can refuse it then, by checking the lease's [Token].
//
// # Claims
//
// The store keeps a first-in, first-out queue for each key. Every holder and waiter
// is a [Claim] in that queue, so different primitives on one key respect each other.
//
// A claim has a weight and a limit. A mutex, a writer and an election's candidate have
// weight 1 and limit 1. A reader has weight 1 and no limit. For a semaphore, the
// weight is the number of permits, and the limit is the size. To see whether a claim
// is granted, add up its weight and those of all claims ahead of it. The sum must not
// exceed the limit of any of them.
package dsync
