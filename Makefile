MODULES := . torture bench
GOLANGCI_LINT_VERSION := 2.15.0
GOLANGCI_LINT := $(CURDIR)/.tools/golangci-lint
APIDIFF_VERSION := v0.0.0-20261211212107-2c960c75c82f
APIDIFF := $(CURDIR)/.tools/apidiff-$(APIDIFF_VERSION)/apidiff

# Starts a recipe whose command uses a Kubernetes API server if there is one.
WITH_KUBERNETES := DSYNC_KUBE_APISERVER=$$(scripts/kube-apiserver.sh) && export DSYNC_KUBE_APISERVER &&

SEED := $(shell date +%s)
OPERATIONS := 10000000

.PHONY: test sim sim-planted spec torture bench fuzz api check-api check-install test-newest lint packages linter

test: packages
	@scripts/test.sh

# The simulation, until it has made OPERATIONS operations, or on SEEDS seeds if that is set.
sim:
	$(if $(SEEDS),GOGC=400 go test ./internal/sim -timeout 0 -v -cpu 1 -run Simulation -seeds $(SEEDS),scripts/sim.sh $(OPERATIONS))

# Shows that the simulation catches each planted bug.
sim-planted:
	go test ./internal/sim -timeout 0 -run Planted -planted -v

# Checks the models in spec/ with Spin, for two and three clients.
spec: packages
	DSYNC_REQUIRE_SERVERS=1 go test ./spec -count=1 -timeout 0 -v -full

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

# The conformance suite on the newest servers in place of Debian's. SERVERS=etcd picks one.
test-newest: packages
	scripts/test-newest.sh $(SERVERS)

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
