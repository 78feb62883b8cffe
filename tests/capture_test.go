package tests

import (
	"bufio"
	"cmp"
	"context"
	"encoding/hex"
	"encoding/xml"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"madfs/tests/harness"
	"madfs/verbs/mad"
)

// pdmlNode is a packet, a protocol or a field in tshark's XML.
type pdmlNode struct {
	Name     string     `xml:"name,attr"`
	Show     string     `xml:"show,attr"`
	Children []pdmlNode `xml:",any"`
}

// flatten keeps the first value of each field, without its "infiniband." prefix.
func (n pdmlNode) flatten(into harness.Record) harness.Record {
	if name := strings.TrimPrefix(n.Name, "infiniband."); into[name] == "" {
		into[name] = n.Show
	}
	for _, child := range n.Children {
		child.flatten(into)
	}
	return into
}

func dissectCapture(t *testing.T, path string) (packets []harness.Record) {
	out, err := exec.Command("tshark", "-n", "-r", path, "-T", "pdml").Output()
	var document pdmlNode
	if err == nil {
		err = xml.Unmarshal(out, &document)
	}
	if err != nil {
		t.Fatal(err)
	}
	for i, node := range document.Children {
		packet := node.flatten(harness.Record{})
		// tshark takes each segment of a table to start with a record, and may remark on its text.
		midTable := packet["rmpp.segmentnumber"] > "0x00000001"
		if _, malformed := packet["_ws.malformed"]; malformed || packet["_ws.expert.message"] != "" && !midTable {
			t.Errorf("tshark finds fault with packet %d: %v", i+1, packet)
		}
		packets = append(packets, packet)
	}
	return packets
}

var tsharkNames = map[string]string{
	"portinfo.guid": "GIDPrefix", "switchinfo.enhancedportzero": "EnhancedPort0",
	"classportinfo.redirectpkey": "RedirectP_Key", "classportinfo.trappkey": "TrapP_Key",
}

// compareDissected checks each field of ours that tshark has too, and returns how many.
func compareDissected(t *testing.T, packet, record harness.Record) (compared int) {
	attr := mad.AttributeNamed(record["attr"])
	for name, shown := range packet {
		group, short, _ := strings.Cut(name, ".")
		if slices.Contains([]string{"frame", "erf", "lrh", "bth", "deth", "mad", "rmpp", "smpdirected"}, group) {
			continue
		}
		field := attr.Field(cmp.Or(tsharkNames[name], short))
		if field == nil || record[field.Name] == "" {
			continue
		}
		compared++
		ours := record[field.Name]
		if field.Kind == mad.KindEnum { // tshark shows the number; the differential tests check the names
			payload := make([]byte, attr.Size)
			if err := field.Parse(ours, payload); err != nil {
				t.Fatal(err)
			}
			ours = fmt.Sprint(field.Get(payload))
		}
		if !slices.Equal(plainValues(ours), plainValues(shown)) {
			t.Errorf("tshark has %s=%s, and we %s=%s", name, shown, field.Name, record[field.Name])
		}
	}
	return compared
}

