# Values for the flyte-core chart, v1.16.8. They merge with your own, so pass them last.

flytepropeller:
  # Name the place to which you pushed the image. The webhook and the manager use it too.
  image:
    repository: flytepropeller-oom
    tag: 0.3.0

configmap:
  core:
    plugins:
      oom:
        mode: enforce
        max-memory: 64Gi
        # Every task gets three retries that only an OOM or a full disk can spend, each with twice the size.
        # With no default, only tasks that have a policy of their own change.
        default: retries=3
        # Name the tasks that must not run twice:
        # overrides:
        #   - task: ["billing.*"]
        #     default: enabled=false

  task_resource_defaults:
    task_resources:
      limits:
        # No task grows past this, and Flyte's own value is 1Gi. It must fit on your largest node.
        # It replaces any limit of yours, even a higher one.
        memory: 64Gi
