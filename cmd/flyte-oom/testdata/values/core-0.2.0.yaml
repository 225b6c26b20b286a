flytepropeller: {image: {repository: example.com/oom, tag: 0.2.0}}
configmap:
  core: {plugins: {oom: {default: retries=5, max-memory: 64Gi}}}
  task_resource_defaults: {task_resources: {limits: {memory: 64Gi}}}
  enabled_plugins:
    tasks:
      task-plugins:
        enabled-plugins: [oom-pod, oom-ray, spark, k8s-array]
        default-for-task-types: {container: oom-pod, python-task: oom-pod, sidecar: oom-pod, ray: oom-ray}
cluster_resource_manager: {enabled: false}
