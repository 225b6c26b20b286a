# Selects oom-pod for one project and domain; see values-one-project.yaml.
#   flytectl update plugin-override --attrFile deploy/plugin-override.yaml
#
# missing_plugin_behavior 1 is USE_DEFAULT: after a rollback, tasks run on the stock plugin.
# With 0 they would fail.
project: flytesnacks
domain: development
overrides:
  - task_type: container
    plugin_id: [oom-pod]
    missing_plugin_behavior: 1
  - task_type: python-task
    plugin_id: [oom-pod]
    missing_plugin_behavior: 1
  - task_type: raw-container
    plugin_id: [oom-pod]
    missing_plugin_behavior: 1
  - task_type: sidecar
    plugin_id: [oom-pod]
    missing_plugin_behavior: 1
