# Cleans one node, after either gate. Delete the DaemonSet, and then for each node:
#   sed "s/THE_NODE/$node/" uninstall.yaml | kubectl create -f -
# Delete rbac.yaml once the Jobs are complete.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: podenroll-uninstall-
  namespace: podenroll
spec:
  template:
    metadata:
      # Lets this pod start while the plugin that containerd requires is away.
      annotations:
        tolerate-missing-nri-plugins.noderesource.dev: "true"
    spec:
      nodeName: THE_NODE
      restartPolicy: OnFailure
      serviceAccountName: podenroll
      hostNetwork: true
      hostPID: true
      priorityClassName: system-node-critical # a full node must not turn it away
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
            # What the CNI gate has left.
            - name: cni-bin
              mountPath: /opt/cni/bin
            - name: cni-conf
              mountPath: /etc/cni/net.d
            - name: gate-socket
              mountPath: /run/podenroll
      volumes:
        - name: bpffs
          hostPath: {path: /sys/fs/bpf, type: Directory}
        - name: netns
          hostPath: {path: /var/run/netns, type: DirectoryOrCreate}
        - name: cni-bin
          hostPath: {path: /opt/cni/bin, type: DirectoryOrCreate}
        - name: cni-conf
          hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}
        - name: gate-socket
          hostPath: {path: /run/podenroll, type: DirectoryOrCreate}
