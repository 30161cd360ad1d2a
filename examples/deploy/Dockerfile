# From the repository's root; the first step builds with the versions of go.newest.mod:
#   make image-binary
#   docker build -f examples/deploy/Dockerfile -t IMAGE .
FROM scratch
# On the PATH, for "kubectl exec AGENT_POD -- podenroll status".
ENV PATH=/usr/local/bin
COPY bin/podenroll /usr/local/bin/
# The agent installs the plugin that lies beside it.
COPY bin/podenroll-cni /usr/local/bin/
COPY examples/authz/bpf/authz.o /
ENTRYPOINT ["/usr/local/bin/podenroll"]
