configmap:
  core: {plugins: {oom: {default: retries=3}}}
  enabled_plugins:
    tasks:
      task-plugins:
        enabled-plugins: [container, sidecar, oom-pod]
        default-for-task-types: {python-task: container, raw-container: container}
cluster_resource_manager: {enabled: false}
