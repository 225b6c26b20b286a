# Values for the flyte-core chart, v1.16.8. Pass them after your own; see docs/operators.md.

flytepropeller:
  # The image from deploy/Dockerfile. The webhook and the manager's shards use it too.
  image:
    repository: registry.example.com/flyte-oom/flytepropeller
    tag: v1.16.8-oom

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
      # docs/policy.md lists the keys.
      oom:
        mode: enforce
        max-memory: 64Gi
        # Every task gets three retries that only an OOM can spend, each with twice the memory.
        # With no default, only tasks that have a policy of their own change.
        default: retries=3
        # Name the tasks that must not run twice:
        # overrides:
        #   - task: ["billing.*"]
        #     default: retries=0,learn=off

  task_resource_defaults:
    task_resources:
      limits:
        # No task grows past this, and the chart's value is 1Gi. It must fit on your largest node.
        memory: 64Gi

# The chart gives each project a ResourceQuota in each domain, of 3000Mi or 4000Mi and 2 to 5 CPUs. All
# of the project's running pods share it, so keep the memory well above max-memory.
#
# Helm replaces this list whole. If your values have a customData, as the chart's EKS and GCP values do
# for cloud roles, delete this block and raise the quotas there instead.
cluster_resource_manager:
  config:
    cluster_resources:
      customData:
        - production:
            - projectQuotaCpu: {value: "64"}
            - projectQuotaMemory: {value: 256Gi}
        - staging:
            - projectQuotaCpu: {value: "64"}
            - projectQuotaMemory: {value: 256Gi}
        - development:
            - projectQuotaCpu: {value: "64"}
            - projectQuotaMemory: {value: 256Gi}
