flytepropeller: {resources: {limits: {memory: 4Gi}}}
configmap:
  k8s: {Plugins: {OOM: {mode: disabled, max_memory: 256Gi, overrides: [{project: a, mode: enforce}]}}}
  task_resource_defaults: {task_resources: {limits: {memory: 512Gi}}}
cluster_resource_manager:
  config:
    cluster_resources:
      customData:
        - production: [{projectQuotaCpu: {value: "2000"}}, {projectQuotaMemory: {value: 8Ti}}]
        - development: [{projectQuotaMemory: {value: 16Gi}}]
