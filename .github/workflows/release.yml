# Builds a release and keeps it as the run's artifact. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          # The version comes from the tags.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          # A release should not depend on what another run left behind.
          cache: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: make release
      - uses: actions/upload-artifact@v5
        with:
          name: release
          if-no-files-found: error
          path: |
            dist/*.tar.gz
            dist/*.whl
            dist/*.tar
            dist/checksums.txt
