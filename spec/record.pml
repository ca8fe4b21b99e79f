/*
 * A mutex on a store that has only versioned records, and no clock. Each client has one
 * session record, and the key has one record that holds its queue. Names in brackets are
 * the Go functions in internal/record that a part stands for. The engine is cut down to
 * one acquire for each client. Each #ifdef BUG_... takes one mechanism out.
 *
 * Versions never repeat, so a copy of a version is modelled as one bit, "current".
 * Every write clears that bit in all copies of the record.
 */
#include "common.pml"

/* A queue is the sequence number of each client's claim, or 0. The lowest is the head. */
typedef Queue { byte seq[CLIENTS] };
#define copy(to, source) for (n : 0 .. CLIENTS - 1) { to.seq[n] = source.seq[n] }
#define ahead(q, d, c) (q.seq[d] > 0 && q.seq[d] < q.seq[c])
#define atHead(q, c) (q.seq[c] > 0 && !ahead(q, 0, c) && !ahead(q, 1, c) && !ahead(q, CLIENTS - 1, c))
#define absent(q) (q.seq[0] + q.seq[1] + q.seq[CLIENTS - 1] == 0) /* an empty queue has no record */

/* The store. */
Queue key;
byte lastSeq;
bool exists[CLIENTS] = true; /* the session's record */
byte fresh[CLIENTS] = TTL;   /* runs out a TTL after that record was written; no client can read it */

/* What one client knows of another's session [peer]. */
typedef Peer {
	bit seen;         /* it has read some version */
	bit current;      /* that version is still the latest */
	unsigned due : 3; /* runs out a TTL after that version was written, or later */
	bit confirmed;    /* it has read the record again since due ran out */
	bit gone
};

/* The states of a client's claim. */
#define Idle 0
#define Enqueuing 1
#define Waiting 2
#define Held 3
#define Lost 4
#define Leaving 5
#define Removed 6

typedef Client {
	unsigned state : 3;
	unsigned until : 3; /* the engine's deadline */
	unsigned lead : 2;  /* its holder was told, and has this long to stop */
	unsigned alive : 3 = TTL; /* runs out a TTL after the last renewal's reply [checkAlive] */
	bit ended;
	bit crashed;
	bit ownCurrent = 1; /* it knows the latest version of its session's record */
	bit viewCurrent;    /* view is the latest version of the key's record */
	bit stale;          /* it must read the key before it writes again */
	bit renewing;       /* these three say which of its requests wait for an answer */
	bit editing;
	bit burying;
	Queue view;
	Peer peer[CLIENTS]
};
Client client[CLIENTS];
#define peerOf(c, d) client[c].peer[d]

mtype:Kind = { Renew, Revoke, GetPeer, DeletePeer, GetKey, PutKey };
mtype:Reply = { Done, Stale, Missing };
typedef Request {
	mtype:Stage stage;
	mtype:Kind kind;
	mtype:Reply reply;
	unsigned from : 2;
	unsigned about : 2; /* whose session record it names */
	bit current;        /* for the version that it expects, and then for the one in its reply */
	bit creates;        /* PutKey: it expects no record */
	bit news;           /* GetPeer: the version is not the one last seen. Renew: the key has its claim */
	unsigned timer : 3; /* Renew: the deadline that it gives. GetPeer: fresh, for the version read */
	Queue queue
};
Request net[FAULTS + 1];
#define onKey(r) (r.kind == GetKey || r.kind == PutKey)
#define New 255 /* in a PutKey, the number of the claim that it adds */

byte lastToken; /* for the check of token order only */

/* Scratch variables. None keeps its value from one step to the next. */
hidden byte i, n, slot, who;

/* ---- The store ---- */

inline sessionWritten(d) {
	client[d].ownCurrent = false;
	for (n : 0 .. CLIENTS - 1) { peerOf(n, d).current = false };
	for (n : 0 .. FAULTS) { net[n].current = net[n].current && (onKey(net[n]) || net[n].about != d) };
	fresh[d] = (exists[d] -> TTL : 0)
}

inline keyWritten() {
	for (n : 0 .. CLIENTS - 1) { client[n].viewCurrent = false };
	for (n : 0 .. FAULTS) { net[n].current = net[n].current && !onKey(net[n]) };
	skip
}

