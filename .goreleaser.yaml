# make release runs this as a snapshot, so nothing is published.
version: 2
project_name: flyte-oom
snapshot:
  version_template: "{{ .Env.VERSION }}"
builds:
  - main: ./cmd/flyte-oom
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w"]
archives:
  - files: [README.md, deploy/*.yaml, deploy/*.json]
checksum:
  name_template: checksums.txt
  extra_files:
    - glob: .tools/staged/*
