# Build, test and lint all use Go's default compiler flags, so that they share
# one build cache: each other set of flags would compile Kubernetes again.

TRIAL_DIR ?= .trial
GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := bin/golangci-lint-$(GOLANGCI_LINT_VERSION)
NFPM_VERSION := v2.48.0
NFPM := bin/nfpm-$(NFPM_VERSION)

ARCH ?= $(shell go env GOARCH)
# A package's version must begin with a digit.
VERSION ?= $(shell git describe --tags --match 'v[0-9]*' 2>/dev/null | sed 's/^v//' | grep . || echo 0.0.0)
# Without a version, the binary reports the commit that Go has recorded.
STAMP := $(if $(filter-out 0.0.0,$(VERSION)),-X github.com/master/master/internal/upstream/version.release=v$(VERSION))
DIST ?= dist
STAGE := $(DIST)/linux-$(ARCH)
# The file is not named default.pgo, because Go would apply that to every build of master, which could then not share the tests' build cache.
PGO_FILE := cmd/master/release.pgo

# These packages import nothing from k8s.io/kubernetes, which makes -race affordable.
RACE_PACKAGES := ./internal/supervisor ./internal/election ./internal/election/pacing

# These system tests take minutes each, or first build programs that do. `make soak` runs them.
LONG_SYSTEM_TESTS := ^Test(BuiltinAddons|Kine.*|Kubeadm|Migration|SplitToAnotherHost)$$

.PHONY: build run test test-unit test-system test-dist conformance soak soak-faults soak-system bench pgo lint generate promises dist dist-binary package

build:
	@test -x bin/master || echo "The first build compiles Kubernetes: up to 15 minutes on 2 cores."
	go build -ldflags='-s -w' -o bin/master ./cmd/master

run: build
	@exec bin/master start --data-dir "$(TRIAL_DIR)" --simulated-nodes 3 $(ARGS)

# Runs the tests that do not need the binary.
test-unit:
	go test -vet=off ./internal/... ./pkg/... ./tools/...

# The race detector needs a C compiler. Without one, RACE_PACKAGES are tested without -race.
test:
	@if [ "$$(go env CGO_ENABLED)" = 1 ]; then set -x; go test -race -vet=off $(RACE_PACKAGES); \
	else echo "No C compiler: testing without the race detector."; fi
	go test -vet=off -p 1 -parallel 3 -timeout 30m ./...

# The system tests need outside programs. A test says which is missing and how to install it.
test-system:
	go test -vet=off -tags system -count 1 -p 1 -parallel 3 -timeout 45m -skip '$(LONG_SYSTEM_TESTS)' ./test/system/... ./test/conformance

# Runs the end-to-end and system tests against a binary that is built as a release is.
test-dist: export MASTER_TEST_BINARY := $(CURDIR)/bin/release/master
test-dist:
	$(MAKE) dist-binary STAGE=bin/release
	go test -vet=off -count 1 -parallel 3 -timeout 30m ./test/e2e
	$(MAKE) test-system

# Runs Kubernetes' conformance suite, or the tests whose names match FOCUS. ARGS=-keep leaves the cluster up.
conformance: export FOCUS ?= .
conformance:
	cd test/conformance && go test -vet=off -tags system -count 1 -timeout 0 -v -focus "$$FOCUS" $(ARGS)

# Runs the long tests.
soak: soak-faults soak-system

soak-faults:
	go test -vet=off -tags soak -count 1 -timeout 3h -run Soak -v ./test/e2e

soak-system:
	go test -vet=off -tags system -count 1 -parallel 3 -timeout 1h -run '$(LONG_SYSTEM_TESTS)' -v ./test/system

# Benchmarks the release's binary against the stock programs, and puts the figures in the manual. Run nothing else meanwhile.
bench:
	$(MAKE) dist-binary STAGE=bin/release
	go test -vet=off -tags bench -count 1 -timeout 3h -v ./test/bench -binary "$(CURDIR)/bin/release/master" -page "$(CURDIR)/docs/performance.md" $(ARGS)

# Records the CPU profile that guides the release's build. Run it after an upgrade of Kubernetes, etcd or Go.
pgo:
	go test -vet=off -tags bench -count 1 -timeout 30m -run TestRecordProfile ./test/bench -pgo-file "$(CURDIR)/$(PGO_FILE)"

# Generates the configuration's reference and schema.
generate:
	go run ./tools/generate

# Adds new API, flags and settings to the record of what must keep working.
promises: generate
	go test -vet=off -count 1 -run TestPromisesAreKept ./test/e2e -add-promises

dist: dist-binary
	$(MAKE) package

# This build is static and profile-guided. It cannot reuse the build cache, so the first one compiles Kubernetes again.
dist-binary:
	CGO_ENABLED=0 GOOS=linux GOARCH=$(ARCH) go build -trimpath -pgo=$(PGO_FILE) -ldflags='-s -w $(STAMP)' -o "$(STAGE)/master" ./cmd/master

# Packs the binary in $(STAGE), and writes what the Containerfile adds to it. The completions come from the binary built for this host.
package: build $(NFPM)
	mkdir -p "$(STAGE)/completions"
	rm -rf "$(STAGE)/docs" "$(STAGE)/deploy" "$(STAGE)/examples"
	cp -r README.md docs deploy deploy/master.service deploy/master.yaml deploy/master.schema.json "$(STAGE)"
	cp -r --parents examples/access examples/*.yaml "$(STAGE)"
	go run ./tools/imageroot > "$(DIST)/image-root.tar"
	for shell in bash zsh fish; do bin/master completion $$shell > "$(STAGE)/completions/master.$$shell" || exit; done
	tar -czf "$(DIST)/master_$(VERSION)_linux_$(ARCH).tar.gz" --owner=0 --group=0 -C "$(DIST)" --transform 's/^linux-$(ARCH)/master/' linux-$(ARCH)
	cd "$(STAGE)" && ARCH=$(ARCH) VERSION=$(VERSION) "$(CURDIR)/$(NFPM)" package --config "$(CURDIR)/deploy/nfpm.yaml" --target "../master_$(VERSION)_$(ARCH).deb"
	cd "$(DIST)" && sha256sum master_$(VERSION)_* > SHA256SUMS

$(NFPM):
	GOBIN="$(CURDIR)/bin" go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)
	mv bin/nfpm $@

lint: $(GOLANGCI_LINT)
	$(GOLANGCI_LINT) run

$(GOLANGCI_LINT):
	GOBIN="$(CURDIR)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	mv bin/golangci-lint $@
