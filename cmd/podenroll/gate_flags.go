package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/podenroll/podenroll/gate/cni"
	"github.com/podenroll/podenroll/gate/nri"
)

// The values of --gate.
const (
	gateNone = ""
	gateCNI  = "cni"
	gateNRI  = "nri"
)

// cniPaths are the flags that tell where the CNI gate lies.
type cniPaths struct{ confDir, binDir, socket string }

func (p *cniPaths) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&p.confDir, "cni-conf-dir", cni.DefaultConfDir, "the runtime's folder of CNI configurations")
	flags.StringVar(&p.binDir, "cni-bin-dir", cni.DefaultBinDir, "the runtime's folder of CNI plugins")
	flags.StringVar(&p.socket, "gate-socket", cni.DefaultSocket, "where the CNI plugin asks the agent; the path must be the same on the host")
	cobra.CheckErr(errors.Join(cmd.MarkFlagDirname("cni-conf-dir"), cmd.MarkFlagDirname("cni-bin-dir")))
}

func (p cniPaths) config() cni.Config {
	return cni.Config{ConfDir: p.confDir, BinDir: p.binDir, Socket: p.socket}
}

// checkCNIConfig finds what is wrong with a Config that was made from flags.
func checkCNIConfig(config cni.Config) error {
	// In a Config, empty would silently mean the default.
	switch "" {
	case config.ConfDir:
		return errors.New("--cni-conf-dir is empty")
	case config.BinDir:
		return errors.New("--cni-bin-dir is empty")
	case config.Socket:
		return errors.New("--gate-socket is empty")
	}
	if err := config.Validate(); err != nil {
		return errors.New(cniFieldsAsFlags.Replace(err.Error()))
	}
	return nil
}

var cniFieldsAsFlags = strings.NewReplacer(
	"cni: Config.Socket", "--gate-socket", "cni: Config.Exempt", "--gate-exempt", "cni: Config.Wait", "--gate-wait",
)

// gateChoice are the flags that tell which gate is meant, and where it lies.
type gateChoice struct {
	kind        string
	paths       cniPaths
	trustBinDir bool
	nriSocket   string
}

func (g *gateChoice) addFlags(cmd *cobra.Command, usage string) {
	flags := cmd.Flags()
	flags.StringVar(&g.kind, "gate", gateNone, usage)
	flags.StringVar(&g.nriSocket, "nri-socket", nri.DefaultSocket, "the runtime's NRI socket")
	flags.BoolVar(&g.trustBinDir, "cni-trust-bin-dir", false, "accept a --cni-bin-dir that lacks the primary CNI's first plugin, for a runtime with several")
	g.paths.addFlags(cmd)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("gate", cobra.FixedCompletions([]string{gateCNI, gateNRI}, cobra.ShellCompDirectiveNoFileComp)))
}

func (g *gateChoice) config() cni.Config {
	config := g.paths.config()
	config.TrustBinDir = g.trustBinDir
	return config
}

func (g *gateChoice) check() error {
	switch {
	case g.kind != gateNone && g.kind != gateCNI && g.kind != gateNRI:
		return fmt.Errorf("--gate must be %s or %s, not %q", gateCNI, gateNRI, g.kind)
	case g.nriSocket == "":
		return errors.New("--nri-socket is empty")
	}
	return checkCNIConfig(g.paths.config())
}
