version: "2"
run:
  timeout: 20m
  build-tags: [node, upgrade]
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, nolintlint, revive, testifylint, unconvert, unparam]
  exclusions:
    generated: lax
  settings:
    # Imports point down the table in docs/contributing/architecture.md.
    depguard:
      rules:
        product:
          files: ["!$test", "!**/e2e/**", "!**/internal/testaid/**"]
          deny:
            - {pkg: github.com/flyte-oom/flyte-oom/internal/testaid}
            - {pkg: github.com/flyte-oom/flyte-oom/e2e}
        admin:
          files: ["${base-path}/admin/**"]
          deny:
            - {pkg: github.com/flyte-oom/flyte-oom/propeller}
        propeller:
          files: ["${base-path}/propeller/**"]
          deny:
            - {pkg: github.com/flyte-oom/flyte-oom/admin}
        shared:
          files: ["${base-path}/internal/**"]
          deny:
            - {pkg: github.com/flyte-oom/flyte-oom/admin}
            - {pkg: github.com/flyte-oom/flyte-oom/propeller}
        engine:
          files: ["${base-path}/internal/engine/**"]
          list-mode: lax
          allow: [github.com/flyte-oom/flyte-oom/internal/engine, github.com/flyte-oom/flyte-oom/internal/base, github.com/flyte-oom/flyte-oom/plugin/diagnose, github.com/flyte-oom/flyte-oom/idl, github.com/flyteorg/flyte/flyteidl/gen]
          deny:
            - {pkg: github.com/flyte-oom/flyte-oom/}
            - {pkg: github.com/flyteorg/}
        plugin:
          files: ["${base-path}/plugin/**"]
          list-mode: lax
          allow: [github.com/flyte-oom/flyte-oom/plugin, github.com/flyte-oom/flyte-oom/internal/base, github.com/flyte-oom/flyte-oom/idl]
          deny:
            - {pkg: github.com/flyte-oom/flyte-oom/}
        base:
          files: ["${base-path}/idl/**", "${base-path}/internal/base/**", "${base-path}/plugin/diagnose/**"]
          list-mode: lax
          allow: [github.com/flyte-oom/flyte-oom/internal/base, github.com/flyte-oom/flyte-oom/idl, github.com/flyte-oom/flyte-oom/plugin/diagnose, github.com/flyteorg/flyte/flyteidl]
          deny:
            - {pkg: github.com/flyte-oom/flyte-oom/}
            - {pkg: github.com/flyteorg/}
formatters:
  enable: [gofmt, goimports, golines]
  settings:
    golines: {max-len: 120, tab-len: 1, reformat-tags: false}
    goimports:
      local-prefixes: [github.com/flyte-oom/flyte-oom]
