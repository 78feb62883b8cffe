package topology_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"madfs/tests/ibsimtest"
)

func TestIbsimLoadsWhatIsWrittenAndIbnetdiscoverPrintsTheSame(t *testing.T) {
	fabric := read(t, `
vendid=0x2c9
devid=0xd2f0
sysimgguid=0x77
Switch 8 "a" # "rack=1 #2" enhanced port 0 lid 3 lmc 0
[3] "a"[4] # lid 0 1xDDR
[5] "b"[1] # lid 0 12xQDR
[6] "b"[2] # lid 0 4xEDR
sysimgguid=0x77
Switch 4 "b" # lid 4
sysimgguid=0x78
Hca 2 "dual"
[1] "a"[1] # lid 8 lmc 2 4xHDR
[2] "b"[3] # lid 12 lmc 0 4xFDR
sysimgguid=0x79
Rt 1 "gate"
[1] "b"[4]
`)
	fabric.Origin = &fabric.Nodes[0].Ports[0]
	fabric.Nodes[1].Description = "say \"hi\"\n\xff é\t"
	lines := func(text string) []string {
		_, text, _ = strings.Cut(text, "# Initiated")
		return slices.Sorted(strings.Lines(text))
	}
	for _, description := range []string{"host 1 mlx5_0 ", "row=b bus=9"} {
		fabric.Nodes[2].Description = description
		file := filepath.Join(t.TempDir(), "fabric.topo")
		if err := os.WriteFile(file, []byte(write(fabric)), 0o600); err != nil {
			t.Fatal(err)
		}
		printed, err := ibsimtest.Start(t, file, ibsimtest.WithoutOpenSM()).Command("ibnetdiscover").Output()
		if err != nil {
			t.Fatal(err)
		}
		// These would be refused as port options, so link lines have them blanked.
		want := strings.ReplaceAll(string(printed), `"row=b bus=9" lid`, `"row b bus 9" lid`)
		if !slices.Equal(lines(write(fabric)), lines(want)) {
			t.Errorf("wrote\n%s\nibnetdiscover prints\n%s", write(fabric), printed)
		}
	}
}
