# From the repository's root:
#   CGO_ENABLED=0 GOOS=linux go build -o bin/podenroll ./cmd/podenroll
#   docker build -f examples/deploy/Dockerfile -t IMAGE .
FROM scratch
COPY bin/podenroll examples/authz/bpf/authz.o /
ENTRYPOINT ["/podenroll"]
