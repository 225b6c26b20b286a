# Pass after values.yaml. The stock plugins stay the default, and oom-pod runs only where a plugin
# override such as plugin-override.yaml selects it.

configmap:
  enabled_plugins:
    tasks:
      task-plugins:
        enabled-plugins:
          - container
          - sidecar
          - oom-pod
          - k8s-array
          - connector-service
          - echo
        # Two plugins now handle each of these types. Propeller exits unless all four have a default.
        default-for-task-types:
          container: container
          python-task: container
          raw-container: container
          sidecar: sidecar