/* The conditions of the three compare-and-swaps. */
#ifdef BUG_RENEW_WITHOUT_CAS
#define mayRenew(r) true
#else
#define mayRenew(r) r.current
#endif
#ifdef BUG_DELETE_WITHOUT_CAS
#define mayDelete(r) true
#else
#define mayDelete(r) r.current
#endif
#ifdef BUG_KEY_WITHOUT_CAS
#define mayPut(r) true
#else
#define mayPut(r) (r.creates -> absent(key) : r.current)
#endif

/* Carries out request r in one atomic step [Store]. */
inline serve(r) {
	r.reply = Done;
	if
	:: r.kind == Renew -> /* If the write is refused, it reads the record [rewriteOwn]. */
		if
		:: mayRenew(r) -> exists[r.about] = true; sessionWritten(r.about)
		:: else -> r.reply = (exists[r.about] -> Stale : Missing)
		fi;
		r.current = exists[r.about];
		r.news = key.seq[r.from] > 0
	:: r.kind == Revoke || r.kind == DeletePeer && mayDelete(r) ->
		exists[r.about] = false; sessionWritten(r.about);
		r.reply = Missing
	:: r.kind == GetPeer ->
		r.reply = (exists[r.about] -> Done : Missing);
		r.news = !peerOf(r.from, r.about).current;
		r.current = exists[r.about];
		r.timer = fresh[r.about]
	:: r.kind == GetKey -> copy(r.queue, key); r.current = true
	:: r.kind == PutKey && mayPut(r) ->
		if
		:: r.queue.seq[r.from] == New -> /* The number comes from the write's version [firstSeq]. */
#ifdef BUG_SEQ_RESTARTS
			lastSeq = (absent(key) -> 0 : lastSeq);
#endif
			lastSeq++;
			r.queue.seq[r.from] = lastSeq
		:: else
		fi;
		copy(key, r.queue); keyWritten();
		r.current = true
	:: else -> r.reply = Stale
	fi;
	r.stage = Answered
}

/* ---- A client ---- */

#define pending(c) (client[c].state == Enqueuing || client[c].state == Waiting)

/* [Engine.expire] The alarm is never late here. A waiter that loses its claim does not try again. */
inline expire(c) {
	if
	:: client[c].until == 0 && pending(c) -> client[c].state = Leaving
	:: client[c].until == 0 && client[c].state == Held -> client[c].state = Lost; client[c].lead = LEAD
	:: client[c].state == Lost && client[c].lead == 0 -> client[c].state = Leaving
	:: else
	fi
}

inline forget(c, d) {
	peerOf(c, d).seen = false; peerOf(c, d).current = false; peerOf(c, d).due = 0; peerOf(c, d).confirmed = false
}

/* A waiter times the sessions ahead of it. With -DSWEEP, any client may time any session [sweep]. */
#ifdef SWEEP
#define cares(c, d) (d != c)
#else
#define cares(c, d) (client[c].state == Waiting && ahead(client[c].view, d, c))
#endif

/* [forgetPeers] */
inline forgetPeers(c) {
	for (n : 0 .. CLIENTS - 1) {
		if
		:: !cares(c, n) && !client[c].burying -> forget(c, n)
		:: else
		fi
	};
	skip
}

inline clear(r) {
	r.stage = 0; r.kind = 0; r.reply = 0; r.from = 0; r.about = 0;
	r.current = 0; r.creates = 0; r.news = 0; r.timer = 0;
	for (n : 0 .. CLIENTS - 1) { r.queue.seq[n] = 0 };
	skip
}

inline setCalling(r, value) {
	if
	:: r.kind == Renew || r.kind == Revoke -> client[r.from].renewing = value
	:: onKey(r) -> client[r.from].editing = value
	:: else -> client[r.from].burying = value
	fi
}

inline send(r, c, what, whose) {
	r.stage = Sent; r.kind = what; r.from = c; r.about = whose;
	setCalling(r, true);
	if
	:: what == Renew -> r.current = client[c].ownCurrent; r.timer = TTL - LEAD
	:: what == DeletePeer -> r.current = peerOf(c, whose).current
	:: what == PutKey -> /* [tryEdits] Every write drops the claims that are known to be dead. */
		r.current = client[c].viewCurrent;
		r.creates = absent(client[c].view);
		for (n : 0 .. CLIENTS - 1) { r.queue.seq[n] = (peerOf(c, n).gone -> 0 : client[c].view.seq[n]) };
		if
		:: client[c].state == Enqueuing -> r.queue.seq[c] = New
		:: client[c].state == Leaving -> r.queue.seq[c] = 0
		:: else
		fi
	:: else
	fi
}

