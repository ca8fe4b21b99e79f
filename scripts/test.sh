#!/bin/sh
# Runs every test once, with the race detector and on real servers.
#
# Tests that keep the cores busy would starve tests that watch a clock, so the two
# kinds run in separate passes. A test that uses a server and keeps a core busy
# belongs in the heavy pass: start its name with TestHeavy.
set -eu
cd "$(dirname "$0")/.."
export DSYNC_REQUIRE_SERVERS=1
DSYNC_KUBE_APISERVER=$(scripts/kube-apiserver.sh)
export DSYNC_KUBE_APISERVER
export GORACE="atexit_sleep_ms=0 ${GORACE:-}" # or every test and child process takes a second to exit

# The servers keep their data in memory where there is room (2 GiB), because one
# slow write to a shared disk can outlast a lease. Tests also run programs from there.
if [ -z "${TMPDIR:-}" ] && [ -w /dev/shm ] && ! grep -qs ' /dev/shm .*noexec' /proc/mounts &&
	[ "$(df -Pk /dev/shm | awk 'NR == 2 { print $4 }')" -gt 2097152 ]; then
	export TMPDIR=/dev/shm
fi

# A test binary, whose name ends in .test, lists all that the package's tests import.
with_servers=$(go list -test -f '{{.ImportPath}} {{join .Deps " "}}' ./... |
	awk '$1 ~ /\.test$/ && /\/internal\/testserver/ { print substr($1, 1, length($1) - 5) }')
# These need only a core, and no test of theirs minds how long it waits for one.
patient=$(go list ./internal/sim ./internal/record ./internal/rate ./backend/memory ./cron ./docs ./spec)
without_servers=$(go list ./... | grep -vxF -e "$with_servers" -e "$patient")
kubernetes=$(go list ./backend/kubernetes)
# A slow package is named first, or it would run alone at the end.
with_servers="./internal/goredissuite $(echo "$with_servers" | grep -vxF "$kubernetes")"
heavy='^TestHeavy|^TestConformance/^heavy$'

# Linux shares the cores equally among sessions, and each of PostgreSQL's processes
# starts a session. So each package's tests get one too, or they would all be starved
# together. Ctrl-C then takes effect once the running packages have finished.
own_session=$(command -v setsid || true)

status=0

# pass takes a title, a module's folder, and arguments for go test. The compiler
# and the linker run at low priority, since other packages' tests are running.
pass() {
	title=$1 module=$2 began=$(date +%s)
	shift 2
	echo "== $title"
	go -C "$module" test -race -count=1 -toolexec nice -exec "$own_session" "$@" || status=1
	echo "== $title: $(($(date +%s) - began)) s"
}

pass "Short tests with no server" . $without_servers
pass "Heavy tests" . -p 2 -parallel 2 -run "$heavy" $with_servers

# The next pass leaves the cores idle for half of its time, and the patient tests use that.
report=$(mktemp)
scripts/spare.sh go test -race -count=1 -p 1 -timeout 30m $patient >"$report" 2>&1 &
spare=$!
trap 'kill -TERM -$spare 2>/dev/null || kill $spare; rm "$report"; exit 130' HUP INT TERM
# These still come in bursts, as servers start, so each package needs a core.
pass "Tests that mostly wait" . -p 2 -parallel 6 -skip "$heavy" $with_servers
echo "== Long tests with no server, which ran meanwhile"
wait $spare || status=1
trap - HUP INT TERM
cat "$report"
rm "$report"

# An API server needs most of a core, so its tests run with no others beside them.
pass "Kubernetes" . -parallel 6 "$kubernetes"
# Kubernetes is left to make torture. On busy cores its API server can take a second
# to answer, which is too slow for the checks of liveness.
pass "A short torture" torture -parallel 5 -skip '^TestTorture$/^kubernetes$' ./...
pass "The benchmarks' module" bench ./...
if [ -z "$DSYNC_KUBE_APISERVER" ]; then
	echo "Kubernetes was not tested. To add it, put micromamba on the PATH, or set DSYNC_KUBE_APISERVER to a kube-apiserver, and run make test again."
fi
exit $status
