package plugin

import (
	"encoding/json"
	"net/netip"
	"strings"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"

	"github.com/podenroll/podenroll/gate/cni/internal/wire"
)

// config is the plugin's entry, with what the runtime adds to it.
type config struct {
	wire.Entry
	Network       string          `json:"name"`
	PrevResult    json.RawMessage `json:"prevResult"`
	RuntimeConfig struct {
		Annotations map[string]string `json:"io.kubernetes.cri.pod-annotations"`
	} `json:"runtimeConfig"`
}

func parseConfig(stdin []byte) (config, error) {
	conf := config{Entry: wire.Entry{Socket: wire.DefaultSocket}}
	if err := json.Unmarshal(stdin, &conf); err != nil {
		return conf, types.NewError(types.ErrDecodingFailure, "cannot read the plugin's configuration", err.Error())
	}
	return conf, nil
}

// sandboxIPs returns the addresses that the earlier plugins gave the sandbox. These
// fields of a result are the same in every version of the specification with chains.
func (c config) sandboxIPs() ([]netip.Addr, error) {
	if len(c.PrevResult) == 0 || string(c.PrevResult) == "null" {
		return nil, types.NewError(types.ErrInvalidNetworkConfig,
			"there is no prevResult: "+wire.PluginType+" must follow the plugin that makes the pod's interface", "")
	}
	var result struct {
		IPs []struct {
			Address netip.Prefix `json:"address"`
		} `json:"ips"`
	}
	if err := json.Unmarshal(c.PrevResult, &result); err != nil {
		return nil, types.NewError(types.ErrDecodingFailure, "cannot read prevResult", err.Error())
	}
	var ips []netip.Addr
	for _, ip := range result.IPs {
		if addr := ip.Address.Addr(); addr.IsValid() && !addr.IsLoopback() {
			ips = append(ips, addr.Unmap())
		}
	}
	return ips, nil
}

// newRequest returns a request that names the sandbox and its pod.
func newRequest(op wire.Op, conf config, args *skel.CmdArgs) wire.Request {
	// Not types.LoadArgs, which fails on an argument that is meant for another plugin.
	values := map[string]string{}
	for pair := range strings.SplitSeq(args.Args, ";") {
		key, value, _ := strings.Cut(pair, "=")
		values[key] = value
	}
	return wire.Request{
		Op: op, Network: conf.Network, DropIn: conf.DropIn,
		PodUID: values["K8S_POD_UID"], Namespace: values["K8S_POD_NAMESPACE"], Name: values["K8S_POD_NAME"],
		SandboxID: args.ContainerID, NetnsPath: args.Netns,
	}
}
