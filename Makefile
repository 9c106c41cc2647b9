# Build, test and lint all use Go's default compiler flags, so that they share
# one build cache: each other set of flags would compile Kubernetes again.

TRIAL_DIR ?= .trial
GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := bin/golangci-lint-$(GOLANGCI_LINT_VERSION)

# These import nothing from k8s.io/kubernetes, which makes -race affordable.
RACE_PACKAGES := ./internal/supervisor ./internal/election

.PHONY: build run test test-system soak lint

build:
	@test -x bin/master || echo "The first build compiles Kubernetes: about 15 minutes on 2 cores."
	go build -ldflags='-s -w' -o bin/master ./cmd/master

run: build
	@exec bin/master start --data-dir "$(TRIAL_DIR)" --simulated-nodes 3 $(ARGS)

# The race detector needs a C compiler; without one its packages are tested without it.
test:
	@if [ "$$(go env CGO_ENABLED)" = 1 ]; then set -x; go test -race -vet=off $(RACE_PACKAGES); \
	else echo "No C compiler: testing without the race detector."; fi
	go test -vet=off -p 1 -parallel 3 -timeout 30m ./...

# These need outside programs. A test says which is missing and how to install it.
test-system:
	go test -vet=off -tags system -count 1 -timeout 30m ./test/system/...

# The long fault runs.
soak:
	go test -vet=off -tags soak -count 1 -timeout 3h -run Soak -v ./test/e2e

lint: $(GOLANGCI_LINT)
	$(GOLANGCI_LINT) run

$(GOLANGCI_LINT):
	GOBIN="$(CURDIR)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	mv bin/golangci-lint $@
