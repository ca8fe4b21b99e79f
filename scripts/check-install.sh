#!/bin/sh
# Checks that the committed HEAD can be used from outside the checkout: fetched
# from a git URL as the README says, and from a module zip.
set -eu
module=github.com/dsync-go/dsync
repo=$(git rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
git init -q --bare "$work/dsync.git"
git -C "$repo" push -q "$work/dsync.git" HEAD:refs/heads/main
git -C "$work/dsync.git" symbolic-ref HEAD refs/heads/main

# Dependencies come from the usual cache, and dsync stays out of it.
upstream="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"
export GOMODCACHE="$work/cache" GOBIN="$work/bin" GOFLAGS=-trimpath GONOSUMDB='*'

# try VERSION
try() {
	mkdir "$work/app" && cd "$work/app"
	go mod init app 2>/dev/null
	cat >main.go <<GO
package main

import (
	"context"
	"log"

	"$module"
	_ "$module/backend/sqlite"
)

func main() {
	client, err := dsync.Open(context.Background(), "sqlite://$work/locks.db")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	lease, err := dsync.NewMutex(client, "k").Acquire(context.Background())
	if err != nil || lease.Release() != nil {
		log.Fatal("no lock: ", err)
	}
}
GO
	go get "$module@$1" 2>&1 | grep -v downloading
	go mod tidy 2>&1 | grep -v downloading || true
	go run .
	go install "$module/cmd/dsync@$1" 2>&1 | grep -v downloading || true
	"$GOBIN/dsync" --store "sqlite://$work/locks.db" run k -- "$GOBIN/dsync" --version
	cd / && rm -r "$work/app" "$GOBIN"
}

echo "From a git URL:"
(
	export GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0="url.file://$work/dsync.git.insteadOf" GIT_CONFIG_VALUE_0="https://$module"
	export GIT_CONFIG_KEY_1=protocol.file.allow GIT_CONFIG_VALUE_1=always GONOPROXY=$module GOPROXY="$upstream"
	try main
)

echo "From a module zip:"
version=v0.0.1
at=$work/proxy/$module/@v
mkdir -p "$at"
echo $version >"$at/list"
echo "{\"Version\":\"$version\"}" >"$at/$version.info"
git -C "$repo" show HEAD:go.mod >"$at/$version.mod"
git -C "$repo" archive --format=zip --prefix="$module@$version/" -o "$at/$version.zip" HEAD -- . ':!bench' ':!torture' ':!docs/testdata' # these are other modules
export GOPROXY="file://$work/proxy,$upstream"
try $version
