// A small mesh. A pod's admin port takes packets only from meshed pods of its own
// namespace on this node, and no pod may send to the mesh's control port. A real
// one would follow IPv6 extension headers and VLAN tags, and verify sources.
//
// Rebuild mesh.o with: go generate ./examples/mesh/...

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define ADMIN_PORT 9901
#define CONTROL_PORT 15010

#define FRAGMENT_OFFSET 0x1fff
#define LONGEST_HEADERS (ETH_HLEN + 60 + 4)

// An IPv4 address has its IPv6 form, ::ffff:a.b.c.d.
struct address {
	__be32 words[4];
};

// The hash of a namespace's name.
struct identity {
	__u64 words[2];
};

// Both maps are pinned, so every version of the programs reads the same entries.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
	__type(key, struct address);
	__type(value, struct identity);
} by_address SEC(".maps");

// For programs on sockets, which know a network namespace's cookie before any
// address. Those below see packets, and do not read it.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
	__type(key, __u64);
	__type(value, struct identity);
} by_cookie SEC(".maps");

static __always_inline __u16 port_at(__u8 protocol, __be16 *ports, void *end)
{
	if ((protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) || (void *)(ports + 2) > end)
		return 0;
	return bpf_ntohs(ports[1]);
}

// port_v4 and port_v6 return a packet's destination port, or 0 if it has none.
static __always_inline __u16 port_v4(struct iphdr *ip, void *end)
{
	if ((void *)(ip + 1) > end || (ip->frag_off & bpf_htons(FRAGMENT_OFFSET)))
		return 0;
	return port_at(ip->protocol, (void *)ip + ip->ihl * 4, end);
}

static __always_inline __u16 port_v6(struct ipv6hdr *ip, void *end)
{
	if ((void *)(ip + 1) > end)
		return 0;
	return port_at(ip->nexthdr, (void *)(ip + 1), end);
}

static __always_inline int authorize(struct address *from, struct address *to)
{
	struct identity *client = bpf_map_lookup_elem(&by_address, from);
	struct identity *server = bpf_map_lookup_elem(&by_address, to);

	if (client && server && client->words[0] == server->words[0] && client->words[1] == server->words[1])
		return XDP_PASS;
	return XDP_DROP;
}

SEC("xdp")
int mesh_in_v4(struct xdp_md *ctx)
{
	struct iphdr *ip = (void *)(long)ctx->data + ETH_HLEN;

	if (port_v4(ip, (void *)(long)ctx->data_end) != ADMIN_PORT)
		return XDP_PASS;
	struct address from = {{0, 0, bpf_htonl(0xffff), ip->saddr}};
	struct address to = {{0, 0, bpf_htonl(0xffff), ip->daddr}};

	return authorize(&from, &to);
}

SEC("xdp")
int mesh_in_v6(struct xdp_md *ctx)
{
	struct ipv6hdr *ip = (void *)(long)ctx->data + ETH_HLEN;

	if (port_v6(ip, (void *)(long)ctx->data_end) != ADMIN_PORT)
		return XDP_PASS;
	struct address from = *(struct address *)&ip->saddr;
	struct address to = *(struct address *)&ip->daddr;

	return authorize(&from, &to);
}

enum { STAGE_V4, STAGE_V6, STAGES };

// The kernel empties such an array when its last descriptor closes. The backend
// pins it for as long as mesh_in is attached.
struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, STAGES);
	__type(key, __u32);
	__array(values, int(struct xdp_md *));
} stages SEC(".maps") = {
	.values = {[STAGE_V4] = mesh_in_v4, [STAGE_V6] = mesh_in_v6},
};

// mesh_in hands what the pod receives to the stage for its protocol.
SEC("xdp")
int mesh_in(struct xdp_md *ctx)
{
	struct ethhdr *eth = (void *)(long)ctx->data;

	if ((void *)(eth + 1) > (void *)(long)ctx->data_end)
		return XDP_PASS;
	if (eth->h_proto == bpf_htons(ETH_P_IP))
		bpf_tail_call(ctx, &stages, STAGE_V4);
	else if (eth->h_proto == bpf_htons(ETH_P_IPV6))
		bpf_tail_call(ctx, &stages, STAGE_V6);
	return XDP_PASS;
}

// mesh_out sees what the pod sends. It needs neither the maps nor mesh_in.
SEC("tc")
int mesh_out(struct __sk_buff *skb)
{
	bpf_skb_pull_data(skb, skb->len < LONGEST_HEADERS ? skb->len : LONGEST_HEADERS);
	void *ip = (void *)(long)skb->data + ETH_HLEN, *end = (void *)(long)skb->data_end;
	__u16 port = 0;

	if (skb->protocol == bpf_htons(ETH_P_IP))
		port = port_v4(ip, end);
	else if (skb->protocol == bpf_htons(ETH_P_IPV6))
		port = port_v6(ip, end);
	return port == CONTROL_PORT ? TC_ACT_SHOT : TC_ACT_UNSPEC;
}

char LICENSE[] SEC("license") = "Apache-2.0";
