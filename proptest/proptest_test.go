package proptest

import (
	"flag"
	"os"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// runs sets how many histories a test runs, and seeds them, unless rapid's
// flags or variables say otherwise.
func runs(t *testing.T, n int) {
	t.Helper()
	if testing.Short() {
		n *= 5 // rapid runs a fifth
	}
	setUnlessGiven(t, "rapid.checks", "RAPID_CHECKS", strconv.Itoa(n))
	setUnlessGiven(t, "rapid.seed", "RAPID_SEED", "1")
	setUnlessGiven(t, "rapid.nofailfile", "RAPID_NOFAILFILE", "true")
	setUnlessGiven(t, "rapid.shrinktime", "RAPID_SHRINKTIME", "200ms")
}

func setUnlessGiven(t *testing.T, name, variable, value string) {
	t.Helper()
	given := os.Getenv(variable) != ""
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == name })
	if given {
		return
	}
	// Going through the Value leaves the flag marked as not given.
	f := flag.Lookup(name).Value
	before := f.String()
	if err := f.Set(value); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := f.Set(before); err != nil {
			t.Error(err)
		}
	})
}

func TestCore(t *testing.T) {
	runs(t, 3000)
	Check(t, Config{Dir: os.Getenv("PROPTEST_DIR")})
}

func TestShell(t *testing.T) {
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
