TOOLS := $(CURDIR)/.tools
PYTHON := $(TOOLS)/python/bin
LINT := $(TOOLS)/lint/bin
# The last release: what the protos are compared with, and what the upgrade starts from.
RELEASED := be1c4e8
RELEASED_TREE := .tools/released/$(RELEASED)

# A test holds the Python package to the same version.
export VERSION := $(shell sed -n 's/^const Number = "\(.*\)"/\1/p' internal/base/version/version.go)
# An image is Flyte's own for the chart, plus one layer. BASE names another copy of it, or docker-archive:FILE.
CHART ?= flyte-core
FLYTE_REGISTRY ?= cr.flyte.org/flyteorg
name-flyte-core := flytepropeller
name-flyte-binary := flyte-binary
DIST := dist

export AWS_EC2_METADATA_DISABLED := true

# etcd and kube-apiserver come from KUBEBUILDER_ASSETS, else from conda-forge, else from envtest.
KUBERNETES := $(if $(KUBEBUILDER_ASSETS),,.tools/kubernetes/installed)
PROMETHEUS := .tools/prometheus/installed

.PHONY: build propeller image image-core image-binary image-propeller push release demo demo-report test test-go test-python test-e2e test-race test-node test-upgrade lint generate bench bench-node clean

build: propeller
	go build -o bin/ ./cmd/flyte-oom

propeller:
	go build -C cmd/flytepropeller -o $(CURDIR)/bin/ .

image: image-core image-binary

# add-layer takes a chart.
add-layer = GOARCH= GOOS= go run -C scripts/image . -chart $(1) -arch $$(go env GOARCH) -version $(VERSION) \
	-base $(or $(BASE:docker-archive:%=docker-archive:$(abspath $(BASE:docker-archive:%=%))),$(FLYTE_REGISTRY)/$(name-$(1))-release:v1.16.8) \
	-propeller $(CURDIR)/bin/linux/flytepropeller

image-propeller:
	CGO_ENABLED=0 GOOS=linux go build -C cmd/flytepropeller -trimpath -ldflags "-s -w" -o $(CURDIR)/bin/linux/ .

image-core image-binary: image-%: image-propeller
	mkdir -p $(DIST)
	$(call add-layer,flyte-$*) -image $(name-flyte-$*)-oom:$(VERSION) -archive $(abspath $(DIST))/$(name-flyte-$*)-oom.tar

push:
	$(if $(findstring :,$(notdir $(IMAGE))),,$(error Set IMAGE to a repository and a tag, as in make push IMAGE=registry.example.com/flyte-oom:$(VERSION)))
	$(if $(name-$(CHART)),,$(error CHART must be flyte-core or flyte-binary))
	$(MAKE) image-propeller
	$(call add-layer,$(CHART)) -image $(IMAGE)

# goreleaser empties dist, so the images and the wheel wait elsewhere for their checksums.
release: .tools/release/installed
	rm -rf .tools/staged
	$(MAKE) image DIST=.tools/staged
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
	go test -C scripts/image .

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
		.tools/metrics-server/installed
	$(MAKE) image-core BASE=docker-archive:.tools/node/guest/base.tar
	go test -count=1 -timeout 60m -tags node -run '^TestOnARealNode' -v ./e2e

# Starts workflows under the last release's propeller, and finishes them under this one.
test-upgrade: $(KUBERNETES) $(PROMETHEUS) $(RELEASED_TREE)/go.mod
	go build -C $(RELEASED_TREE)/cmd/flytepropeller -buildvcs=false -o $(CURDIR)/bin/flytepropeller-released .
	go build -C $(RELEASED_TREE) -buildvcs=false -o $(CURDIR)/bin/flyte-oom-released ./cmd/flyte-oom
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
	cd scripts/image && $(LINT)/golangci-lint run ./...
	cd e2e/trainingoperator && $(LINT)/golangci-lint run ./...
	cd e2e/kuberay && $(LINT)/golangci-lint run ./...
	$(PYTHON)/ruff check python examples e2e/testdata
	$(PYTHON)/ruff format --check python examples e2e/testdata
	$(PYTHON)/mypy --config-file python/pyproject.toml python/src

generate: .tools/lint/installed
	$(LINT)/buf generate
	go generate ./...
	go generate -C cmd/flytepropeller .

bench: $(KUBERNETES)
	go test -run '^$$' -bench . ./plugin/... ./internal/engine/...
	go test -run '^$$' -bench . -benchtime 1x -p 1 ./propeller/... ./internal/history ./cmd/...
	go test -run '^$$' -bench . -benchtime 1x -timeout 3h ./e2e

# Times a workflow with and without learning on the real node. It takes about 20 minutes.
bench-node: $(KUBERNETES) .tools/node/guest/disk .tools/metrics-server/installed
	go test -run '^$$' -bench '^BenchmarkOnARealNode' -benchtime 1x -timeout 1h -tags node ./e2e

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