/*
 * [sight] A new version starts the timer again. [clock.writtenBy] starts it at some moment
 * between the write and now. The model tries the earliest, or with -DLATEST_START the latest.
 */
#ifdef LATEST_START
#define dueAfter(r) TTL
#else
#define dueAfter(r) r.timer
#endif
#ifdef BUG_TIMER_NOT_RESTARTED
#define startsTimer(r, p) (!p.seen)
#else
#define startsTimer(r, p) r.news
#endif

/* Client c reads the reply to r. */
inline receive(r, c) {
	setCalling(r, false);
	if
	:: r.kind == Revoke || r.kind == Renew && r.reply == Missing -> /* [Engine.dropSession] */
		client[c].until = 0; client[c].alive = 0; expire(c);
		client[c].ended = true; client[c].state = Removed
	:: r.kind == Renew && r.reply != Missing ->
		client[c].ownCurrent = r.current;
		if
		:: r.reply == Done ->
			client[c].until = r.timer; client[c].alive = TTL; expire(c);
			client[c].state = (r.news && client[c].state == Removed -> Leaving : client[c].state) /* [removeStray] */
		:: else
		fi
	:: (r.kind == GetPeer || r.kind == DeletePeer) && r.reply == Missing ->
		forget(c, r.about); peerOf(c, r.about).gone = true
	:: r.kind == GetPeer && r.reply == Done ->
		peerOf(c, r.about).due = (startsTimer(r, peerOf(c, r.about)) -> dueAfter(r) : peerOf(c, r.about).due);
		peerOf(c, r.about).seen = true; peerOf(c, r.about).current = r.current;
		peerOf(c, r.about).confirmed = (peerOf(c, r.about).due == 0)
	:: r.kind == DeletePeer && r.reply == Stale -> peerOf(c, r.about).confirmed = false
	:: r.kind == PutKey && r.reply == Stale -> client[c].stale = true
	:: onKey(r) && r.reply == Done ->
		copy(client[c].view, r.queue);
		client[c].viewCurrent = r.current; client[c].stale = false;
		if
		:: client[c].state == Enqueuing && r.queue.seq[c] > 0 -> client[c].state = Waiting
		:: (client[c].state == Waiting || client[c].state == Leaving) && r.queue.seq[c] == 0 ->
			client[c].state = Removed;
			client[c].viewCurrent = false; /* [dropIfUnused] */
			for (n : 0 .. CLIENTS - 1) { client[c].view.seq[n] = 0 }
		:: else
		fi
	fi;
	forgetPeers(c);
	clear(r)
}

/* Client c makes a request, which is either answered at once or slow. */
inline request(c, what, whose) {
	if
	:: d_step { send(net[0], c, what, whose); serve(net[0]); receive(net[0], c) }
	:: d_step {
		faults < FAULTS -> faults++;
		slot = 1;
		do
		:: net[slot].stage -> slot++
		:: else -> break
		od;
		send(net[slot], c, what, whose)
	}
	fi
}

/* What a running client does without delay. No tick passes while one of these holds. */
#define runs(c) (!client[c].crashed && !client[c].ended)
#define mustRenew(c) (!client[c].renewing && client[c].alive > 0 && client[c].until < TTL - LEAD)
#define mustRevoke(c) (!client[c].renewing && client[c].alive == 0)
#define mustAdmit(c) (client[c].state == Waiting && atHead(client[c].view, c))
#define dead(c, d) (peerOf(c, d).gone && client[c].view.seq[d] > 0)
#ifdef BUG_KEEP_DEAD_CLAIMS
#define mustPurge(c) false
#else
#define mustPurge(c) (client[c].state == Waiting && (dead(c, 0) || dead(c, 1) || dead(c, CLIENTS - 1)))
#endif
#define mustPut(c) (!client[c].editing && !client[c].stale && (mustPurge(c) || \
	client[c].state == Enqueuing || client[c].state == Leaving && client[c].view.seq[c] > 0))
#define mustGet(c) (!client[c].editing && (client[c].stale || \
	client[c].state == Waiting && !client[c].viewCurrent || client[c].state == Leaving && client[c].view.seq[c] == 0))

/*
 * [bury] When a session's timer runs out, the client reads its record, and deletes it if the
 * timer has not started again. A watch may show a new version sooner, except with -DNO_PEER_WATCH.
 */
