package mad

import (
	"strings"
	"testing"
)

func mustRate(t *testing.T, text string) Rate {
	t.Helper()
	rate, err := ParseRate(text)
	if err != nil {
		t.Fatal(err)
	}
	return rate
}

func TestActiveRate(t *testing.T) {
	fdr10 := payloadWith(t, MellanoxPortInfo, "LinkSpeedActive=1")
	for _, c := range []struct {
		portInfo string
		mellanox []byte
		want     string
	}{
		{"LinkWidthActive=1 LinkSpeedActive=1", nil, "1xSDR"},
		{"LinkWidthActive=8 LinkSpeedActive=2", fdr10, "12xDDR"},
		{"LinkWidthActive=4 LinkSpeedActive=4", nil, "8xQDR"},
		{"LinkWidthActive=2 LinkSpeedActive=4", fdr10, "4xFDR10"},
		{"LinkWidthActive=2 LinkSpeedActive=4 LinkSpeedExtActive=1", fdr10, "4xFDR"},
		{"LinkWidthActive=2 LinkSpeedActive=1 LinkSpeedExtActive=2", nil, "4xEDR"},
		{"LinkWidthActive=16 LinkSpeedExtActive=4", nil, "2xHDR"},
		{"LinkWidthActive=2 LinkSpeedExtActive=8", nil, "4xNDR"},
		{"LinkWidthActive=2 LinkSpeedExtActive=8 LinkSpeedExtActive2=1", nil, "4xXDR"},
		{"LinkWidthActive=2 LinkSpeedExtActive=8 LinkSpeedExtActive2=2", nil, "unknown"},
		{"LinkWidthActive=32 LinkSpeedActive=1", nil, "unknown"},
		{"LinkWidthActive=2 LinkSpeedActive=4 PortState=Down", nil, "unknown"},
	} {
		portInfo := payloadWith(t, PortInfo, "PortState=Active "+c.portInfo)
		if got := ActiveRate(portInfo, c.mellanox); got.String() != c.want || c.want == "unknown" && got != (Rate{}) {
			t.Errorf("%s is %s, want %s", c.portInfo, got, c.want)
		}
		if want := strings.HasSuffix(c.want, "QDR") || strings.HasSuffix(c.want, "FDR10"); MayBeFDR10(portInfo) != want {
			t.Errorf("%s: MayBeFDR10 is %v", c.portInfo, !want)
		}
	}
}

func TestBestRateIsWhatBothSupport(t *testing.T) {
	a := payloadWith(t, PortInfo, "LinkWidthSupported=1x,2x,4x LinkSpeedSupported=SDR,QDR LinkSpeedExtSupported=EDR,HDR,NDR")
	for b, want := range map[string]string{
		"LinkWidthSupported=1x,4x,12x LinkSpeedSupported=SDR LinkSpeedExtSupported=FDR,EDR": "4xEDR",
		"LinkWidthSupported=1x,2x LinkSpeedSupported=SDR,DDR LinkSpeedExtSupported=FDR":     "2xSDR",
		"LinkWidthSupported=8x LinkSpeedSupported=SDR":                                      "unknown",
	} {
		if got := BestRate(a, payloadWith(t, PortInfo, b)); got.String() != want {
			t.Errorf("with %s the best is %s, want %s", b, got, want)
		}
	}
}

func TestEveryRateThatIsSetReadsBack(t *testing.T) {
	var rates []Rate
	for _, width := range widths {
		for speed := SpeedSDR; speed <= SpeedXDR; speed++ {
			rates = append(rates, Rate{width, speed})
		}
	}
	portInfo, mellanox := payloadWith(t, PortInfo, "PortState=Active"), make([]byte, MellanoxPortInfo.Size)
	for _, active := range rates {
		if got := mustRate(t, strings.ToLower(active.String())); got != active {
			t.Errorf("%s parses as %s", active, got)
		}
		for _, best := range rates {
			SetRate(portInfo, mellanox, active, best)
			want := Rate{max(best.Width, active.Width), max(best.Speed, active.Speed)}
			if want.Speed == SpeedFDR10 {
				want.Speed = SpeedQDR
			}
			if ActiveRate(portInfo, mellanox) != active || BestRate(portInfo, portInfo) != want {
				t.Fatalf("%s of %s reads as %s of %s", active, best, ActiveRate(portInfo, mellanox), BestRate(portInfo, portInfo))
			}
		}
	}
}

func TestDataRates(t *testing.T) {
	for text, want := range map[string]uint64{"1xSDR": 2e9, "4xQDR": 32e9, "4xFDR10": 40e9, "4xFDR": 54_545_454_544, "2xHDR": 100e9, "4xXDR": 800e9} {
		if got := mustRate(t, text).BitsPerSecond(); got != want {
			t.Errorf("%s carries %d, want %d", text, got, want)
		}
	}
	for _, text := range []string{"", "4x", "xNDR", "3xNDR", "4xZDR", "XDR", "260xSDR", "4xunknown"} {
		if rate, err := ParseRate(text); err == nil {
			t.Errorf("%q parses as %s", text, rate)
		}
	}
}

func TestHasMellanoxPortInfo(t *testing.T) {
	for nodeInfo, want := range map[string]bool{
		"VendorID=0x2c9 DeviceID=0x1003": true, "VendorID=0x2c9 DeviceID=0xc738": true, "VendorID=0x119f DeviceID=0x1b02": true,
		"VendorID=0x2c9 DeviceID=0x1b02": false, "VendorID=0x1175 DeviceID=0x7322": false,
	} {
		if HasMellanoxPortInfo(payloadWith(t, NodeInfo, nodeInfo)) != want {
			t.Errorf("%s: want %v", nodeInfo, want)
		}
	}
}
