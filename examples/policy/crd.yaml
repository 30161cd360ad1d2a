apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: portpolicies.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: PortPolicy, plural: portpolicies}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                podLabels:
                  description: Selects the pods of the namespace that have all of these labels.
                  type: object
                  additionalProperties: {type: string}
                openPorts:
                  description: The TCP and UDP ports on which they may be reached.
                  type: array
                  items: {type: integer, minimum: 1, maximum: 65535}
