version: v2
clean: true
plugins:
  - local: [go, tool, protoc-gen-go]
    out: idl/gen
    opt: paths=source_relative
