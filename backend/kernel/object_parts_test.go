package kernel

import (
	"encoding/hex"
	"net/netip"
	"reflect"
	"testing"

	"github.com/cilium/ebpf"
)

func TestAnObjectsPlanHasMapsFirstAndThenThePartsInOrder(t *testing.T) {
	cfg := Config{ControlMap: &ebpf.Map{}, TC: &ebpf.Program{}}
	entries := []string{"control", "ip-map"}
	want := []Part{{Name: "control"}, {Name: "ip-map"}, {Name: "tc", After: entries}, {Name: "b", After: entries}, {Name: "a", After: entries}}
	if got := cfg.planWith(true, []Part{{Name: "b"}, {Name: "a"}}); !reflect.DeepEqual(got, want) {
		t.Errorf("the plan is %+v", got)
	}
}

func TestAnIPsKey(t *testing.T) {
	for _, test := range []struct {
		ip   string
		size uint32
		want string
	}{
		{"10.0.0.7", 4, "0a000007"},
		{"10.0.0.7", 16, "00000000000000000000ffff0a000007"},
		{"fd00::7", 4, ""},
		{"fd00::7", 16, "fd000000000000000000000000000007"},
	} {
		if got := hex.EncodeToString(ipKey(netip.MustParseAddr(test.ip), test.size)); got != test.want {
			t.Errorf("%s in %d bytes is %q, want %q", test.ip, test.size, got, test.want)
		}
	}
}
