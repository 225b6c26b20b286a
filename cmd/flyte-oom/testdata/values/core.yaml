# Constructed, with the keys of flyte-core that the command reads. The other sites are merged over this or binary.yaml.
flyteadmin: {enabled: true, image: {repository: flyteorg/flyteadmin, tag: v1.16.8}}
flytepropeller:
  configPath: /etc/flyte/config/*.yaml
  image: {repository: flyteorg/flytepropeller, tag: v1.16.8}
  resources: {limits: {memory: 200Mi}, requests: {memory: 100Mi}}
configmap:
  core: {propeller: {workers: 4}}
  copilot: {plugins: {k8s: {co-pilot: {image: "flyteorg/flytecopilot:v1.16.8"}}}}
  task_resource_defaults: {task_resources: {limits: {cpu: 2, memory: 1Gi}}}
  enabled_plugins:
    tasks:
      task-plugins:
        enabled-plugins: [container, sidecar, k8s-array]
        default-for-task-types: {container: container, sidecar: sidecar}
cluster_resource_manager:
  enabled: true
  config:
    cluster_resources:
      customData:
        - production: [{projectQuotaCpu: {value: "5"}}, {projectQuotaMemory: {value: 4000Mi}}, {role: {value: "{{ .Values.role }}"}}]
