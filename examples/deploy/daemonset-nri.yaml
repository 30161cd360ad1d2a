# The agent with the NRI gate, for Kubernetes 1.30 or later. Apply it instead of
# daemonset.yaml, after rbac.yaml. Build the image from the Dockerfile beside this file,
# and put its name below.
#
# Pods start unasked while the agent is down, unless containerd's configuration has
# these lines. Read docs/reference/gate-nri.md first: they hold every other pod of the node too.
#
#   [plugins."io.containerd.nri.v1.nri".default_validator]
#     enable = true
#     required_plugins = ["podenroll"]
#     tolerate_missing_plugins_annotation = "tolerate-missing-nri-plugins.noderesource.dev"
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
      # Lets this pod start while the plugin that containerd requires is away.
      annotations:
        tolerate-missing-nri-plugins.noderesource.dev: "true"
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
            - --gate=nri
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
            # The folder, since the runtime makes a new socket at each start.
            - name: nri
              mountPath: /var/run/nri
              readOnly: true
      volumes:
        - name: bpffs
          hostPath: {path: /sys/fs/bpf, type: Directory}
        - name: netns
          hostPath: {path: /var/run/netns, type: DirectoryOrCreate}
        - name: recordings
          hostPath: {path: /var/log/podenroll, type: DirectoryOrCreate}
        - name: nri
          hostPath: {path: /var/run/nri, type: Directory}
