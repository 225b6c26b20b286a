# Build from the repository's root:
#   docker build -f deploy/Dockerfile -t IMAGE .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY . .
ARG TARGETARCH
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath -o /out/flytepropeller ./cmd/flytepropeller

# Keep this tag at the Flyte version in go.mod. The base supplies the user, the command, the CA
# certificates, flytepropeller-manager and kubectl-flyte.
FROM cr.flyte.org/flyteorg/flytepropeller-release:v1.16.8
COPY --from=build /out/flytepropeller /bin/flytepropeller
