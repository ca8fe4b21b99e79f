#!/bin/sh
# Usage: build-etcd.sh VERSION OUTPUT
# Builds that version of the etcd server, such as v3.7.5 or latest, at the absolute path OUTPUT.
set -eu

# etcd's go.mod has replace directives, which go install refuses, so build it as
# a dependency of a throwaway module.
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
cd "$dir"
export GOWORK=off
go mod init build-etcd
go get "go.etcd.io/etcd/server/v3@$1"
go build -o "$2" go.etcd.io/etcd/server/v3
