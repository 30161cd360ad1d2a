package cni_test

import (
	"context"
	"debug/buildinfo"
	"debug/elf"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/types"

	"github.com/podenroll/podenroll/gate"
	"github.com/podenroll/podenroll/gate/cni/internal/wire"
)

const codeRefused = 100

func TestThePluginIsSmallAndStatic(t *testing.T) {
	n := &node{T: t}
	makefile, err := os.ReadFile("../../Makefile")
	n.must(err)
	if !strings.Contains(string(makefile), imageFlags+" -o bin/podenroll-cni") {
		t.Errorf("make image-binary does not build the plugin with %s", imageFlags)
	}
	file, err := os.Stat(pluginPath)
	n.must(err)
	if t.Logf("%d bytes", file.Size()); file.Size() >= 6e6 {
		t.Error("the plugin must be under 6 MB")
	}

	info, err := buildinfo.ReadFile(pluginPath)
	n.must(err)
	var modules []string
	for _, module := range info.Deps {
		modules = append(modules, module.Path)
	}
	allowed := []string{"github.com/containernetworking/cni", "github.com/vishvananda/netns", "golang.org/x/sys"}
	if !slices.Contains(modules, allowed[0]) || slices.ContainsFunc(modules, func(m string) bool { return !slices.Contains(allowed, m) }) {
		t.Errorf("the plugin links %q, and may link only %q", modules, allowed)
	}

	if runtime.GOOS == "linux" {
		binary, err := elf.Open(pluginPath)
		n.must(err)
		defer binary.Close()
		if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Error("the plugin needs a dynamic loader")
		}
	}
}

func TestEachCommandInEachVersionOfTheSpecification(t *testing.T) {
	for _, version := range []string{"0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"} {
		t.Run(version, func(t *testing.T) {
			n, rt := newNode(t, version), pod("shop")
			rt.CapabilityArgs = map[string]any{wire.AnnotationsCapability: map[string]string{"a": "b"}}
			bare, err := n.runtime.AddNetworkList(t.Context(), n.network(), rt)
			n.must(err)
			n.start()
			gated, err := n.runtime.AddNetworkList(t.Context(), n.network(), rt)
			n.must(err)
			if !reflect.DeepEqual(bare, gated) {
				t.Errorf("the result %+v became %+v", bare, gated)
			}

			want := []gate.Sandbox{{
				PodUID: "uid-1", Namespace: "shop", Name: "web", ID: "sandbox-1", NetnsPath: "/no/netns", Occasion: gate.Starting,
				IPs: []netip.Addr{netip.MustParseAddr("10.0.0.2"), netip.MustParseAddr("fd00::2")}, Annotations: map[string]string{"a": "b"},
			}}
			if version >= "0.4.0" {
				n.must(n.runtime.CheckNetworkList(t.Context(), n.network(), rt))
				want = append(want, want[0])
				want[1].Occasion = gate.Rechecking
			}
			n.must(n.runtime.DelNetworkList(t.Context(), n.network(), rt))
			admitted, released := n.keeper.calls()
			if !reflect.DeepEqual(admitted, want) || len(released) != 1 || released[0].PodUID != "uid-1" || released[0].ID != "sandbox-1" {
				t.Errorf("admitted %+v, and released %+v", admitted, released)
			}
		})
	}
}

func TestPrevResultIsPassedOnByteForByte(t *testing.T) {
	const previous = `{"cniVersion":"1.1.0", "ips":[{"address":"10.0.0.2/24"}], "fieldOfALaterVersion":1e3}`
	n := newNode(t, "1.1.0")
	n.start()
	entry := fmt.Sprintf(`{"cniVersion":"1.1.0","name":"pods","type":"podenroll-cni","socket":%q`, n.config.Socket)
	if out, err := runPlugin("ADD", entry+`,"prevResult":`+previous+`}`); err != nil || out != previous {
		t.Errorf("%v: %s", err, out)
	}
	if admitted, _ := n.keeper.calls(); len(admitted) != 1 || admitted[0].Annotations != nil {
		t.Errorf("without the capability the annotations are not unknown: %+v", admitted)
	}
	for rest, want := range map[string]string{
		`}`: "there is no prevResult", `,"prevResult":{"ips":[{"address":"x"}]}}`: "cannot read prevResult", `,"exempt":7}`: "cannot read the plugin's configuration",
	} {
		if out, err := runPlugin("ADD", entry+rest); err == nil || !strings.Contains(out, want) {
			t.Errorf("%s: %v: %s", rest, err, out)
		}
	}
}

func TestARefusalHoldsThePodAndNamesTheStep(t *testing.T) {
	n := newNode(t, "1.0.0")
	n.config.FailOpen = true // which is only for a daemon that is away
	n.start()
	n.must(n.add(pod("shop")))
	n.keeper.setAnswer(func(context.Context) error {
		return errors.New("xdp.attach: \x1b[2Jbusy" + strings.Repeat("!", wire.MaxSize))
	})
	n.wantHeld(n.runtime.CheckNetworkList(t.Context(), n.network(), pod("shop")), codeRefused, "xdp.attach")
	n.wantHeld(n.add(pod("shop")), codeRefused, `the pod is held: xdp.attach: \x1b[2Jbusy`)
}

