TOOLS := $(CURDIR)/.tools
PYTHON := $(TOOLS)/python/bin
LINT := $(TOOLS)/lint/bin
# The last release: what the protos are compared with, and what the upgrade starts from.
RELEASED := ce0d3aa
RELEASED_TREE := .tools/released/$(RELEASED)

# A test holds the Python package to the same version.
export VERSION := $(shell sed -n 's/^const Number = "\(.*\)"/\1/p' internal/base/version/version.go)
# The image for the flyte-binary chart is built on this one. It may also be an archive, as docker-archive:FILE.
export BASE ?= cr.flyte.org/flyteorg/flyte-binary-release:v1.16.8

export AWS_EC2_METADATA_DISABLED := true

# etcd and kube-apiserver come from KUBEBUILDER_ASSETS, else from conda-forge, else from envtest.
KUBERNETES := $(if $(KUBEBUILDER_ASSETS),,.tools/kubernetes/installed)
PROMETHEUS := .tools/prometheus/installed

.PHONY: build propeller image image-core image-binary release demo demo-report test test-go test-python test-e2e test-race test-node test-upgrade lint generate bench clean

build: propeller
	go build -o bin/ ./cmd/flyte-oom

propeller:
	go build -C cmd/flytepropeller -o $(CURDIR)/bin/ .

image: image-core image-binary

image-core image-binary: image-%: .tools/release/installed
	scripts/build-image $* dist

# goreleaser empties dist, so the images and the wheel wait elsewhere for their checksums.
release: .tools/release/installed
	rm -rf .tools/staged
	scripts/build-image core .tools/staged
	scripts/build-image binary .tools/staged
	scripts/build-wheel .tools/staged
	.tools/release/bin/goreleaser release --snapshot --clean --timeout 90m --parallelism 1
	mv .tools/staged/* dist/

demo: $(KUBERNETES) propeller
	go build -o bin/ ./e2e/hog ./e2e/demo
	@exec bin/demo

demo-report: $(KUBERNETES) $(PROMETHEUS) build
	go build -o bin/ ./e2e/hog ./e2e/demo
	@exec bin/demo report

test: test-go test-python test-e2e

test-go:
	go test $$(go list ./... | grep -v '/e2e$$')
	go test -C cmd/flytepropeller .

# The packages with goroutines. The race detector needs a build of its own, so CI leaves this out.
test-race:
	go test -race ./propeller/... ./internal/blob ./internal/history ./admin ./cmd/flyte-oom

test-python: .tools/python/installed
	PYTHONPATH=python/src $(PYTHON)/python -m pytest python/tests

# These tests build the binaries that they run, which Go's test cache cannot see.
test-e2e: $(KUBERNETES) $(PROMETHEUS) .tools/python/installed
	go test -count=1 -timeout 30m -parallel 4 -v ./e2e

# The end-to-end harness against a real kubelet and kernel, in a QEMU guest. It is too slow for CI.
test-node: $(KUBERNETES) $(PROMETHEUS) .tools/python/installed .tools/node/guest/disk \
		.tools/metrics-server/installed image-core
	go test -count=1 -timeout 60m -tags node -run '^TestOnARealNode' -v ./e2e

# Starts workflows under the last release's propeller, and finishes them under this one.
test-upgrade: $(KUBERNETES) $(PROMETHEUS) $(RELEASED_TREE)/go.mod
	go build -C $(RELEASED_TREE) -buildvcs=false -o $(CURDIR)/bin/flytepropeller-released ./cmd/flytepropeller
	go test -count=1 -tags upgrade -run '^TestUpgrade' -v ./e2e

lint: .tools/lint/installed .tools/python/installed $(RELEASED_TREE)/go.mod
	$(LINT)/buf lint
	$(LINT)/buf breaking --against $(RELEASED_TREE)
	$(LINT)/buf format --diff --exit-code
	rm -rf $(TOOLS)/generated
	$(LINT)/buf generate --output $(TOOLS)/generated
	diff -r idl/gen $(TOOLS)/generated/idl/gen || { echo "Generated code is stale: run make generate."; exit 1; }
	$(LINT)/actionlint .github/workflows/*.yml
	$(LINT)/golangci-lint run ./...
	cd cmd/flytepropeller && $(LINT)/golangci-lint run ./...
	cd cmd/flytepropeller/sparkoperator && $(LINT)/golangci-lint run ./...
	cd e2e/trainingoperator && $(LINT)/golangci-lint run ./...
	cd e2e/kuberay && $(LINT)/golangci-lint run ./...
	$(PYTHON)/ruff check python examples
	$(PYTHON)/ruff format --check python examples
	$(PYTHON)/mypy --config-file python/pyproject.toml python/src

generate: .tools/lint/installed
	$(LINT)/buf generate
	go generate ./...
	go generate -C cmd/flytepropeller .

bench: $(KUBERNETES)
	go test -run '^$$' -bench . ./plugin/... ./internal/engine/...
	go test -run '^$$' -bench . -benchtime 1x -p 1 ./propeller/... ./internal/history ./cmd/...
	go test -run '^$$' -bench . -benchtime 1x -timeout 3h ./e2e

clean:
	rm -rf bin dist .tools

.tools/%/installed: scripts/install-tools
	scripts/install-tools $*

$(RELEASED_TREE)/go.mod:
	mkdir -p $(@D)
	git archive --output $(@D).tar $(RELEASED)
	tar -xf $(@D).tar -C $(@D)

.tools/node/installed: e2e/guest/fetch-debian e2e/guest/apt.conf

.tools/node/guest/disk: .tools/node/installed e2e/guest/build e2e/guest/parts.sh \
		$(shell find e2e/guest/images e2e/guest/initrd e2e/guest/root -type f)
	e2e/guest/build
