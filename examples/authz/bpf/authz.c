// A small authorization dataplane: nobody may reach an enrolled pod's telnet
// port, and the pod may not reach anyone's SMTP port. It reads TCP and UDP over
// plain IPv4 and IPv6; a real one would follow IPv6 extension headers and VLAN
// tags too.
//
// Rebuild authz.o with: go generate ./examples/authz

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define DENIED_INBOUND 23
#define DENIED_OUTBOUND 25

#define FRAGMENT_OFFSET 0x1fff
#define LONGEST_HEADERS (ETH_HLEN + 60 + 4)

// destination_port returns a packet's TCP or UDP port, or 0 if it has none.
static __always_inline __u16 destination_port(void *data, void *end)
{
	struct ethhdr *eth = data;
	__be16 *ports;
	__u8 protocol;

	if ((void *)(eth + 1) > end)
		return 0;
	if (eth->h_proto == bpf_htons(ETH_P_IP)) {
		struct iphdr *ip = (void *)(eth + 1);

		if ((void *)(ip + 1) > end || (ip->frag_off & bpf_htons(FRAGMENT_OFFSET)))
			return 0;
		protocol = ip->protocol;
		ports = (void *)ip + ip->ihl * 4;
	} else if (eth->h_proto == bpf_htons(ETH_P_IPV6)) {
		struct ipv6hdr *ip = (void *)(eth + 1);

		if ((void *)(ip + 1) > end)
			return 0;
		protocol = ip->nexthdr;
		ports = (void *)(ip + 1);
	} else {
		return 0;
	}
	if ((protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) || (void *)(ports + 2) > end)
		return 0;
	return bpf_ntohs(ports[1]);
}

static __always_inline __u16 xdp_port(struct xdp_md *ctx)
{
	return destination_port((void *)(long)ctx->data, (void *)(long)ctx->data_end);
}

static __always_inline __u16 skb_port(struct __sk_buff *skb)
{
	// The headers need not be in the packet's linear part.
	bpf_skb_pull_data(skb, skb->len < LONGEST_HEADERS ? skb->len : LONGEST_HEADERS);
	return destination_port((void *)(long)skb->data, (void *)(long)skb->data_end);
}

// authz_inbound sees what the pod receives. TC_ACT_UNSPEC hands the packet on to
// the CNI's program, which TC_ACT_OK would skip.
SEC("tc")
int authz_inbound(struct __sk_buff *skb)
{
	return skb_port(skb) == DENIED_INBOUND ? TC_ACT_SHOT : TC_ACT_UNSPEC;
}

// authz_out sees what the pod sends.
SEC("tc")
int authz_out(struct __sk_buff *skb)
{
	return skb_port(skb) == DENIED_OUTBOUND ? TC_ACT_SHOT : TC_ACT_UNSPEC;
}

// authz_in is authz_inbound for the XDP hook, which some networks bypass.
SEC("xdp")
int authz_in(struct xdp_md *ctx)
{
	return xdp_port(ctx) == DENIED_INBOUND ? XDP_DROP : XDP_PASS;
}

char LICENSE[] SEC("license") = "Apache-2.0";
