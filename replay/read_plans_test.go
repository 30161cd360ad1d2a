package replay_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/replay"
)

func TestPartsMayStandAfterTheStepsAndInAnyLetterCase(t *testing.T) {
	s, err := replay.Parse("f.yaml", []byte(`
steps:
  - create: shop/web
  - tamper: {pod: shop/web, remove: IPSet}
  - advance: 10s
  - expect: {pod: shop/web, has: [IPSET, xdp], calls: {ipset.attach: 2}}
parts: [XDP, {name: IPset, after: xdp}]
`))
	if err != nil {
		t.Fatal(err)
	}
	if report, err := replay.Play(t.Context(), s, replay.Options{}); err != nil || report.Failure != nil {
		t.Error(report.Failure, err)
	}
	plain := replay.Options{World: func() (backend.World, error) { return struct{ backend.World }{fake.NewKernel()}, nil }}
	if _, err := replay.Play(t.Context(), s, plain); err == nil || !strings.Contains(err.Error(), "PlanWorld") {
		t.Errorf("on a World without plans, got %v", err)
	}
}

func TestInvalidPlansNameTheLineAndTheCause(t *testing.T) {
	const steps = "\nsteps: [mark]"
	const withParts = "parts: [xdp, ipset]\nsteps:\n  - "
	for _, c := range []struct {
		text  string
		line  int
		cause string
	}{
		{"parts: []" + steps, 1, "at least one part"},
		{"parts: xdp" + steps, 1, "expected a list"},
		{"parts:\n  - xdp\n  - XDP" + steps, 3, `"xdp" is given twice`},
		{"parts: [ip.set]" + steps, 1, "no name for a part"},
		{"parts: [annotation]" + steps, 1, "no name for a part"},
		{"parts: [{every: 1s}]" + steps, 1, `needs "name"`},
		{"parts: [{name: a, after: [b]}, b]" + steps, 1, "not among the parts before it"},
		{"parts: [{name: xdp, durable: true}]" + steps, 1, "only a step can be durable"},
		{"parts: [xdp]\nparts: [tc]" + steps, 2, "given twice"},
		{"parts: [a" + strings.Repeat(", a", 256) + "]" + steps, 1, "limit of 256"},
		{"plans: [xdp]" + steps, 1, "plans by name"},
		{"plans: {default: [xdp]}" + steps, 1, "cannot be called"},
		{"plans:\n  a: [xdp]\n  A: [tc]" + steps, 3, "given twice"},
		{"mode: watch" + steps, 1, "unknown mode"},
		{"annotation: maybe" + steps, 1, "unknown truth value"},
		{"steps:\n  - fail: {op: ipset.attach, error: EIO}", 2, "unknown op"},
		{withParts + "fail: {op: ipsat.attach, error: EIO}", 3, `did you mean "ipset.attach"`},
		{withParts + "fail: {op: ipset.attach, error: EIO, interfaces: [0]}", 3, "does not go by interface"},
		{withParts + "fail: {op: xdp.attach, error: EIO, at: 1}", 3, "only steps have checkpoints"},
		{withParts + "fail: {op: ipset.attach, error: EIO, at: 0}", 3, "at least 1"},
		{withParts + "inject: {call: 1, fault: crash-after, at: 1}", 3, "crash-before or fail"},
		{withParts + "tamper: {pod: a/b, remove: proxy}", 3, "unknown remove"},
		{withParts + "create: {pod: a/b, plan: strict}", 3, "unknown plan"},
		{withParts + "metadata: {pod: a/b, label: app}", 3, "key=value"},
		{withParts + "lost: proxy", 3, "unknown part"},
	} {
		_, err := replay.Parse("f.yaml", []byte(c.text))
		var problem *replay.InputError
		if !errors.As(err, &problem) || problem.Line != c.line || !strings.Contains(problem.Cause, c.cause) {
			t.Errorf("%.60q: got %v, want %q on line %d", c.text, err, c.cause, c.line)
		}
	}
}
