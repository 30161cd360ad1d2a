# The least that the agent needs. It can change no pod's spec, and reads no
# secret. admission-policy.yaml confines its writes to its own node.
apiVersion: v1
kind: Namespace
metadata:
  name: podenroll
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
# GKE admits a system-node-critical pod outside kube-system only under a quota for
# that class. The number is no limit in practice.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: podenroll
  namespace: podenroll
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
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
