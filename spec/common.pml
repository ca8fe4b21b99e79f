/* The sizes and the properties that both models share. */

#ifndef CLIENTS
#define CLIENTS 2 /* 2 or 3 */
#endif
#ifndef FAULTS
#define FAULTS 2 /* the most slow requests, pauses and crashes in one run */
#endif

/* Time passes in ticks. A timer holds the ticks that are left, and stops at 0. */
#ifndef TTL
#define TTL 4 /* 3 to 7 */
#endif
#define LEAD 1 /* a holder is told this long before its claim can expire */
#define countDown(timer) timer = (timer > 0 -> timer - 1 : 0)

#if CLIENTS == 2
#define anyClient(P) (P(0) || P(1))
#else
#define anyClient(P) (P(0) || P(1) || P(2))
#endif

/*
 * The properties. All are checked, unless -DONLY=TOLD_FIRST, for example, picks
 * one. Spin names the variable in its report when an assertion fails.
 */
#define EXCLUSION 1
#define TOLD_FIRST 2
#define TOKEN_ORDER 3
#define GRANTS_STAND 4
#define SERVED 5
#ifdef ONLY
#define checked(property) (ONLY == property)
#else
#define checked(property) 1
#endif
hidden byte exclusion, toldFirst, tokenOrder, grantsStand;
#define check(property, name, holds) name = (!checked(property) || (holds)); assert(name)

/*
 * The stages of a request. A request normally takes no time: it is sent, served
 * and answered in one step, in net[0]. A slow request costs one fault, and goes
 * through these stages in another slot. Each stage can last for any time.
 */
mtype:Stage = {
	Sent,      /* It is on its way to the store. */
	Answered,  /* The reply is on its way back. */
	Abandoned  /* The client timed out. It may still reach the store, or never. */
};
byte faults; /* how many have happened */
