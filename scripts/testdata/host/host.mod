// A daemon on the oldest versions that podenroll supports.
module example.com/host

go 1.24.2

require (
	github.com/cilium/ebpf v0.17.3
	github.com/prometheus/client_golang v1.21.0
	github.com/spf13/cobra v1.8.1
	golang.org/x/sys v0.35.0
	google.golang.org/grpc v1.70.0
	k8s.io/client-go v0.32.2
)