func TestTsharkReadsACaptureAsWeDo(t *testing.T) {
	t.Parallel()
	harness.Need(t, "tshark")
	m := harness.Start(t, "--sim", "--timeout=1m")
	const (
		fileHeader, packetSize   = 24, 16 + 16 + 290
		rowSize, segmentSize     = 112, 200
		tableRows, tableSegments = 18, 11
	)
	requests := []struct{ line, packet string }{
		{"get NodeInfo lid:18", "mad.mgmtclass=0x01 lrh.slid=18 lrh.dlid=1 lrh.vl=0x0f bth.destqp=0x000000"},
		{"get NodeDescription dr:0,1,4", "mad.mgmtclass=0x81 lrh.slid=65535 lrh.dlid=65535 smpdirected.hopcount=0x02"},
		{"get PortInfo dr:0,1,4,2,1", "smpdirected.hopcount=0x04"},
		{"get PortInfo lid:7 port=3", "mad.attributemodifier=0x00000003"},
		{"get SwitchInfo lid:7", "mad.attributeid=0x0012"},
		{"get SMInfo", "lrh.slid=11"},
		{"get PortCounters lid:8 port=4", "mad.mgmtclass=0x04 lrh.vl=0x00 bth.destqp=0x000001 bth.p_key=65535"},
		{"get PortCountersExtended lid:8 port=4", "mad.attributeid=0x001d"},
		{"get PathRecord SLID=1 DLID=18", "mad.mgmtclass=0x03 mad.classversion=0x02"},
		{"get LinkRecord FromLID=8 FromPort=4", "mad.method=0x81"},
		{"get MCMemberRecord MLID=0xc000", "mad.status=0x0000"},
		{"gettable NodeRecord", "mad.method=0x92"},
	}
	var script strings.Builder
	for _, request := range requests {
		fmt.Fprintf(&script, "echo %s > me/send; cat me/recv\n", request.line)
	}
	counters := "counter lid:8 4"
	for i, field := range mad.PortCounters.Fields {
		if field.Counter {
			counters += fmt.Sprintf(" %s=%d", field.Name, (i+1)*0x01030507%(1<<field.Bits-1))
		}
	}
	path := filepath.Join(m.Scratch, "capture")
	records := harness.Records(t, m.Shell(t, fmt.Sprintf(`
		echo %s > $MADFS/simctl
		mkdir me; echo get PortCountersExtended lid:8 > me/send; cat me/recv > /dev/null # learns the capabilities
		exec 3< snoop.pcap
		%s
		head -c %d <&3 > %s`, counters, &script, fileHeader+packetSize*(2*len(requests)+tableSegments-1), path)))

	packets, compared := dissectCapture(t, path), 0
	for i, request := range requests {
		sent, received := packets[2*i], packets[2*i+1]
		sent.Expect(t, "mad.transactionid="+received["mad.transactionid"]+" lrh.dlid="+received["lrh.slid"]+" lrh.slid="+received["lrh.dlid"])
		received.Expect(t, request.packet)
		count := compareDissected(t, received, records[i])
		if compared += count; count == 0 {
			t.Errorf("%s: no field in common with %v", request.line, received)
		}
	}
	if compared < 207 {
		t.Errorf("compared only %d fields", compared)
	}

	// tshark does not join a table's segments, so check their headers and join them here.
	capture, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var table []byte
	for i := range tableSegments {
		at := 2*len(requests) - 1 + i
		flags := map[int]int{0: 2, tableSegments - 1: 4}[i] | 1
		length := map[int]int{0: tableRows*rowSize + tableSegments*20, tableSegments - 1: tableRows*rowSize%segmentSize + 20}[i]
		packets[at].Expect(t, fmt.Sprintf("rmpp.rmppversion=0x01 rmpp.rmpptype=0x01 rmpp.rmppflags=0x%02x "+
			"rmpp.segmentnumber=0x%08x rmpp.payloadlength=0x%08x sa.attributeoffset=0x000e", flags, i+1, length))
		end := fileHeader + packetSize*(at+1) - 6
		table = append(table, capture[end-segmentSize:end]...)
	}
	for i := range tableRows {
		records[len(requests)-1+i].Expect(t, "status=row NodeGUID=0x"+hex.EncodeToString(table[i*rowSize+16:][:8]))
	}
}

func TestTsharkFollowsTheLiveStream(t *testing.T) {
	t.Parallel()
	harness.Need(t, "tshark")
	m := harness.Start(t, "--sim", "--timeout=1m")
	stream, err := os.Open(filepath.Join(m.Port, "snoop.pcap"))
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	lids := []int{7, 18, 11}
	// Through a pipe, since tshark holds back what it has while a read of a file waits.
	tshark := m.Command(ctx, "bash", "tshark -n -l -i <(exec cat <&3) -c "+strconv.Itoa(2*len(lids))+
		" -T fields -e infiniband.mad.method -e infiniband.nodeinfo.nodeguid -e _ws.malformed && kill $!")
	tshark.ExtraFiles = []*os.File{stream}
	out, err := tshark.StdoutPipe()
	if err == nil {
		err = tshark.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	// Each exchange is decoded before the next begins.
	lines := bufio.NewScanner(out)
	for _, lid := range lids {
		record := askOK(t, m, fmt.Sprint("get NodeInfo lid:", lid))
		for _, want := range []string{"0x01\t0x0000000000000000\t", "0x81\t" + record["NodeGUID"] + "\t"} {
			if lines.Scan(); lines.Text() != want {
				t.Errorf("got %q, want %q", lines.Text(), want)
			}
		}
	}
	if err := tshark.Wait(); err != nil {
		t.Error(err)
	}
}
