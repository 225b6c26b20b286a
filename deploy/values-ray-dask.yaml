# Pass after values.yaml, and not together with values-one-project.yaml. Each plugin needs its operator:
# KubeRay, or Dask's. Remove a kind that you do not run from both the list and the map.
# Helm replaces a list as a whole, so with Kubeflow jobs, add the entries of values-kubeflow.yaml here.

configmap:
  enabled_plugins:
    tasks:
      task-plugins:
        enabled-plugins:
          - oom-pod
          - oom-ray
          - oom-dask
          - k8s-array
          - connector-service
          - echo
        # These replace any entries of yours that name the stock plugins.
        default-for-task-types:
          ray: oom-ray
          dask: oom-dask
