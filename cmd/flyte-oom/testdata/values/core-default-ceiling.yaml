configmap:
  core: {plugins: {oom: {default: retries=3}}}
  task_resource_defaults: {task_resources: {limits: {memory: 512Gi}}}
cluster_resource_manager: {enabled: false}
