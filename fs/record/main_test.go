package record

import (
	"errors"
	"flag"
	"testing"
)

// TestMain fixes the seed of the property tests. The command line can give another.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	m.Run()
}
