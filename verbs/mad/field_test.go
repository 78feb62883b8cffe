package mad

import (
	"bytes"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func drawPayload(t *rapid.T, a *Attribute) []byte {
	return rapid.SliceOfN(rapid.Byte(), a.Size, a.Size).Draw(t, "payload")
}

func TestBitsAreThoseOfOneBigNumber(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		payload := rapid.SliceOfN(rapid.Byte(), 12, 12).Draw(t, "payload")
		offset := rapid.IntRange(0, 95).Draw(t, "offset")
		bits := rapid.IntRange(1, min(96-offset, 64-offset%8)).Draw(t, "bits")
		value := rapid.Uint64().Draw(t, "value")
		want := new(big.Int).SetBytes(payload)
		for i := range bits {
			want.SetBit(want, 96-offset-bits+i, uint(value>>i&1))
		}
		setBits(payload, offset, bits, value)
		if got := getBits(payload, offset, bits); got != value&ones(bits) || want.Cmp(new(big.Int).SetBytes(payload)) != 0 {
			t.Fatalf("read %#x from %x, want %#x from %x", got, payload, value&ones(bits), want)
		}
	})
}

var inert = regexp.MustCompile(`^[A-Za-z0-9:.,-]+$`)

func TestWhatIsPrintedParsesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from, onto := drawPayload(t, AttributeNamed("CongestionLog")), drawPayload(t, AttributeNamed("CongestionLog"))
		recase := rapid.SampledFrom([]func(string) string{strings.Clone, strings.ToUpper, strings.ToLower}).Draw(t, "case")
		for _, a := range everyAttribute() {
			for _, f := range a.Fields {
				parsed, copied := slices.Clone(onto[:a.Size]), slices.Clone(onto[:a.Size])
				text := string(f.Bytes(from))
				if f.Kind != KindText {
					text = recase(string(f.AppendValue(nil, from)))
					if len(text) < 20 && !inert.MatchString(text) {
						t.Fatalf("%s.%s prints %q", a, f, text)
					}
				}
				f.Copy(copied, from)
				if err := f.Parse(text, parsed); err != nil || !f.Equal(parsed, from) || !bytes.Equal(parsed, copied) {
					t.Fatalf("%s.%s=%s gives %x, %v; want %x", a, f, text, parsed, err, copied)
				}
				if f.Copy(parsed, onto); !bytes.Equal(parsed, onto[:a.Size]) {
					t.Fatalf("%s.%s touched other bits", a, f)
				}
			}
		}
	})
}

func TestEveryValueOfAnEnumerationParsesBack(t *testing.T) {
	for _, a := range everyAttribute() {
		for _, f := range a.Fields {
			for value := uint64(0); f.Kind == KindEnum && value <= min(ones(f.Bits), 300); value++ {
				payload := make([]byte, a.Size)
				f.Set(payload, value)
				text := string(f.AppendValue(nil, payload))
				clear(payload)
				if err := f.Parse(text, payload); err != nil || f.Get(payload) != value || !inert.MatchString(text) {
					t.Errorf("%s.%s=%s gives %d, %v; want %d", a, f, text, f.Get(payload), err, value)
				}
			}
		}
	}
}

func TestValuesAsTypedAndAsPrinted(t *testing.T) {
	for _, c := range []struct {
		a                  *Attribute
		name, typed, shown string
	}{
		{PortInfo, "LID", "007", "7"},
		{PortInfo, "lid", "0X1f", "31"},
		{PortInfo, "mkey", "1", "0x0000000000000001"},
		{PortInfo, "CapMask", "18", "0x00000012"},
		{PortInfo, "PortState", "init", "Initialize"},
		{PortInfo, "PortState", "9", "9"},
		{PortInfo, "PortPhysicalState", "disable", "Disabled"},
		{PortInfo, "LinkWidthEnabled", "4X,1x", "1x,4x"},
		{PortInfo, "LinkSpeedExtSupported", "15", "FDR,EDR,HDR,NDR"},
		{PortInfo, "NeighborMTU", "4k", "4096"},
		{NodeInfo, "NodeGUID", "0002:c903:0001:0002", "0x0002c90300010002"},
		{ClassPortInfo, "CapabilityMask2", "2", "0x0000002"},
		{PathRecord, "DGID", "FE80:0:0::1", "fe80::1"},
		{PathRecord, "rate", "23", "800Gbps"},
		{ServiceRecord, "ServiceData64", "1,0x2", "0x0000000000000001,0x0000000000000002"},
	} {
		payload := payloadWith(t, c.a, c.name+"="+c.typed)
		if got := string(c.a.MustField(c.name).AppendValue(nil, payload)); got != c.shown {
			t.Errorf("%s=%s shows as %s, want %s", c.name, c.typed, got, c.shown)
		}
	}
}

