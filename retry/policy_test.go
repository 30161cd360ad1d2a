package retry_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/podenroll/podenroll/retry"
)

func ExamplePolicy() {
	policy := retry.DefaultPolicy()
	for failures := 1; failures <= 8; failures++ {
		fmt.Print(policy.Wait(failures), " ")
	}
	fmt.Println("| fast:", policy.FastTime())
	// Output: 100ms 200ms 400ms 800ms 1.6s 3.2s 10s 10s | fast: 6.3s
}

func TestPolicyExtremes(t *testing.T) {
	huge := retry.Policy{Initial: time.Second, Factor: 1e300, Fast: math.MaxInt, Period: time.Hour}
	none := retry.Policy{Initial: time.Second, Factor: 2, Period: time.Minute}
	for name, c := range map[string][2]time.Duration{
		"a wait is capped":        {huge.Wait(1000), time.Hour},
		"the fast time saturates": {huge.FastTime(), math.MaxInt64},
		"no fast retries":         {none.Wait(1), time.Minute},
		"no fast time":            {none.FastTime(), 0},
		"least jitter":            {retry.DefaultPolicy().Spread(time.Second, 0), 900 * time.Millisecond},
		"middle jitter":           {retry.DefaultPolicy().Spread(time.Second, 0.5), time.Second},
		"more jitter":             {retry.DefaultPolicy().Spread(time.Second, 0.75), 1050 * time.Millisecond},
	} {
		if c[0] != c[1] {
			t.Errorf("%s: %v, want %v", name, c[0], c[1])
		}
	}
}

func TestValidateNamesTheField(t *testing.T) {
	for _, c := range []struct {
		field string
		spoil func(*retry.Policy)
	}{
		{"Initial", func(p *retry.Policy) { p.Initial = 0 }},
		{"Factor", func(p *retry.Policy) { p.Factor = 0.5 }},
		{"Factor", func(p *retry.Policy) { p.Factor = math.NaN() }},
		{"Fast", func(p *retry.Policy) { p.Fast = -1 }},
		{"Period", func(p *retry.Policy) { p.Period = -1 }},
		{"Jitter", func(p *retry.Policy) { p.Jitter = 1 }},
		{"Jitter", func(p *retry.Policy) { p.Jitter = math.NaN() }},
	} {
		policy := retry.DefaultPolicy()
		c.spoil(&policy)
		if err := policy.Validate(); err == nil || !strings.Contains(err.Error(), c.field) {
			t.Errorf("%+v: %v, want an error about %s", policy, err, c.field)
		}
	}
}
