#!/bin/sh
# Runs each fuzz test for the given time. Findings land in testdata/fuzz, where
# they become tests: commit them with their fix.
set -eu
grep -rE --include='*_test.go' -o '^func Fuzz\w+' . | while IFS=': ' read -r file _ name; do
	go test "$(dirname "$file")" -run '^$' -fuzz "^$name\$" -fuzztime "$1"
done
