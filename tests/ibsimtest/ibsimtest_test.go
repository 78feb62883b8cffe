package ibsimtest_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"madfs/tests/ibsimtest"
)

func TestStockToolsSeeTheFabricAcrossARestart(t *testing.T) {
	fabric := ibsimtest.Start(t, ibsimtest.Small, ibsimtest.OpenSMArgs("-s", "0"))
	for range 2 {
		if out, err := fabric.Command("sminfo").CombinedOutput(); err != nil || !strings.Contains(string(out), "SMINFO_MASTER") {
			t.Fatalf("sminfo: %v: %s", err, out)
		}
		out, err := fabric.CommandAt("host2", "smpquery", "-D", "nd", "0,1").CombinedOutput()
		if err != nil || !strings.Contains(string(out), "leaf1") {
			t.Fatalf("smpquery: %v: %s", err, out)
		}
		if attached := fabric.Console(t, "Attached"); strings.Count(attached, "host0") != 1 {
			t.Fatalf("want OpenSM alone attached, got %q", attached)
		}
		if said := fabric.Console(t, `Unlink "host3"`); said != "" {
			t.Fatalf("Unlink printed %q", said)
		}
		fabric.Restart(t)
	}
}

func TestBadNetFileIsExplained(t *testing.T) {
	ibsimtest.Start(t, ibsimtest.Small, ibsimtest.WithoutOpenSM()) // skips if ibsim is missing
	file := filepath.Join(t.TempDir(), "bad.net")
	if err := os.WriteFile(file, []byte("Hca 1 \"a\"\n[1] \"nowhere\"[1]\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := ibsimtest.Launch(file); err == nil || !strings.Contains(err.Error(), "nowhere") {
		t.Fatalf("got %v", err)
	}
}
