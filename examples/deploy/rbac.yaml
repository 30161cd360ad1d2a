# The least that the agent needs. It can change no pod's spec, and reads no
# secret.
apiVersion: v1
kind: Namespace
metadata:
  name: podenroll
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podenroll
  namespace: podenroll
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podenroll
rules:
  # Which pods are wanted.
  - apiGroups: [""]
    resources: [pods, namespaces]
    verbs: [list, watch]
  # The annotation and the readiness condition.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # Failures, for kubectl describe. A patch counts a repeat.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podenroll
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: podenroll
subjects:
  - kind: ServiceAccount
    name: podenroll
    namespace: podenroll
