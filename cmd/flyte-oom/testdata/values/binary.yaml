# Constructed, with the keys of flyte-binary that the command reads.
flyte-core-components: {propeller: {disabled: false}}
deployment: {image: {repository: flyteorg/flyte-binary, tag: v1.16.8}, waitForDB: {args: []}, command: []}
configuration:
  co-pilot: {image: {repository: flyteorg/flytecopilot, tag: v1.16.8}}
  database: {password: SECRET}
  inline: {}
  inlineSecretRef: ""
rbac: {create: true, extraRules: [{apiGroups: [ray.io], resources: [rayjobs], verbs: ["*"]}]}
