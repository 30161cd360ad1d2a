# Apply rbac.yaml first. Build the image from the Dockerfile beside this file, and
# put its name below.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: podenroll
  namespace: podenroll
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: podenroll
  # No surge: one agent holds a node's pin folder, and pods stay enforced while
  # there is none.
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: podenroll
    spec:
      serviceAccountName: podenroll
      hostNetwork: true # TC goes on the host's end of each veth
      hostPID: true # pods' namespaces are found in /proc
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: registry.example/podenroll:dev
          args:
            - agent
            - --object=/authz.o
            - --xdp=authz_in
            - --tc=authz_out
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 9737
          # The agent may wait 63 s for the pin folder before it listens.
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            failureThreshold: 45
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
          # /readyz/strict would stop a roll-out at the first pod that fails.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN, SYS_ADMIN, SYS_PTRACE]
            # The runtimes' own profiles forbid writing to /sys/fs/bpf and looking
            # at other containers' processes.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          volumeMounts:
            - name: bpffs
              mountPath: /sys/fs/bpf
              mountPropagation: HostToContainer
            # For sandboxes that hold no process yet.
            - name: netns
              mountPath: /var/run/netns
              mountPropagation: HostToContainer
              readOnly: true
      volumes:
        - name: bpffs
          hostPath: {path: /sys/fs/bpf, type: Directory}
        - name: netns
          hostPath: {path: /var/run/netns, type: DirectoryOrCreate}