func TestARefusalTellsOfANetnsFolderThatIsNotMounted(t *testing.T) {
	n, rt := newNode(t, "1.0.0"), pod("shop")
	n.keeper.setAnswer(func(context.Context) error { return errors.New("no sandbox") })
	n.start()
	n.wantHeld(n.add(rt), codeRefused, `no sandbox; the daemon does not see "/no/netns": mount the host's "/no"`)
	rt.NetNS = n.primary()
	if err := n.add(rt); err == nil || strings.Contains(err.Error(), "mount") {
		t.Errorf("with a path that exists: %v", err)
	}
}

func TestAPodWithoutAUIDPassesOnlyAGateThatFailsOpen(t *testing.T) {
	n, withoutUID := newNode(t, "1.0.0"), pod("shop")
	withoutUID.Args = withoutUID.Args[:2]
	stop := n.start()
	n.wantHeld(n.add(withoutUID), codeRefused, "K8S_POD_UID, which the gate needs: upgrade the runtime")
	stop()
	n.config.FailOpen = true
	n.start()
	n.must(n.add(withoutUID))
}

func TestWhileTheDaemonIsAway(t *testing.T) {
	n := newNode(t, "1.1.0")
	n.start()()
	n.wantHeld(n.add(pod("shop")), types.ErrTryAgainLater, "try again later")

	n.must(n.add(pod("kube-system")))
	n.must(n.add(&libcni.RuntimeConf{ContainerID: "no-pod", NetNS: "/no/netns", IfName: "eth0"}))
	n.must(n.runtime.DelNetworkList(t.Context(), n.network(), pod("shop")))
	n.must(n.runtime.GetStatusNetworkList(t.Context(), n.network()))
	n.must(n.runtime.GCNetworkList(t.Context(), n.network(), &libcni.GCArgs{}))

	n.config.Exempt = []string{}
	n.start()()
	n.wantHeld(n.add(pod("kube-system")), types.ErrTryAgainLater, "try again later")

	n.config.FailOpen = true
	n.start()()
	n.must(n.add(pod("shop")))
}

func TestAnExemptPodIsNotAskedAbout(t *testing.T) {
	n := newNode(t, "1.0.0")
	n.config.Exempt = []string{"infra"}
	n.start()
	n.must(n.add(pod("infra")))
	exempt := n.keeper.admits()
	n.must(n.add(pod("kube-system")))
	if exempt != 0 || n.keeper.admits() != 1 {
		t.Errorf("%d questions for the exempt pod, and %d in all", exempt, n.keeper.admits())
	}
}

func TestTheNextDaemonAnswersWhatTheLastOneLeft(t *testing.T) {
	n := newNode(t, "1.0.0")
	n.config.Wait = time.Minute
	n.keeper.setAnswer(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
	stop := n.start()
	added := make(chan error, 1)
	go func() { added <- n.add(pod("shop")) }()
	n.eventually("the first daemon is asked", func() bool { return n.keeper.admits() == 1 })
	stop()
	n.keeper.setAnswer(nil)
	n.start()
	if err := <-added; err != nil || n.keeper.admits() != 2 {
		t.Errorf("%v, after %d questions", err, n.keeper.admits())
	}
}

func TestDELNeverFails(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "none")
	for _, test := range []struct{ stdin, env string }{
		{``, "A="},
		{`garbage`, "A="},
		{`{"cniVersion":"9.0.0","name":"pods"}`, "A="},
		{`{"cniVersion":"1.0.0","name":"pods","socket":7}`, "A="},
		{fmt.Sprintf(`{"cniVersion":"1.0.0","name":"pods","socket":%q}`, socket), "A="},
		{fmt.Sprintf(`{"cniVersion":"1.0.0","name":"pods","socket":%q}`, socket), "CNI_IFNAME="},
	} {
		out, err := runPlugin("DEL", test.stdin, test.env)
		if _, addErr := runPlugin("ADD", test.stdin, test.env); err != nil || out != "" || addErr == nil {
			t.Errorf("%+v: DEL gave %v and %q, and ADD %v", test, err, out, addErr)
		}
	}
}

func TestOnlyAClearYesFromAnotherDaemonPasses(t *testing.T) {
	for answer, code := range map[string]uint{
		`{"version":7,"ok":true,"later":[]}`: 0,
		`{"version":7,"verdict":"pass"}`:     codeRefused,
		`{"ok":true}`:                        types.ErrDecodingFailure,
		`HTTP/1.1 200 OK`:                    types.ErrDecodingFailure,
		`{"version":1,"ok":true`:             types.ErrTryAgainLater,
	} {
		n := newNode(t, "1.0.0")
		n.start()()
		listener, err := net.Listen("unix", n.config.Socket)
		n.must(err)
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				_, _ = wire.Read[wire.Request](conn)
				fmt.Fprint(conn, answer)
				conn.Close()
			}
		}()
		if err := n.add(pod("shop")); code == 0 {
			n.must(err)
		} else {
			n.wantHeld(err, code, "the pod is held")
		}
		listener.Close()
	}
}
