/*
 * The engine's leases on one key, in a store that expires claims by its own clock.
 * Names in brackets are the Go functions in internal/engine that a part stands for.
 * Each #ifdef BUG_... takes one mechanism out. README.md lists them.
 */
#include "common.pml"

/* What each client asks for. */
#if defined(RWMUTEX) /* Client 1 writes, and the others read. */
#define weight(c) 1
#define limit(c) (c == 1 -> 1 : 99)
#elif defined(SEMAPHORE) /* Clients 0, 1 and 2 take 1 of 2, 2 of 3, and 1 of 3. */
#define weight(c) (c == 1 -> 2 : 1)
#define limit(c) (c == 0 -> 2 : 3)
#else /* a mutex */
#define weight(c) 1
#define limit(c) 1
#endif
#ifndef CALLERS
#define CALLERS 2 /* of client 0; two allow a hand-off */
#endif
#define callers(c) (c == 0 -> CALLERS : 1) /* Each acquires once. */
#define min(a, b) (a < b -> a : b)
#define conflict(c, d) (weight(c) + weight(d) > min(limit(c), limit(d)))

/* A claim's ID is used again only when nothing refers to it any more. */
#define IDS 4
#define QUEUE 7
#define anyID(P, c) (P(c, 0) || P(c, 1) || P(c, 2) || P(c, 3))
#define pickID(P) if :: P(_pid, 0) -> id = 0 :: P(_pid, 1) -> id = 1 :: P(_pid, 2) -> id = 2 :: P(_pid, 3) -> id = 3 fi
#define has(set, id) ((set >> id) & 1)

/* The states of state.go. Leaving also stands for releasing. */
#define Removed 0
#define Enqueuing 1
#define Waiting 2
#define Held 3
#define Lost 4
#define Leaving 5
#define Watched 6

typedef Claim {
	unsigned state : 3;
	bit calling;        /* a request for it is waiting for an answer */
	bit doubtful;       /* an Enqueue timed out, and may still land */
	unsigned lead : 2;  /* its holder was told, and has this long to stop */
	bit excused;        /* its holder was paused, so only its token protects */
	byte token          /* of its lease, while it is held */
};

typedef Client {
	unsigned arrived : 2; /* callers that have called Acquire */
	unsigned waiters : 2; /* those that still wait */
	unsigned until : 3;   /* the deadline of its claims */
	bit renewing;
	bit paused;
	Claim claim[IDS]
};
Client client[CLIENTS];
#define claimOf(c, id) client[c].claim[id]

mtype:Kind = { Renew, Enqueue, Wait, Remove };
mtype:Reply = { Done, Granted, Gone, Expired };
typedef Request {
	mtype:Stage stage;
	mtype:Kind kind;
	mtype:Reply reply;
	unsigned from : 2;
	unsigned id : 3;
	unsigned until : 3; /* Renew: the deadline that it gives if it succeeds */
	byte seq;           /* Granted: the claim's sequence number */
	byte ids;           /* Renew: the set of claims asked about, and then those found */
	byte expected       /* Renew: the set of claims that it must find */
};
Request net[FAULTS + 1];

/* The store. With -DPER_CLAIM it has no sessions, and each claim has a TTL, as in Redis. */
typedef Entry {
	unsigned owner : 2;
	unsigned id : 3;
	unsigned ttl : 3;
	byte seq
};
Entry queue[QUEUE];
byte length, lastSeq;
byte stored[CLIENTS], granted[CLIENTS]; /* sets of IDs, worked out from the queue */
byte sessionTTL[CLIENTS] = TTL;
bool expired[CLIENTS];

byte lastToken[CLIENTS]; /* for the check of token order only */

/* Scratch variables. None keeps its value from one step to the next. */
hidden byte i, j, n, slot, who, sum, least, before, sumTold, leastTold;

/* ---- The store ---- */

/* The queue rule [backend.Granted]. A claim that was granted must stay granted. */
inline grant() {
	for (n : 0 .. CLIENTS - 1) { stored[n] = 0 };
	sum = 0; least = 99;
	for (n : 0 .. length - 1) {
		j = queue[n].owner;
		before = has(granted[j], queue[n].id);
		stored[j] = stored[j] | (1 << queue[n].id);
		if
		:: expired[j] -> granted[j] = 0
		:: else ->
			sum = sum + weight(j);
#ifdef BUG_OWN_LIMIT
			least = limit(j);
#else
			least = min(least, limit(j));
#endif
			check(GRANTS_STAND, grantsStand, !before || sum <= least);
			granted[j] = granted[j] | ((sum <= least) << queue[n].id)
		fi
	};
	for (n : 0 .. CLIENTS - 1) { granted[n] = granted[n] & stored[n] };
#ifdef BUG_SEQ_RESTARTS
	lastSeq = (length == 0 -> 0 : lastSeq);
#endif
	skip
}

