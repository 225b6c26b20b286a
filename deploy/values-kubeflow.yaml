# Pass after values.yaml, and not together with values-one-project.yaml. Each plugin needs the
# training operator's CRD for its kind. Remove a kind that you do not run from both the list and the map.

configmap:
  enabled_plugins:
    tasks:
      task-plugins:
        enabled-plugins:
          - oom-pod
          - oom-pytorch
          - oom-tensorflow
          - oom-mpi
          - k8s-array
          - connector-service
          - echo
        # These replace any entries of yours that name the stock plugins.
        default-for-task-types:
          pytorch: oom-pytorch
          tensorflow: oom-tensorflow
          mpi: oom-mpi
