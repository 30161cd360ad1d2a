# The agent with the CNI gate, for Kubernetes 1.30 or later. docs/how-to/deploy.md is the
# manual. Apply rbac.yaml first. Build the image from the Dockerfile beside this file,
# and put its name below.
#
# The gate outlives this DaemonSet and holds new pods: remove it with uninstall.yaml.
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
      hostNetwork: true # programs also go on the host's end of a veth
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
            - --inbound=authz_inbound
            - --outbound=authz_out
            - --gate=cni
            - --record-dir=/var/log/podenroll
            # For nodes that join with this taint. It needs rbac-taint.yaml.
            # - --remove-taint=podenroll/not-ready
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
            timeoutSeconds: 10
            failureThreshold: 90
          # A restart in a burst of pods would hold them all, so only a minute of
          # silence counts.
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          # /readyz/strict would stop a roll-out at the first pod that fails.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 10
          # The request is the agent's share of a busy node's CPU, while starting pods
          # wait for it. A limit would throttle it just then.
          resources:
            requests: {cpu: 250m, memory: 128Mi}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN, NET_BROADCAST, SYS_ADMIN, SYS_PTRACE]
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
            # Up to 64 MiB of recordings, which outlive a crash and this pod.
            - name: recordings
              mountPath: /var/log/podenroll
            # The plugin, its entry in the runtime's chain, and the socket that it asks on.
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
        - name: recordings
          hostPath: {path: /var/log/podenroll, type: DirectoryOrCreate}
        - name: cni-bin
          hostPath: {path: /opt/cni/bin, type: DirectoryOrCreate}
        - name: cni-conf
          hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}
        - name: gate-socket
          hostPath: {path: /run/podenroll, type: DirectoryOrCreate}