/* Takes out each entry queue[n] for which the condition holds. */
inline drop(condition) {
	j = 0;
	for (n : 0 .. length - 1) {
		if
		:: condition
		:: else ->
			queue[j].owner = queue[n].owner; queue[j].id = queue[n].id;
			queue[j].ttl = queue[n].ttl; queue[j].seq = queue[n].seq;
			j++
		fi
	};
	for (n : j .. length - 1) { queue[n].owner = 0; queue[n].id = 0; queue[n].ttl = 0; queue[n].seq = 0 };
	length = j
}

#define named(r) (queue[n].owner == r.from && queue[n].id == r.id)

/* Carries out request r in one atomic step [backend.Session]. */
inline serve(r) {
#ifdef BUG_RENEWAL_REVIVES
	expired[r.from] = expired[r.from] && r.kind != Renew;
#endif
	r.reply = Done;
	if
	:: expired[r.from] -> r.reply = Expired; r.ids = 0
	:: else ->
		if
		:: r.kind == Renew ->
#ifdef PER_CLAIM
			r.ids = r.ids & stored[r.from];
			for (n : 0 .. length - 1) {
				queue[n].ttl = (queue[n].owner == r.from && has(r.ids, queue[n].id) -> TTL : queue[n].ttl)
			}
#else
			r.ids = stored[r.from];
			sessionTTL[r.from] = TTL
#endif
		:: r.kind == Enqueue && !has(stored[r.from], r.id) ->
			assert(length < QUEUE);
			lastSeq++;
			queue[length].owner = r.from; queue[length].id = r.id; queue[length].seq = lastSeq;
#ifdef PER_CLAIM
			queue[length].ttl = TTL;
#endif
			length++
		:: r.kind == Remove -> drop(named(r))
		:: else
		fi;
		grant();
		if
		:: (r.kind == Enqueue || r.kind == Wait) && has(granted[r.from], r.id) ->
			r.reply = Granted;
			for (n : 0 .. length - 1) { r.seq = (named(r) -> queue[n].seq : r.seq) }
		:: r.kind == Wait && !has(stored[r.from], r.id) -> r.reply = Gone
		:: else
		fi
	fi;
	r.stage = Answered
}

/* ---- The promises ---- */

/* A caller of client c gets a lease on a claim. Promises 1, 2 and 4 are checked here. */
inline admit(c, claimID) {
	client[c].waiters--;
	claimOf(c, claimID).state = Held; claimOf(c, claimID).excused = false;
	sum = 0; least = 99; sumTold = 0; leastTold = 99;
	for (n : 0 .. CLIENTS - 1) {
		for (j : 0 .. IDS - 1) {
			if
			:: !claimOf(n, j).excused && claimOf(n, j).state == Held ->
				sum = sum + weight(n); least = min(least, limit(n))
			:: !claimOf(n, j).excused && claimOf(n, j).lead > 0 ->
				sumTold = sumTold + weight(n); leastTold = min(leastTold, limit(n))
			:: else
			fi
		};
		check(TOKEN_ORDER, tokenOrder, !conflict(c, n) || claimOf(c, claimID).token > lastToken[n])
	};
	check(EXCLUSION, exclusion, sum <= least);
	check(TOLD_FIRST, toldFirst, sum + sumTold <= min(least, leastTold));
	lastToken[c] = (claimOf(c, claimID).token > lastToken[c] -> claimOf(c, claimID).token : lastToken[c])
}

/*
 * Only the order of tokens matters. Subtracting the sequence numbers that are no longer
 * in use from all the others merges states that differ only in their past.
 */
#define lower(number) least = (number > 0 && number <= least -> number - 1 : least)
#define shift(number, by) number = (number > by -> number - by : 0)
inline rebase() {
	least = lastSeq;
	lower(queue[0].seq);
	for (n : 1 .. FAULTS) { lower(net[n].seq) };
	for (n : 0 .. CLIENTS * IDS - 1) { lower(claimOf(n / IDS, n % IDS).token / 4) };
	if
	:: least > 0 ->
		shift(lastSeq, least);
		for (n : 0 .. length - 1) { shift(queue[n].seq, least) };
		for (n : 1 .. FAULTS) { shift(net[n].seq, least) };
		for (n : 0 .. CLIENTS * IDS - 1) { shift(claimOf(n / IDS, n % IDS).token, least * 4) };
		for (n : 0 .. CLIENTS - 1) { lastToken[n] = (lastToken[n] / 4 > least -> lastToken[n] - least * 4 : 0) }
	:: else
	fi;
	skip
}

