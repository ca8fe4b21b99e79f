// Package torture tests dsync's promises in the manner of Jepsen. Client
// processes work against a real deployment while a seeded nemesis breaks things,
// and what they report is then checked. It is a module of its own. Package worker
// is the client, and the rest is tests:
//
//	go -C torture test -v -run 'Torture/etcd' -full -duration 2m -seed 7
//
// A failure prints its seed, and leaves the history under the folder -out.
package torture
