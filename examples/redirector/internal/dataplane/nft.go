// Package dataplane has the redirector's three steps, and what they do with the command nft.
package dataplane

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"strings"

	"github.com/podenroll/podenroll/backend"
)

// NFT is the real [PodTables] and [HostSet]. Each change is one transaction.
type NFT struct{}

const (
	table = "ip redirector"
	// hostTable can be applied any number of times. The kubelet's probes come from root.
	hostTable = `add table ` + table + `
add set ` + table + ` pods { type ipv4_addr; }
add chain ` + table + ` probes { type nat hook postrouting priority 99; }
flush chain ` + table + ` probes
add rule ` + table + ` probes meta skuid 0 ip daddr @pods snat to ` + ProbeSource + "\n"
)

var (
	errAbsent = errors.New("no such table or element")
	comment   = regexp.MustCompile(`comment "([^"]*)"`)
)

// Rules implements [PodTables]. Each rule has its own text for a comment, since versions of nft
// differ in how they print it.
func (NFT) Rules(ctx context.Context, pod backend.StepPod) (rules []string, exists bool, err error) {
	var listing string
	err = pod.Netns.Do(func() (err error) {
		listing, err = nft(ctx, "list table "+table)
		return err
	})
	if errors.Is(err, errAbsent) {
		return nil, false, nil
	}
	for _, match := range comment.FindAllStringSubmatch(listing, -1) {
		rules = append(rules, match[1])
	}
	return rules, true, err
}

// Replace implements [PodTables].
func (NFT) Replace(ctx context.Context, pod backend.StepPod, rules []string) error {
	script := []string{"add table " + table, "delete table " + table}
	if len(rules) > 0 {
		script = append(script, "add table "+table, "add chain "+table+" inbound { type nat hook prerouting priority -100; }")
	}
	for _, rule := range rules {
		script = append(script, fmt.Sprintf("add rule %s inbound %s comment %q", table, rule, rule))
	}
	return pod.Netns.Do(func() error {
		_, err := nft(ctx, strings.Join(script, "\n"))
		return err
	})
}

// Has implements [HostSet].
func (NFT) Has(ctx context.Context, ip netip.Addr) (bool, error) {
	_, err := nft(ctx, "get "+element(ip))
	if errors.Is(err, errAbsent) {
		return false, nil
	}
	return err == nil, err
}

// Add implements [HostSet].
func (NFT) Add(ctx context.Context, ip netip.Addr) error {
	_, err := nft(ctx, hostTable+"add "+element(ip))
	return err
}

// Delete implements [HostSet].
func (NFT) Delete(ctx context.Context, ip netip.Addr) error {
	_, err := nft(ctx, hostTable+"add "+element(ip)+"delete "+element(ip))
	return err
}

func element(ip netip.Addr) string { return fmt.Sprintf("element %s pods { %s }\n", table, ip) }

// nft runs a script in the network namespace of the calling thread.
func nft(ctx context.Context, script string) (string, error) {
	cmd := exec.CommandContext(ctx, "nft", strings.TrimSpace(script))
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	out, err := cmd.CombinedOutput()
	if err == nil {
		return string(out), nil
	}
	complaint, _, _ := strings.Cut(string(out), "\n")
	if strings.HasPrefix(complaint, "Error:") && strings.Contains(complaint, "No such file or directory") {
		err = errAbsent
	}
	return "", fmt.Errorf("nft: %w: %s", err, complaint)
}