#define observes(c, d) (cares(c, d) && !client[c].burying && !peerOf(c, d).gone)
#define overdue(c, d) (observes(c, d) && client[c].state == Waiting && ahead(client[c].view, d, c) && peerOf(c, d).due == 0)
#define mustBury(c) (overdue(c, 0) || overdue(c, 1) || overdue(c, CLIENTS - 1))
#ifdef NO_PEER_WATCH
#define mayGetPeer(c, d) (observes(c, d) && !peerOf(c, d).confirmed && peerOf(c, d).due == 0)
#else
#define mayGetPeer(c, d) (observes(c, d) && !peerOf(c, d).confirmed && (peerOf(c, d).due == 0 || !peerOf(c, d).current))
#endif
#define mayDeletePeer(c, d) (observes(c, d) && peerOf(c, d).confirmed)

#define clientIsDue(c) (runs(c) && (mustRenew(c) || mustRevoke(c) || mustAdmit(c) || mustPut(c) || mustGet(c) || mustBury(c)))

#define me client[_pid]
#define pickPeer(P) if :: P(_pid, 0) -> d = 0 :: P(_pid, 1) -> d = 1 :: CLIENTS == 3 && P(_pid, CLIENTS - 1) -> d = 2 fi

active [CLIENTS] proctype Session() provided (runs(_pid)) {
	mtype:Kind kind;
	byte d;
	do
	:: atomic {
		if
		/* The clients are all alike, so it is enough that they start in one order. */
		:: me.state == Idle && me.until > 0 && (_pid == 0 || client[_pid - 1].state != Idle) -> me.state = Enqueuing

		/* The waiter gives up, or the holder releases. */
		:: d_step { me.state >= Enqueuing && me.state <= Lost -> me.state = Leaving; me.lead = 0; forgetPeers(_pid) }

		/* [Wait] It takes the lock by its own view. Promises 1, 2 and 4 are checked here. */
		:: d_step {
			mustAdmit(_pid) ->
			for (n : 0 .. CLIENTS - 1) {
				check(EXCLUSION, exclusion, client[n].state != Held);
				check(TOLD_FIRST, toldFirst, client[n].state != Held && client[n].lead == 0)
			};
			check(TOKEN_ORDER, tokenOrder, me.view.seq[_pid] > lastToken);
			lastToken = me.view.seq[_pid];
			me.state = Held
		}

		/* It sends a request. */
		:: if
			:: mustRenew(_pid) -> kind = Renew; d = _pid
			:: mustRevoke(_pid) -> kind = Revoke; d = _pid
			:: mustPut(_pid) -> kind = PutKey
			:: mustGet(_pid) -> kind = GetKey
			:: pickPeer(mayGetPeer); kind = GetPeer
			:: pickPeer(mayDeletePeer); kind = DeletePeer
			fi;
			request(_pid, kind, d)
		fi;
		kind = 0; d = 0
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
		fi
	}
	:: d_step { req.stage == Answered && runs(req.from) -> who = req.from; receive(req, who) }

	/* The client times out. A reply that is on its way is lost. */
	:: d_step {
		req.stage == Sent || req.stage == Answered ->
		setCalling(req, false);
		client[req.from].stale = client[req.from].stale || req.kind == PutKey;
		if
		:: req.stage == Sent && req.kind != GetKey && req.kind != GetPeer -> req.stage = Abandoned; req.timer = 0
		:: else -> clear(req)
		fi
	}
	od
}

/* A client is cut off for good. Its alarm still fires. */
active [CLIENTS] proctype Crash() {
	byte c = _pid - CLIENTS - FAULTS;
	d_step { runs(c) && faults < FAULTS -> faults++; client[c].crashed = true }
}

inline tick() {
	d_step {
		!anyClient(clientIsDue) ->
		for (i : 0 .. CLIENTS - 1) {
			countDown(client[i].until); countDown(client[i].lead); countDown(client[i].alive); countDown(fresh[i]);
			expire(i);
			for (n : 0 .. CLIENTS - 1) { countDown(peerOf(i, n).due) };
			forgetPeers(i)
		};
		for (n : 1 .. FAULTS) { countDown(net[n].timer) };
		skip
	}
}

/* As in lease.pml, the renewals that a tick makes due are sent in the same step. */
active proctype Clock() {
	byte next;
	do
	:: atomic {
		tick();
		for (next : 0 .. CLIENTS - 1) {
			if
			:: runs(next) && mustRenew(next) && client[next].until > 0 -> request(next, Renew, next)
			:: else
			fi
		};
		next = 0
	}
	od
}

#define waits(c) (runs(c) && pending(c))
#define delays(c) (runs(c) && (client[c].state == Held || client[c].renewing || client[c].editing || client[c].burying))
#include "served.pml"
