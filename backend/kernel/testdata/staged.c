// The example's decision on inbound packets, behind two tail calls. A packet passes
// if either call fails.

#include "../../../examples/authz/bpf/authz.c"

int middle(struct __sk_buff *skb);

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, int(struct __sk_buff *));
} outer SEC(".maps") = {.values = {middle}};

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, int(struct __sk_buff *));
} inner SEC(".maps") = {.values = {authz_inbound}};

// The second array is reached only through a function.
static __attribute__((noinline)) int call_inner(struct __sk_buff *skb)
{
	bpf_tail_call(skb, &inner, 0);
	return skb->len ? TC_ACT_UNSPEC : TC_ACT_SHOT;
}

SEC("tc")
int middle(struct __sk_buff *skb)
{
	return call_inner(skb);
}

SEC("tc")
int entry(struct __sk_buff *skb)
{
	bpf_tail_call(skb, &outer, 0);
	return TC_ACT_UNSPEC;
}