func TestBadValuesAreExplainedAndChangeNothing(t *testing.T) {
	huge := strings.Repeat("z", 1<<20)
	for _, c := range []struct {
		a                *Attribute
		name, text, want string
	}{
		{PortInfo, "LID", "65536", "the most is 65535"},
		{PortInfo, "LID", "-1", "not a number"},
		{PortInfo, "LID", "1_0", "not a number"},
		{PortInfo, "LID", "", "not a number"},
		{PortInfo, "LID", huge, "not a number"},
		{PortInfo, "PortState", "Actvie", "did you mean Active?"},
		{PortInfo, "PortState", "16", "not one of NoChange, Down"},
		{PortInfo, "PortState", huge, "not one of"},
		{PortInfo, "LinkWidthEnabled", "1x,4xx", "did you mean 4x?"},
		{PortInfo, "LinkWidthEnabled", "1x,all", "All cannot be joined"},
		{PortInfo, "M_Key", "0xsesame", "needs a number"},
		{ServiceRecord, "ServiceKey", "sesame", "exactly 32 hex digits"},
		{ServiceRecord, "ServiceName", huge, "at most 64"},
		{ServiceRecord, "ServiceGID", huge, "not a GID"},
		{ServiceRecord, "ServiceData64", "1", "needs all 2 values"},
		{ServiceRecord, "ServiceData64", "1,x", "value 2 of 2"},
	} {
		payload := make([]byte, c.a.Size)
		err := c.a.MustField(c.name).Parse(c.text, payload)
		if err == nil {
			t.Fatalf("%s=%.20s is accepted", c.name, c.text)
		}
		if message := err.Error(); !strings.HasPrefix(message, c.name) || !strings.Contains(message, c.want) ||
			strings.Contains(message, "sesame") || len(message) > 200 || slices.Max(payload) != 0 {
			t.Errorf("%s=%.20s says %.300q and leaves %x; want %q", c.name, c.text, message, payload, c.want)
		}
	}
}

func TestTextEndsAtItsFirstNUL(t *testing.T) {
	f := NodeDescription.MustField("NodeString")
	a, b := []byte("leaf\x00old"), []byte("leaf")
	if string(f.Text(a)) != "leaf" || !f.Equal(a, b) || f.Equal(a, []byte("leaf1")) {
		t.Errorf("%q reads as %q", a, f.Text(a))
	}
}

func TestOnlyCountersSaturate(t *testing.T) {
	payload := payloadWith(t, PortCounters, "PortSelect=255 LocalLinkIntegrityErrors=15 LinkDownedCounter=254")
	for _, f := range PortCounters.Fields {
		if f.Saturated(payload) != (f.Name == "LocalLinkIntegrityErrors") {
			t.Errorf("%s: saturated is %v", f, f.Saturated(payload))
		}
	}
}

func TestNearest(t *testing.T) {
	names := []string{"NodeInfo", "NodeDescription", "PortInfo", "PortInfoExtended", "PortCounters", "PortCountersExtended", "LID", "get", "set"}
	for word, want := range map[string]string{
		"NodeInof": "NodeInfo", "portcounter": "PortCounters", "port_info": "PortInfo", "nodedescr": "NodeDescription",
		"counters": "PortCounters", "PortCountersExt": "PortCountersExtended", "lids": "LID", "gte": "get",
		"banana": "", "x": "", "": "", strings.Repeat("NodeInfo", 1<<17): "",
	} {
		if got := Nearest(word, names); got != want {
			t.Errorf("Nearest(%.20q) = %q, want %q", word, got, want)
		}
	}
}

func appendRecord(dst []byte, a *Attribute, payload []byte) []byte {
	for _, f := range a.Fields {
		if f.Present(payload, Capabilities{}) {
			dst = f.AppendValue(dst, payload)
		}
	}
	return dst
}

func TestHotPathsDoNotAllocate(t *testing.T) {
	m, buf := New(ClassSubn, MethodGet, PortInfo.ID, 0), make([]byte, 0, 4096)
	payload := slices.Repeat([]byte{0xc1}, Size)
	if n := testing.AllocsPerRun(10, func() {
		for _, a := range Attributes() {
			buf = appendRecord(buf[:0], a, payload)
		}
		a := AttributeNamed("portinfo")
		_, _ = a.Select(Selection{Port: 1, Given: SelectPort}, payload)
		_ = a.Field("portstate").Parse("active", payload)
		_ = a.Field("LID").Parse("0x12", payload)
		buf = ActiveRate(payload, nil).AppendTo(buf[:0])
		m.HideSecrets()
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkPrintPortCounters(b *testing.B) {
	payload := payloadWith(b, PortCounters,
		"PortSelect=17 SymbolErrorCounter=12 PortXmitData=4012345678 PortRcvData=301234567 PortXmitPkts=1234567 PortRcvPkts=123456 PortXmitWait=999")
	buf := make([]byte, 0, 1024)
	for b.Loop() {
		buf = appendRecord(buf[:0], PortCounters, payload)
	}
}