/* ---- The engine ---- */

#define pending(c, id) (claimOf(c, id).state == Enqueuing || claimOf(c, id).state == Waiting)
#define held(c, id) (claimOf(c, id).state == Held)
#define wanted(c, id) (pending(c, id) || held(c, id))

/* [claim.lose] A holder is told. A waiter will make a new claim. */
inline lose(c, claimID) {
	if
	:: pending(c, claimID) -> claimOf(c, claimID).state = Leaving
	:: held(c, claimID) -> claimOf(c, claimID).state = Lost; claimOf(c, claimID).lead = LEAD; claimOf(c, claimID).token = 0
	:: else
	fi
}

/* [Engine.expire] */
inline expire(c) {
	for (i : 0 .. IDS - 1) {
		if
		:: client[c].until == 0 -> lose(c, i)
		:: else
		fi
	};
	skip
}

/* Gives up the pending claim if no waiter is left for it. */
inline withdraw(c) {
	for (i : 0 .. IDS - 1) {
		claimOf(c, i).state = (client[c].waiters == 0 && pending(c, i) -> Leaving : claimOf(c, i).state)
	};
	skip
}

inline clear(r) {
	r.stage = 0; r.kind = 0; r.reply = 0; r.from = 0; r.id = 0; r.until = 0; r.seq = 0; r.ids = 0; r.expected = 0
}

/*
 * [Engine.dropSession, openSession] The old session's requests can have no more
 * effect, so they are deleted. The new session is usable after its first renewal.
 */
inline dropSession(c) {
	client[c].until = 0; client[c].renewing = false;
	for (i : 0 .. IDS - 1) {
		lose(c, i);
		claimOf(c, i).state = Removed; claimOf(c, i).calling = false; claimOf(c, i).doubtful = false
	};
	for (i : 0 .. FAULTS) {
		if
		:: net[i].from == c -> clear(net[i])
		:: else
		fi
	};
	expired[c] = false; sessionTTL[c] = TTL
}

inline send(r, c, what, claimID) {
	r.stage = Sent; r.from = c; r.kind = what; r.id = claimID;
	if
	:: what == Renew ->
		client[c].renewing = true;
		r.until = TTL - LEAD; /* The deadline counts from now. */
		for (i : 0 .. IDS - 1) {
#ifdef PER_CLAIM
			r.ids = r.ids | ((claimOf(c, i).state != Removed) << i);
#endif
			r.expected = r.expected | ((claimOf(c, i).state == Waiting || held(c, i)) << i)
		}
	:: else -> claimOf(c, claimID).calling = true
	fi;
	skip
}

/* [Engine.renewClaims, reconcile] */
inline renewed(r, c) {
#ifndef BUG_LATE_REPLY_EXTENDS
	expire(c);
#endif
#ifdef BUG_DEADLINE_FROM_REPLY
	client[c].until = TTL - LEAD;
#else
	client[c].until = r.until;
#endif
	for (i : 0 .. IDS - 1) {
		if
#ifndef BUG_KEEP_LATE_CLAIMS
		:: has(r.ids, i) && (claimOf(c, i).state == Removed || claimOf(c, i).state == Watched) ->
			claimOf(c, i).state = Leaving /* [removeStray] */
#endif
		:: has(r.expected, i) && !has(r.ids, i) -> lose(c, i)
		:: else
		fi
	};
	expire(c)
}

#ifdef BUG_GRANT_UNCHECKED
#define grantInTime(c) true
#else
#define grantInTime(c) (client[c].until > 0)
#endif

