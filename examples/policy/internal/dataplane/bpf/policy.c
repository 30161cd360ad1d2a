// One group's policy: its pods take TCP and UDP only on the open ports, and on the
// ephemeral ones, to which replies come. A real one would track connections, and
// follow IPv6 extension headers and VLAN tags.
//
// Rebuild policy.o with: go generate ./examples/policy/...

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define FIRST_EPHEMERAL 32768

#define FRAGMENT_OFFSET 0x1fff
#define LONGEST_HEADERS (ETH_HLEN + 60 + 4)

// Each load has a map of its own, which the loader sizes and fills.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u16);
	__type(value, __u8);
} open_ports SEC(".maps");

SEC("tc")
int policy_in(struct __sk_buff *skb)
{
	bpf_skb_pull_data(skb, skb->len < LONGEST_HEADERS ? skb->len : LONGEST_HEADERS);
	void *header = (void *)(long)skb->data + ETH_HLEN, *end = (void *)(long)skb->data_end;
	__be16 *ports;
	__u8 protocol;

	if (skb->protocol == bpf_htons(ETH_P_IP)) {
		struct iphdr *ip = header;

		if ((void *)(ip + 1) > end || (ip->frag_off & bpf_htons(FRAGMENT_OFFSET)))
			return TC_ACT_UNSPEC;
		protocol = ip->protocol;
		ports = header + ip->ihl * 4;
	} else if (skb->protocol == bpf_htons(ETH_P_IPV6)) {
		struct ipv6hdr *ip = header;

		if ((void *)(ip + 1) > end)
			return TC_ACT_UNSPEC;
		protocol = ip->nexthdr;
		ports = (void *)(ip + 1);
	} else {
		return TC_ACT_UNSPEC;
	}
	if (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP)
		return TC_ACT_UNSPEC;
	if ((void *)(ports + 2) > end)
		return TC_ACT_SHOT;
	__u16 port = bpf_ntohs(ports[1]);

	return port >= FIRST_EPHEMERAL || bpf_map_lookup_elem(&open_ports, &port) ? TC_ACT_UNSPEC : TC_ACT_SHOT;
}

char LICENSE[] SEC("license") = "Apache-2.0";
