# Cleans one node. Delete the DaemonSet, and then for each node:
#   sed "s/THE_NODE/$node/" uninstall.yaml | kubectl create -f -
# Delete rbac.yaml once the Jobs are complete.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: podenroll-uninstall-
  namespace: podenroll
spec:
  template:
    spec:
      nodeName: THE_NODE
      restartPolicy: OnFailure
      serviceAccountName: podenroll
      hostNetwork: true
      hostPID: true
      tolerations:
        - operator: Exists
      containers:
        - name: uninstall
          image: registry.example/podenroll:dev
          args: [uninstall]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN, SYS_ADMIN, SYS_PTRACE]
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          volumeMounts:
            - name: bpffs
              mountPath: /sys/fs/bpf
              mountPropagation: HostToContainer
            - name: netns
              mountPath: /var/run/netns
              mountPropagation: HostToContainer
              readOnly: true
      volumes:
        - name: bpffs
          hostPath: {path: /sys/fs/bpf, type: Directory}
        - name: netns
          hostPath: {path: /var/run/netns, type: DirectoryOrCreate}
