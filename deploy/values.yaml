# Values for the flyte-core chart, v1.16.8. Pass them after your own.
#
# The project quotas and propeller's own memory are in values-quotas.yaml and values-memory.yaml,
# because here they would overwrite yours.

flytepropeller:
  # Name the place to which you pushed the image, and its tag. The webhook and the manager use it too.
  image:
    repository: flytepropeller-oom
    tag: dev

configmap:
  enabled_plugins:
    tasks:
      task-plugins:
        # Helm replaces a list whole, so add any other plugin that you use.
        enabled-plugins:
          - oom-pod
          - k8s-array
          - connector-service
          - echo
        # Helm merges this with the chart's map, whose entries for container and sidecar name
        # plugins that are now disabled. Propeller would exit on those.
        default-for-task-types:
          container: oom-pod
          python-task: oom-pod
          raw-container: oom-pod
          sidecar: oom-pod

  core:
    plugins:
      oom:
        mode: enforce
        max-memory: 64Gi
        # Every task gets three retries that only an OOM can spend, each with twice the memory.
        # With no default, only tasks that have a policy of their own change.
        default: retries=3
        # Name the tasks that must not run twice:
        # overrides:
        #   - task: ["billing.*"]
        #     default: enabled=false

  task_resource_defaults:
    task_resources:
      limits:
        # No task grows past this, and the chart's value is 1Gi. It must fit on your largest node.
        # It replaces any limit of yours, even a higher one.
        memory: 64Gi
