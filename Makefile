SHELL := bash
.SHELLFLAGS := -eo pipefail -c

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
GO_BUILD = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'

# Narrow a run with, for example: make test PACKAGES=./spool/... TEST_FLAGS='-run Crash'
PACKAGES ?= ./...
TEST_FLAGS ?=
# The race detector needs cgo and a 64-bit machine. `make test RACE=` leaves it out.
RACE ?= $(if $(filter 1/amd64 1/arm64,$(shell go env CGO_ENABLED)/$(shell go env GOARCH)),-race)

# Installed apart from go.mod, so that the linters' dependencies never move ours.
LINT_VERSION := v2.15.0
LINT := .cache/golangci-lint-$(LINT_VERSION)/golangci-lint

PLATFORMS := linux-arm linux-arm64 linux-386 windows-amd64
CROSS := $(addprefix cross-,$(PLATFORMS))

.PHONY: build run test torture lint cross $(CROSS) cross-slim clean

build:
	$(GO_BUILD) -o bin/edgespool ./cmd/edgespool

run: build
	@printf '%s\n' '' \
		'From another terminal, send a message:' \
		"  mosquitto_pub -h 127.0.0.1 -p 1883 -q 1 -t sensors/boiler -m '{\"temperature\":21.5}'" \
		'or a stream of them:' \
		'  bin/edgespool simulate' \
		'The records land under data/out/. Ctrl-C stops the agent.' ''
	bin/edgespool run -c configs/quickstart.yaml

# Results are never cached: Go cannot see a change in the servers, or in a binary that a test builds.
test:
	@scripts/fetch-servers
	@go build -o .cache/testreport ./scripts/testreport
	@.cache/testreport go test -json -count=1 -timeout=30m $(RACE) $(TEST_FLAGS) $(PACKAGES)

# Needs Linux, root, a loop device and strace. Narrow it with, for example: make torture TORTURE_FLAGS='-run Faults/mqtt5 -kills 100 -seed 7'
torture:
	@scripts/fetch-servers
	go test ./test/torture -v -count=1 -timeout=2h -parallel=4 -full -kills=1000 -power-cuts=200 -births=20 -pages=0 -sample=10 $(TORTURE_FLAGS)

lint: $(LINT)
	$(LINT) run $(PACKAGES)

$(LINT):
	GOBIN='$(CURDIR)/$(@D)' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

cross: $(CROSS) cross-slim

# vet gets -trimpath too, so that it shares the build's compiled packages.
$(CROSS): TARGET = GOOS=$(word 1,$(subst -, ,$*)) GOARCH=$(word 2,$(subst -, ,$*)) GOARM=7
$(CROSS): cross-%:
	$(TARGET) CGO_ENABLED=0 go vet -trimpath ./...
	$(TARGET) $(GO_BUILD) -o bin/$*/ ./cmd/edgespool

cross-slim:
	CGO_ENABLED=0 go vet -trimpath -tags slim ./...
	$(GO_BUILD) -tags slim -o bin/slim/ ./cmd/edgespool

# Compares with the Telegraf that TELEGRAF names. Narrow it with, for example: make bench BENCH_FLAGS='-sections flat -only wide'
.PHONY: bench
bench: build
	@scripts/fetch-servers
	go run ./test/bench $(BENCH_FLAGS)

clean:
	rm -rf bin
