package main

import (
	"testing"

	"github.com/spf13/cobra"
)

func TestAGapIsAcceptedOnlyWithItsFlag(t *testing.T) {
	for want, args := range map[bool][]string{false: nil, true: {"--xdp-reattach"}} {
		o, cmd := &agentOptions{}, &cobra.Command{}
		o.addFlags(cmd)
		if err := cmd.ParseFlags(args); err != nil {
			t.Fatal(err)
		}
		if got := o.kernelConfig().XDPReattach; got != want {
			t.Errorf("with %q, XDPReattach is %t", args, got)
		}
	}
}
