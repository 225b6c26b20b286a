# Lets propeller resize running pods, for the policy key resize. The flyte-core chart's own role
# already allows that, so apply this only if you have narrowed propeller's role.
# Change the subject if your service account or its namespace has another name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flyte-oom-resize
rules:
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flyte-oom-resize
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: flyte-oom-resize
subjects:
  - kind: ServiceAccount
    name: flytepropeller
    namespace: flyte
