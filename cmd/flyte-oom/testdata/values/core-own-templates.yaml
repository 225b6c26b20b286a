flyteadmin: {image: {tag: nightly}}
configmap: {task_resource_defaults: {task_resources: {limits: {memory: 0}}}}
cluster_resource_manager:
  templates:
    - value: "kind: ResourceQuota\nspec:\n  hard:\n    requests.memory: {{ teamMemory }}\n    limits.memory: 8Gi\n"
    - value: "kind: LimitRange\nspec:\n  limits:\n  - default:\n      memory: {{ podMemory }}\n"
  config:
    cluster_resources:
      templateData: {teamMemory: {value: 8Gi}, podMemory: {value: 1Gi}}
      customData: [{production: [{teamMemory: {value: "{{ .Values.size }}"}}]}]
