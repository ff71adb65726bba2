SHELL := bash
.SHELLFLAGS := -eo pipefail -c

# With the same flags everywhere, every step finds the others' packages in Go's cache.
export GOFLAGS := $(sort -trimpath $(shell go env GOFLAGS))

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS = -ldflags '-s -w -X main.version=$(VERSION)'
GO_BUILD = CGO_ENABLED=0 go build $(LDFLAGS)

# Narrow a run with, for example: make test PACKAGES=./spool/... TEST_FLAGS='-run Crash' SERVERS=mosquitto
PACKAGES ?= ./...
TEST_FLAGS ?=
# The property tests draw the same cases in every run. `make test RAPID_SEED=0` draws new ones.
export RAPID_SEED ?= 1
# The race detector needs cgo and a 64-bit machine. `make test RACE=` leaves it out.
RACE ?= $(if $(filter 1/amd64 1/arm64,$(shell go env CGO_ENABLED)/$(shell go env GOARCH)),-race)

# Installed apart from go.mod, so that the linters' dependencies never move ours.
LINT_VERSION := 2.12.2
LINT_HOME := $(CURDIR)/.cache/golangci-lint-$(LINT_VERSION)
LINT := $(LINT_HOME)/bin/golangci-lint

NFPM_VERSION := v2.48.0
NFPM := .cache/nfpm-$(NFPM_VERSION)/nfpm

PLATFORMS ?= linux-amd64 linux-arm64 linux-armv7 linux-armv6 windows-amd64 darwin-arm64
FLAVOURS ?= full slim
SLIM_ARM_LIMIT := 24000000

.PHONY: build run test torture soak bench lint cross dist test-dist schema clean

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
	@scripts/fetch-servers $(SERVERS)
	@CGO_ENABLED=0 go build -o .cache/testreport ./scripts/testreport
	@.cache/testreport go test -json -count=1 -timeout=30m $(RACE) $(TEST_FLAGS) $(PACKAGES)
ifneq ($(and $(RACE),$(filter ./... ./test/... ./test/hotpath% ./agent/... ./agent/record%,$(PACKAGES))),)
	@CGO_ENABLED=0 .cache/testreport go test -json -count=1 -run Allocate $(TEST_FLAGS) ./test/hotpath ./agent/record
endif

# Needs Linux, root, a loop device and strace. Narrow it with, for example: make torture TORTURE_FLAGS='-run Faults/mqtt5 -kills 100 -seed 7'
torture:
	@scripts/fetch-servers
	go test ./test/torture -v -count=1 -timeout=2h -parallel=4 -full -kills=1000 -power-cuts=200 -births=20 -messages=200000 -pages=0 -sample=10 $(TORTURE_FLAGS)
	CGO_ENABLED=0 go test ./test/budget -v -count=1 -timeout=1h -full
	CGO_ENABLED=0 go test ./test/opcua -v -count=1 -timeout=1h -full

# Needs Linux. Shorten it with, for example: make soak SOAK_FLAGS='-soak 10m -seed 7'
soak:
	@scripts/fetch-servers
	CI=true CGO_ENABLED=0 go test ./test/torture -v -count=1 -timeout=0 -run TestSoak -soak=30m $(SOAK_FLAGS)

# The linter's cache holds absolute paths, so one that is shared with another checkout gives false findings.
lint: $(LINT)
	GOLANGCI_LINT_CACHE='$(CURDIR)/.cache/lint' CGO_ENABLED=0 $(LINT) run $(PACKAGES)

# conda-forge's build saves minutes of compiling.
$(LINT):
	micromamba create --yes --quiet --prefix '$(LINT_HOME)' --override-channels --channel conda-forge golangci-lint=$(LINT_VERSION) || \
		GOBIN='$(@D)' go install -ldflags '-s -w' github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)

# Compiling for a platform takes minutes and checking its types seconds, so only two slim builds are made.
cross:
	CGO_ENABLED=0 go vet ./...
	CGO_ENABLED=0 go run ./scripts/typecheck linux/arm linux/arm:slim linux/arm64 linux/386 windows/amd64 darwin/arm64
	GOOS=windows GOARCH=amd64 scripts/build-slim $(LDFLAGS) -o bin/windows-amd64-slim/
	GOOS=linux GOARCH=arm GOARM=7 scripts/build-slim $(LDFLAGS) -o bin/linux-armv7-slim/
	@size=$$(wc -c <bin/linux-armv7-slim/edgespool); echo "slim ARM binary: $$size bytes of $(SLIM_ARM_LIMIT)"; ((size <= $(SLIM_ARM_LIMIT)))

# Narrow it with, for example: make dist PLATFORMS=linux-armv7 FLAVOURS=slim
dist: $(NFPM)
	VERSION='$(VERSION)' NFPM='$(CURDIR)/$(NFPM)' SLIM_ARM_LIMIT=$(SLIM_ARM_LIMIT) scripts/dist '$(FLAVOURS)' '$(PLATFORMS)'

$(NFPM):
	CGO_ENABLED=0 GOBIN='$(CURDIR)/$(@D)' go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

# Runs what `make dist` has built, as root. docs/dev/tested.md says what it needs.
test-dist:
	@scripts/fetch-servers
	CI=true CGO_ENABLED=0 go test -tags dist -v -count=1 -timeout=2h $(TEST_FLAGS) ./test/dist

# Writes all that is generated from the options and the command line.
schema: build
	bin/edgespool schema >configs/edgespool.schema.json
	bin/edgespool reference keys >docs/reference/keys.md
	bin/edgespool reference commands >docs/reference/commands.md

# Compares with the Telegraf that TELEGRAF names. Narrow it with, for example: make bench BENCH_FLAGS='-sections flat -only wide'
bench: build
	@scripts/fetch-servers
	GOARCH=386 scripts/build-slim $(LDFLAGS) -o bin/linux-386-slim/
	GOARCH=arm GOARM=7 scripts/build-slim $(LDFLAGS) -o bin/linux-armv7-slim/
	go run ./test/bench $(BENCH_FLAGS)

clean:
	rm -rf bin dist
