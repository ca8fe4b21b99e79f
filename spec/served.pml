/*
 * Waiters are served. The model defines two conditions on a client that is running:
 * waits(c), it has a waiter; and delays(c), it holds a lease or waits for a reply.
 *
 * Spin looks for an endless run in which someone always waits and nobody delays. A run
 * in which someone delays for ever is unfair: holders release, and requests time out.
 */
#if checked(SERVED)
#define starved (anyClient(waits) && !anyClient(delays))
never {
	do
	:: true
	:: starved -> break
	od;
accept:
	do
	:: starved
	od
}
#endif
