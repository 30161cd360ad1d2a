# Only for an agent with --remove-taint. A role cannot be narrowed to one node or one
# field, so apply admission-policy.yaml too: it leaves the agent nothing but the
# removal of that taint from its own node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podenroll-taint
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podenroll-taint
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: podenroll-taint
subjects:
  - kind: ServiceAccount
    name: podenroll
    namespace: podenroll
