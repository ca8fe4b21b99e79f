MODULES := . torture bench
GOLANGCI_LINT_VERSION := 2.15.0
GOLANGCI_LINT := $(CURDIR)/.tools/golangci-lint
APIDIFF_VERSION := v0.0.0-20261211212107-2c960c75c82f
APIDIFF := $(CURDIR)/.tools/apidiff-$(APIDIFF_VERSION)/apidiff
ETCD37_VERSION := 3.7.4
ETCD37 := $(CURDIR)/.tools/etcd-$(ETCD37_VERSION)

# Starts a recipe whose command uses a Kubernetes API server if there is one.
WITH_KUBERNETES := DSYNC_KUBE_APISERVER=$$(scripts/kube-apiserver.sh) && export DSYNC_KUBE_APISERVER &&

SEED := $(shell date +%s)
SEEDS := 5000

.PHONY: test sim sim-planted torture bench fuzz api check-api check-install test-etcd37 lint packages linter

test: packages
	@scripts/test.sh

# The simulation, on SEEDS seeds.
sim:
	go test ./internal/sim -timeout 0 -v -seeds $(SEEDS)

# Shows that the simulation catches each planted bug.
sim-planted:
	go test ./internal/sim -timeout 0 -run Planted -planted -v

# Every deployment but Kubernetes for DURATION, PARALLEL at a time, and then the
# fast ones until there have been LEASES leases. RUN=etcd picks one, and sets no
# such number. Kubernetes runs only with RUN=kubernetes, since it needs a core.
torture: DURATION := 2m
torture: PARALLEL := 4
torture: LEASES := $(if $(RUN),0,1000000)
torture: packages
	$(if $(RUN),$(WITH_KUBERNETES)) DSYNC_REQUIRE_SERVERS=1 go -C torture test -v -timeout 0 -parallel $(PARALLEL) \
		$(if $(RUN),-run 'Torture/^($(RUN))$$',-run Torture -skip 'Torture/kubernetes') -full -duration $(DURATION) -leases $(LEASES) -seed $(SEED)

# Rewrites the figures in docs/performance.md. Run it on an idle machine.
bench: packages
	$(WITH_KUBERNETES) go -C bench run . -doc ../docs/performance.md

# The etcd backend's tests on etcd 3.7 in place of the installed server.
test-etcd37: packages $(ETCD37)
	DSYNC_REQUIRE_SERVERS=1 DSYNC_ETCD="$(ETCD37)" go test -race -count=1 ./backend/etcd/...

$(ETCD37):
	scripts/build-etcd.sh $(ETCD37_VERSION) "$@"

fuzz:
	scripts/fuzz.sh 30s

# Records the exported API. It may only grow.
api: check-api
	"$(APIDIFF)" -m -w api/dsync.api github.com/dsync-go/dsync

check-api: $(APIDIFF)
	@changes=$$("$(APIDIFF)" -m -incompatible api/dsync.api github.com/dsync-go/dsync) && \
		if [ -n "$$changes" ]; then echo "Incompatible changes to the API:"; echo "$$changes"; exit 1; fi

$(APIDIFF):
	GOBIN="$(@D)" go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)

# Uses the committed HEAD from outside the checkout.
check-install:
	scripts/check-install.sh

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
