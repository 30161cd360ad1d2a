# From the repository's root:
#   CGO_ENABLED=0 GOOS=linux go build -o bin/podenroll ./cmd/podenroll
#   docker build -f examples/deploy/Dockerfile -t IMAGE .
FROM scratch
# On the PATH, for "kubectl exec AGENT_POD -- podenroll status".
ENV PATH=/usr/local/bin
COPY bin/podenroll /usr/local/bin/
COPY examples/authz/bpf/authz.o /
ENTRYPOINT ["/usr/local/bin/podenroll"]
