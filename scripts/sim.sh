#!/bin/sh
# Runs the simulation until it has made $1 operations.
#
# Goroutines on a fake clock mostly wake each other, so a process gains nothing from a
# second thread. Each core gets a process of its own, with its own seeds.
set -eu
cd "$(dirname "$0")/../internal/sim"
parts=$(getconf _NPROCESSORS_ONLN)
each=$((($1 + parts - 1) / parts))
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
go test -c -o "$dir/sim.test" .

seq 0 $((parts - 1)) | GOGC=400 xargs -P "$parts" -I PART \
	"$dir/sim.test" -test.v -test.cpu 1 -test.run Simulation -operations "$each" -parts "$parts" -part PART 2>&1 | tee "$dir/output"

# A process that crashes prints no totals, and so counts as a failure too.
awk -v parts="$parts" '
	/^sim: [0-9]+ runs, .* runs failed$/ { runs += $2; operations += $4; failed += $6 }
	/^PASS$/ { passed++ }
	END {
		printf "sim: in all, %d runs, %d operations, %d runs failed\n", runs, operations, failed
		exit passed != parts
	}' "$dir/output"