/* Client c reads the reply to r [claim.answered, queue.granted, claim.remove]. */
inline receive(r, c) {
	if
	:: r.kind == Renew -> client[c].renewing = false
	:: else -> claimOf(c, r.id).calling = false
	fi;
	if
	:: r.kind == Remove -> claimOf(c, r.id).state = (claimOf(c, r.id).doubtful -> Watched : Removed)
	:: r.kind == Renew && r.reply == Done -> renewed(r, c)
	:: r.reply == Expired && (r.kind == Renew || pending(c, r.id)) -> dropSession(c)
	:: r.kind != Renew && r.reply != Expired && pending(c, r.id) ->
		if
		:: r.reply == Done -> claimOf(c, r.id).state = Waiting
		:: r.reply == Granted && grantInTime(c) ->
			claimOf(c, r.id).token = r.seq * 4; /* [Token] Hand-offs use the numbers in between. */
			admit(c, r.id)
		:: else -> claimOf(c, r.id).state = Leaving
		fi
	:: else
	fi;
	clear(r)
}

/* Client c makes a request, which is either answered at once or slow. */
inline request(c, what, claimID) {
	if
	:: d_step { send(net[0], c, what, claimID); serve(net[0]); receive(net[0], c); rebase() }
	:: d_step {
		faults < FAULTS -> faults++;
		slot = 1;
		do
		:: net[slot].stage -> slot++
		:: else -> break
		od;
		send(net[slot], c, what, claimID)
	}
	fi
}

/* [queue.claimFor] Sets id to a new claim. */
inline newClaim(c) {
	before = stored[c];
	for (i : 0 .. FAULTS) {
		before = before | (net[i].stage && net[i].from == c -> net[i].ids | net[i].expected | ((net[i].kind != Renew) << net[i].id) : 0)
	};
	do
	:: has(before, id) || claimOf(c, id).state != Removed || claimOf(c, id).lead > 0 -> id++; assert(id < IDS)
	:: else -> break
	od;
	claimOf(c, id).state = Enqueuing
}

/* What a running client does without delay. No tick passes while one of these holds. */
#define idleIn(c, id, s) (claimOf(c, id).state == s && !claimOf(c, id).calling)
#define mustEnqueue(c, id) idleIn(c, id, Enqueuing)
#define mustWake(c, id) (idleIn(c, id, Waiting) && (has(granted[c], id) || !has(stored[c], id) || expired[c]))
#define mustRemove(c, id) idleIn(c, id, Leaving)
#ifdef BUG_NO_LEAD_AFTER_LOSS
#define mustLeave(c, id) (claimOf(c, id).state == Lost)
#else
#define mustLeave(c, id) (claimOf(c, id).state == Lost && claimOf(c, id).lead == 0)
#endif
#define mustRenew(c) (!client[c].renewing && client[c].until < TTL - LEAD)
#define mustClaim(c) (client[c].waiters > 0 && client[c].until > 0 && !anyID(pending, c))
#define mustAlarm(c) (client[c].until == 0 && anyID(wanted, c))
#define claimIsDue(c, id) (claimOf(c, id).state && (mustEnqueue(c, id) || mustWake(c, id) || mustRemove(c, id) || mustLeave(c, id)))
#define clientIsDue(c) (!client[c].paused && (mustRenew(c) || mustClaim(c) || mustAlarm(c) || anyID(claimIsDue, c)))

#define mayRelease(c, id) (held(c, id) || claimOf(c, id).state == Lost)
#define watched(c, id) (claimOf(c, id).state == Watched)
#ifdef BUG_HANDOFF_UNCHECKED
#define mayHandOff(c, id) (held(c, id) && client[c].waiters > 0 && limit(c) == 1)
#else
#define mayHandOff(c, id) (held(c, id) && client[c].waiters > 0 && limit(c) == 1 && client[c].until > 0)
#endif

#define me client[_pid]
#define mine claimOf(_pid, id)

/* Each pass through the loop is one atomic step, as under the engine's mutex. */
active [CLIENTS] proctype Engine() provided (!me.paused) {
	mtype:Kind kind;
	byte id;
	do
	:: atomic {
		if
		/* A caller arrives, or stops waiting. */
		:: me.arrived < callers(_pid) -> me.arrived++; me.waiters++
		:: d_step { me.waiters > 0 -> me.waiters--; withdraw(_pid) }

		/* [Lease.release] Whether it is still within WithHandoff is a free choice. */
		:: pickID(mayRelease);
			mine.state = Leaving; mine.lead = 0; mine.excused = false; mine.token = 0
		:: pickID(mayHandOff);
			d_step {
#ifndef BUG_HANDOFF_SAME_TOKEN
				mine.token++;
#endif
				admit(_pid, id);
				withdraw(_pid)
			}

		/* The timers: the alarm, [claim.leaveIfLost], and the end of a watch. */
		:: d_step { mustAlarm(_pid) -> expire(_pid) }
		:: pickID(mustLeave); mine.state = Leaving
		:: pickID(watched); mine.state = Removed; mine.doubtful = false

		/* It sends a request. */
		:: if
			:: mustRenew(_pid) -> kind = Renew
			:: d_step { mustClaim(_pid) -> newClaim(_pid); kind = Enqueue }
			:: pickID(mustEnqueue); kind = Enqueue
			:: pickID(mustWake); kind = Wait
			:: pickID(mustRemove); kind = Remove
			fi;
			request(_pid, kind, id)
		fi;
		kind = 0; id = 0
	}
	od
}

