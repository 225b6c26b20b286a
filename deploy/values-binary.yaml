# Values for the flyte-binary chart, v1.16.8. They merge with your own, so pass them last.

deployment:
  # Name the place to which you pushed the image.
  image:
    repository: flyte-binary-oom
    tag: 0.3.0

configuration:
  inline:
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

    task_resources:
      limits:
        # No task grows past this, and Flyte's own value is 1Gi. It must fit on your largest node.
        # It replaces any limit of yours, even a higher one.
        memory: 64Gi
