# Build from the repository's root:
#   docker build -f deploy/Dockerfile -t IMAGE .
# Add --build-arg SPARK=false to leave out the Spark plugin.

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY . .

# The stock image has the Spark plugin, and cmd/flytepropeller does not.
ARG SPARK=true
RUN case "$SPARK" in \
      true) printf 'package main\n\nimport _ "%s"\n' \
        github.com/flyteorg/flyte/flyteplugins/go/tasks/plugins/k8s/spark > cmd/flytepropeller/spark.go ;; \
      false) ;; \
      *) echo "SPARK must be true or false, not '$SPARK'" >&2; exit 1 ;; \
    esac

# -mod=mod lets Go add the Spark operator's module, at the version that flyteplugins requires.
ARG TARGETARCH
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -mod=mod -trimpath -o /out/flytepropeller ./cmd/flytepropeller

# Keep this tag at the Flyte version in go.mod. The base supplies the user, the command, the CA
# certificates, flytepropeller-manager and kubectl-flyte.
FROM cr.flyte.org/flyteorg/flytepropeller-release:v1.16.8
COPY --from=build /out/flytepropeller /bin/flytepropeller
