version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, nolintlint, revive, testifylint, unconvert, unparam]
  exclusions:
    generated: lax
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/flyte-oom/flyte-oom]