/* ---- Faults and time ---- */

#define req net[_pid - CLIENTS + 1]

/* One process for each slot that a slow request can be in. */
active [FAULTS] proctype Network() {
	do
	:: d_step {
		req.stage == Sent || req.stage == Abandoned ->
		who = (req.stage == Abandoned);
		serve(req);
		if
		:: who -> clear(req)
		:: else
		fi;
		rebase()
	}
	:: d_step { req.stage == Answered && !client[req.from].paused -> who = req.from; receive(req, who); rebase() }

	/* The client times out. A reply that is on its way is lost. */
	:: d_step {
		(req.stage == Sent || req.stage == Answered) && !client[req.from].paused ->
		if
		:: req.kind == Renew -> client[req.from].renewing = false
		:: else ->
			claimOf(req.from, req.id).calling = false;
			claimOf(req.from, req.id).doubtful = claimOf(req.from, req.id).doubtful || req.kind == Enqueue
		fi;
		if
		:: req.stage == Sent && req.kind != Wait -> req.stage = Abandoned; req.until = 0; req.expected = 0
		:: else -> clear(req)
		fi
	}
	od
}

#if defined(PER_CLAIM) || defined(BUG_NO_EXPIRY)
#define mustExpire(c) false
#else
#define mustExpire(c) (sessionTTL[c] == 0 && !expired[c])
#endif

/* The store ends a session and drops its claims, in one step with the look at its TTL. */
active [CLIENTS] proctype Expiry() {
	byte c = _pid - CLIENTS - FAULTS;
	do
#ifdef BUG_EXPIRY_NOT_ATOMIC
	:: mustExpire(c); d_step {
#else
	:: d_step { mustExpire(c) ->
#endif
		expired[c] = true;
#ifndef BUG_RENEWAL_REVIVES
		drop(queue[n].owner == c);
#endif
		grant()
	}
	od
}

/* A client's process is paused, timers included. If it never resumes, it has crashed. */
active [CLIENTS] proctype Pause() {
	byte c = _pid - 2 * CLIENTS - FAULTS;
	do
	:: d_step {
		!client[c].paused && faults < FAULTS -> faults++;
		for (i : 0 .. IDS - 1) { claimOf(c, i).excused = claimOf(c, i).excused || held(c, i) };
		client[c].paused = true
	}
	:: d_step { client[c].paused -> client[c].paused = false }
	od
}

inline tick() {
	d_step {
		!anyClient(clientIsDue) && !anyClient(mustExpire) ->
		for (n : 0 .. CLIENTS - 1) {
			countDown(client[n].until);
			for (i : 0 .. IDS - 1) {
				countDown(claimOf(n, i).lead);
				claimOf(n, i).excused = claimOf(n, i).excused && (held(n, i) || claimOf(n, i).lead > 0)
			}
		};
		for (n : 1 .. FAULTS) { countDown(net[n].until) };
#ifdef PER_CLAIM
		for (n : 0 .. length - 1) { countDown(queue[n].ttl) };
		drop(queue[n].ttl == 0);
		grant()
#else
		for (n : 0 .. CLIENTS - 1) { countDown(sessionTTL[n]) };
		skip
#endif
	}
}

/*
 * A tick is a renewal period. The renewals that it makes due are sent in the same step,
 * since the order in which healthy clients renew makes no difference.
 */
active proctype Clock() {
	byte next;
	do
	:: atomic {
		tick();
		for (next : 0 .. CLIENTS - 1) {
			if
			:: !client[next].paused && mustRenew(next) && client[next].until > 0 -> request(next, Renew, 0)
			:: else
			fi
		};
		next = 0
	}
	od
}

#define occupies(c, id) (held(c, id) || claimOf(c, id).calling)
#define waits(c) (!client[c].paused && client[c].waiters > 0)
#define delays(c) (!client[c].paused && (client[c].renewing || anyID(occupies, c)))
#include "served.pml"
