MODULES := . torture bench
GOLANGCI_LINT_VERSION := 2.15.0
GOLANGCI_LINT := $(CURDIR)/.tools/golangci-lint
ETCD37_VERSION := 3.7.4
ETCD37 := $(CURDIR)/.tools/etcd-$(ETCD37_VERSION)

# The race detector slows SQLite's translated C tenfold, and has nothing to find there.
RACE := -race -gcflags=modernc.org/...=-race=false
DURATION := 5m
SEED := $(shell date +%s)

.PHONY: test torture bench test-etcd37 lint packages linter

# One package at a time, because tests of timing need the cores to themselves.
test: packages lint
	@set -ex; for m in $(MODULES); do \
		DSYNC_REQUIRE_SERVERS=1 go -C $$m test $(RACE) -count=1 -p 1 ./...; \
	done

# Every deployment for DURATION, two at a time. RUN=etcd picks one.
torture: packages
	DSYNC_REQUIRE_SERVERS=1 go -C torture test -v -timeout 0 -parallel 2 -run 'Torture/$(RUN)' -duration $(DURATION) -seed $(SEED)

# Rewrites the figures in docs/performance.md. Run it on an idle machine.
bench: packages
	go -C bench run . -doc ../docs/performance.md

# The etcd backend's tests on etcd 3.7 in place of the installed server.
test-etcd37: packages $(ETCD37)
	DSYNC_REQUIRE_SERVERS=1 DSYNC_ETCD="$(ETCD37)" go test -race -count=1 ./backend/etcd/...

$(ETCD37):
	scripts/build-etcd.sh $(ETCD37_VERSION) "$@"

lint: linter
	@set -ex; for m in $(MODULES); do \
		(cd $$m && "$(GOLANGCI_LINT)" run && go vet ./...); \
	done

packages:
	@scripts/install-packages.sh

linter:
	@if [ "$$("$(GOLANGCI_LINT)" version --short 2>/dev/null)" != $(GOLANGCI_LINT_VERSION) ]; then \
		echo "Installing golangci-lint $(GOLANGCI_LINT_VERSION) into .tools/"; \
		GOBIN="$(CURDIR)/.tools" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION); \
	fi
