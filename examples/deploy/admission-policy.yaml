# Confines the agent's writes, for Kubernetes 1.30 or later. By its role alone, the agent
# of one node could rewrite the labels, phase and IPs of every pod in the cluster.
#
# The first three variables repeat flags of the agent. Change them together.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podenroll
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods, pods/status, nodes]
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [events]
  matchConditions:
    - name: is-the-agent
      expression: request.userInfo.username == "system:serviceaccount:podenroll:podenroll"
  variables:
    - name: annotation # the key of --annotation
      expression: '"podenroll/enforced"'
    - name: condition # --condition
      expression: '"podenroll/enforced"'
    - name: taint # --remove-taint
      expression: '"podenroll/not-ready"'

    # The API server writes the node's name into the token of each pod.
    - name: node
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([""])[0]
    - name: kind
      expression: request.resource.resource
    - name: new
      expression: dyn(object)
    - name: old
      expression: dyn(oldObject)

    # Each of these lists the keys whose values differ, also those that come or go. So a
    # field that a later Kubernetes adds is guarded too.
    - name: changedMetadata
      expression: >-
        [variables.old.metadata, variables.new.metadata].map(side,
          side.filter(key, variables.old.metadata[?key] != variables.new.metadata[?key]))
    - name: changedAnnotations
      expression: >-
        [variables.old.metadata, variables.new.metadata].map(side,
          side.?annotations.orValue({}).filter(key,
            variables.old.metadata.?annotations[?key] != variables.new.metadata.?annotations[?key]))
    - name: changedSpec
      expression: >-
        [variables.old.spec, variables.new.spec].map(side,
          side.filter(key, variables.old.spec[?key] != variables.new.spec[?key]))
    - name: changedStatus
      expression: >-
        [variables.old.status, variables.new.status].map(side,
          side.filter(key, variables.old.status[?key] != variables.new.status[?key]))
  validations:
    - expression: variables.node != ""
      reason: Forbidden
      message: the agent's token is not that of a pod on a node

    - expression: variables.kind != "pods" || variables.old.spec.?nodeName.orValue("") == variables.node
      reason: Forbidden
      message: the agent may change only the pods of its own node
    - expression: >-
        variables.kind != "pods" ||
        variables.changedMetadata.all(keys, keys.all(key, key in ["annotations", "managedFields"])) &&
        variables.changedSpec.all(keys, size(keys) == 0) &&
        variables.changedStatus.all(keys, keys.all(key, key == "conditions"))
      reason: Forbidden
      message: the agent may change nothing of a pod but its annotation and its condition
    - expression: >-
        variables.kind != "pods" ||
        variables.changedAnnotations.all(keys, keys.all(key, key == variables.annotation))
      reason: Forbidden
      messageExpression: '"the agent may change no annotation but " + variables.annotation'
    # uninstall also removes what the agent wrote under an earlier --condition. Only the
    # agent's conditions have these reasons.
    - expression: >-
        variables.kind != "pods" ||
        variables.old.status.?conditions.orValue([]).filter(c, c.type != variables.condition &&
          (!(c.?reason.orValue("") in ["ProgramsAttached", "ProgramsMissing"]) ||
            variables.new.status.?conditions.orValue([]).exists(kept, kept.type == c.type))) ==
        variables.new.status.?conditions.orValue([]).filter(c, c.type != variables.condition)
      reason: Forbidden
      messageExpression: '"the agent may change no condition but " + variables.condition'

    - expression: variables.kind != "nodes" || variables.old.metadata.name == variables.node
      reason: Forbidden
      message: the agent may change only its own node
    - expression: >-
        variables.kind != "nodes" ||
        variables.changedMetadata.all(keys, keys.all(key, key == "managedFields")) &&
        variables.changedSpec.all(keys, keys.all(key, key == "taints")) &&
        variables.old.spec.?taints.orValue([]).filter(t, t.key != variables.taint) ==
        variables.new.spec.?taints.orValue([]).filter(t, t.key != variables.taint) &&
        variables.new.spec.?taints.orValue([]).all(t, t in variables.old.spec.?taints.orValue([]))
      reason: Forbidden
      messageExpression: '"the agent may do nothing to a node but remove the taint " + variables.taint'

    - expression: >-
        variables.kind != "events" ||
        [variables.old, variables.new].all(event, event == null ||
          event.?source.?component.orValue("") == "podenroll" && event.?source.?host.orValue("") == variables.node)
      reason: Forbidden
      message: the agent may write only Events whose source is podenroll on its own node
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podenroll
spec:
  policyName: podenroll
  validationActions: [Deny]
