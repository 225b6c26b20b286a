version: "2"
run:
  timeout: 20m
  build-tags: [node]
linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, nolintlint, revive, testifylint, unconvert, unparam]
  exclusions:
    generated: lax
    rules:
      # These names are deprecated for other modules, not for this one.
      - linters: [staticcheck]
        text: Only flyte-oom itself needs this
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/flyte-oom/flyte-oom]
