#include <asm/byteorder.h>
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/pkt_cls.h>

// no_ping drops ICMP over IPv4, and hands every other packet on.
__attribute__((section("tc"))) int no_ping(struct __sk_buff *skb)
{
	struct ethhdr *eth = (void *)(long)skb->data;
	struct iphdr *ip = (void *)(eth + 1);

	if ((void *)(ip + 1) > (void *)(long)skb->data_end)
		return TC_ACT_UNSPEC;
	if (eth->h_proto == __cpu_to_be16(ETH_P_IP) && ip->protocol == IPPROTO_ICMP)
		return TC_ACT_SHOT;
	return TC_ACT_UNSPEC;
}
