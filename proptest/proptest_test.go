package proptest

import (
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// given has rapid's flags that the user has set, by flag or by variable.
var given = map[string]bool{}

// TestMain seeds every property, unless the user chooses a seed.
func TestMain(m *testing.M) {
	flag.Parse()
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	setDefault("seed", "1")
	setDefault("nofailfile", "true")
	setDefault("shrinktime", "200ms")
	setChecks(usualChecks)
	os.Exit(m.Run())
}

const usualChecks = 300

func setDefault(name, value string) {
	if !given["rapid."+name] && os.Getenv("RAPID_"+strings.ToUpper(name)) == "" {
		if err := flag.Set("rapid."+name, value); err != nil {
			panic(err)
		}
	}
}

func setChecks(n int) {
	if testing.Short() {
		n *= 5 // rapid runs a fifth
	}
	setDefault("checks", strconv.Itoa(n))
}

// runs sets how many histories a test runs.
func runs(t *testing.T, n int) {
	setChecks(n)
	t.Cleanup(func() { setChecks(usualChecks) })
}

func TestCore(t *testing.T) {
	runs(t, 3000)
	Check(t, Config{Dir: os.Getenv("PROPTEST_DIR")})
}

func TestPlans(t *testing.T) {
	runs(t, 1500)
	Check(t, Config{Plans: true, Dir: os.Getenv("PROPTEST_DIR")})
}

func TestShellWithPlans(t *testing.T) {
	needShell(t)
	runs(t, 100)
	Check(t, Config{Plans: true, Shell: true})
}

func TestShell(t *testing.T) {
	needShell(t)
	runs(t, 200)
	Check(t, Config{Shell: true})
}

func FuzzMachine(f *testing.F) {
	// MakeFuzz skips an input that runs out, so the seeds are long.
	for seed := range uint64(8) {
		f.Add(rapid.SliceOfN(rapid.Byte(), 1<<15, 1<<15).Example(int(seed)))
	}
	f.Fuzz(rapid.MakeFuzz(Property(Config{})))
}

func needShell(t *testing.T) {
	t.Helper()
	if !canRunShell {
		t.Skip("rapid runs a property in a synctest bubble only on Go 1.25 or later")
	}
}
