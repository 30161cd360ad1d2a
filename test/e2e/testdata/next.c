// The example's next version, for upgrades. Each program denies one more port,
// which tells by packets that it is the one that runs.

#include "../../../examples/authz/bpf/authz.c"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 256);
	__type(key, __u64);
	__type(value, __u32);
} enrolled SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, __u32);
} room_for_one SEC(".maps");

SEC("tc")
int next_in(struct __sk_buff *skb)
{
	__u16 port = skb_port(skb);

	return port == DENIED_INBOUND || port == DENIED_INBOUND + 1 ? TC_ACT_SHOT : TC_ACT_UNSPEC;
}

SEC("tc")
int next_out(struct __sk_buff *skb)
{
	__u16 port = skb_port(skb);

	return port == DENIED_OUTBOUND || port == DENIED_OUTBOUND + 1 ? TC_ACT_SHOT : TC_ACT_UNSPEC;
}

// gated_out lets everything out of a pod that is not in its control map, so a
// swap that comes before the entry shows as a leak.
SEC("tc")
int gated_out(struct __sk_buff *skb)
{
	__u64 cookie = bpf_get_netns_cookie(skb);

	if (!bpf_map_lookup_elem(&enrolled, &cookie))
		return TC_ACT_UNSPEC;
	return skb_port(skb) == DENIED_OUTBOUND ? TC_ACT_SHOT : TC_ACT_UNSPEC;
}
