// The next version's programs, one for a cgroup, and a map for --ip-map that a
// test can read.

#include "next.c"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 256);
	__type(key, __u32);
	__type(value, __u32);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} by_ip SEC(".maps");

SEC("cgroup/connect4")
int may_connect(struct bpf_sock_addr *address)
{
	return address->user_port != bpf_htons(DENIED_OUTBOUND);
}
