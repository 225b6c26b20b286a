version: v2
modules:
  - path: idl/proto
lint:
  use: [STANDARD]
breaking:
  use: [FILE]
