# Lets propeller resize pods and read their use from the metrics API, for the policy keys learn and resize.
# flyte-oom values adds these rules on flyte-binary. Apply this file only if you have narrowed or replaced a chart's role.
#
# The subjects are the two charts' service accounts in a release named flyte. Change them if yours differ.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flyte-oom
rules:
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flyte-oom
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: flyte-oom
subjects:
  - kind: ServiceAccount
    name: flyte-flyte-binary
    namespace: flyte
  - kind: ServiceAccount
    name: flytepropeller
    namespace: flyte
