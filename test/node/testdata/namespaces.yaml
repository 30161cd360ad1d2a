apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    podenroll/mode: enforce
---
apiVersion: v1
kind: Namespace
metadata:
  name: restricted
  labels:
    podenroll/mode: enforce
    pod-security.kubernetes.io/enforce: restricted
