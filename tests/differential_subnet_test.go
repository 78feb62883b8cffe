package tests

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"madfs/verbs/mad"
)

// Layouts of smpquery's and ibroute's tables.
var (
	stockGUIDs  = stockLayout{"GUID": `^ +\d+:(.*)`, "": `capacity`}
	stockPKeys  = stockLayout{"P_Key": `^ +\d+:(.*)`, "": `capacity`}
	stockVLArb  = stockLayout{"VL": `^\s*VL +:(.*)`, "Weight": `(?i)^\s*WEIGHT:(.*)`}
	stockRoutes = stockLayout{"PortBlock": `^0x\w{4} (\d+)`, "": `lids|Lid|Port`}
)

func stockLanesFrom(inPort int) stockLayout {
	return stockLayout{"VL": fmt.Sprintf(`^ports: in +%d,.*:(.*)`, inPort), "": `^ports`}
}

// allFieldsOf names every field, so that keys are shown.
func allFieldsOf(attr *mad.Attribute) string {
	var names []string
	for _, field := range attr.Fields {
		names = append(names, field.Name)
	}
	return " fields=" + strings.Join(names, ",")
}

const stockShowsAbsent = "the port lacks it, so we leave it out where the stock tool prints 0"

var (
	noMask2          = map[string]string{"CapabilityMask2": stockShowsAbsent}
	noExtendedSpeeds = map[string]string{
		"CapabilityMask2": stockShowsAbsent, "LinkSpeedExtActive": stockShowsAbsent,
		"LinkSpeedExtSupported": stockShowsAbsent, "LinkSpeedExtEnabled": stockShowsAbsent,
	}
)

func TestSubnetAttributesMatchStockTools(t *testing.T) {
	t.Parallel()
	w := startTwins(t)
	w.fabric.StopOpenSM()
	w.fabric.Console(t, `Unlink "idle"`) // sets PortStateChange
	w.fabric.Console(t, `ReLink "idle"`)
	askOK(t, w.Mount, "set PortInfo lid:22 port=2 LMC=1 HOQLife=9 OperationalVLs=VL0-3 GIDPrefix=0xfec0000000000abc")
	askOK(t, w.Mount, "set SL2VL lid:41 inport=7 port=6 VL=15,14,13,12,11,10,9,8,7,6,5,4,3,2,1,0")
	askOK(t, w.Mount, "set PKeys lid:41 port=6 P_Key="+numberList(32, 0x8101, 0x111))
	askOK(t, w.Mount, "set MFT lid:41 port=0 block=0 PortMask="+numberList(32, 0x1002, 0x202))
	askOK(t, w.Mount, "set MFT lid:41 port=16 block=0 PortMask="+numberList(32, 0, 1))
	askOK(t, w.Mount, "set MEPI lid:41 port=18 LinkSpeedEnabled=FDR10")

	withKey := allFieldsOf(mad.PortInfo)
	w.compare(t, tally{357, 181},
		comparison{ours: "get nd lid:22", stock: "smpquery nd 22"},
		comparison{ours: "get nd dr:0,1,5", stock: "smpquery -D nd 0,1,5"},
		comparison{ours: "get ni lid:22", stock: "smpquery ni 22"},
		comparison{ours: "get ni dr:0,1,5", stock: "smpquery -D ni 0,1,5"},
		comparison{ours: "get si lid:41", stock: "smpquery si 41"},
		comparison{ours: "get gi lid:22", stock: "smpquery gi 22", layout: stockGUIDs},
		comparison{ours: "get pi" + withKey, stock: "smpquery -K -D pi 0"},
		comparison{ours: "get pi lid:22" + withKey, stock: "smpquery -K pi 22"},
		comparison{ours: "get pi lid:41 port=0" + withKey, stock: "smpquery -K pi 41 0"},
		comparison{ours: "get pi lid:41 port=6" + withKey, stock: "smpquery -K pi 41 6", unpaired: noMask2},
		comparison{ours: "get pi lid:41 port=18" + withKey, stock: "smpquery -K pi 41 18", unpaired: noExtendedSpeeds},
		comparison{ours: "get pi lid:41 port=19" + withKey, stock: "smpquery -K pi 41 19", unpaired: noExtendedSpeeds},
		comparison{ours: "get mepi lid:41 port=7", stock: "smpquery mepi 41 7"},
		comparison{ours: "get mepi lid:41 port=18", stock: "smpquery mepi 41 18"},
		comparison{ours: "get pkeys lid:22", stock: "smpquery pkeys 22", layout: stockPKeys},
		comparison{ours: "get pkeys lid:41 port=6", stock: "smpquery pkeys 41 6", layout: stockPKeys},
		comparison{ours: "get sl2vl lid:22", stock: "smpquery sl2vl 22", layout: stockLanesFrom(0)},
		comparison{ours: "get sl2vl lid:41 inport=7 port=6", stock: "smpquery sl2vl 41 6", layout: stockLanesFrom(7)},
		comparison{ours: "get sl2vl lid:41 inport=6 port=7", stock: "smpquery sl2vl 41 7", layout: stockLanesFrom(6)},
		comparison{ours: "get lft lid:41", stock: "ibroute -a -n 41 0 63", layout: stockRoutes},
		comparison{ours: "get lft lid:41 block=1", stock: "ibroute -a -n 41 64 73", layout: stockRoutes},
	)

	// ibroute joins the masks of ports 0 to 15 and 16 to 31, in bare hex.
	masks := w.stock(t, "ibroute -M -n 41")
	first, second := askOK(t, w.Mount, "get mft lid:41")["PortMask"], askOK(t, w.Mount, "get mft lid:41 port=18")["PortMask"]
	for i := range 32 {
		line := fmt.Sprintf(`(?m)^%#x +%s%s$`, 0xc000+i, strings.Split(first, ",")[i][2:], strings.Split(second, ",")[i][2:])
		if !regexp.MustCompile(line).MatchString(masks) {
			t.Errorf("no %s in:\n%s", line, masks)
		}
	}

	// smpquery prints the entries in use of both priorities as one list.
	arbitration := stockVLArb.read(t, w.stock(t, "smpquery vlarb 41 6"))
	low, high := askOK(t, w.Mount, "get vlarb lid:41 port=6"), askOK(t, w.Mount, "get vlarb lid:41 port=6 block=3")
	for name, theirs := range arbitration {
		if ours := slices.Concat(plainValues(low[name])[:8], plainValues(high[name])[:8]); !slices.Equal(ours, plainValues(theirs)) {
			t.Errorf("%s is %v, and to smpquery %s", name, ours, theirs)
		}
	}
}

// numberList returns an array's worth of distinct numbers.
func numberList(count, first, step int) string {
	var numbers []string
	for i := range count {
		numbers = append(numbers, fmt.Sprint(first+i*step))
	}
	return strings.Join(numbers, ",")
}

func TestJobsOfSminfoAndIbaddr(t *testing.T) {
	t.Parallel()
	w := startTwins(t)
	for ours, stock := range map[string]string{"": "", "lid:21": "21", "dr:0,1,5,1": "-D 0,1,5,1", "guid:0x2c90300a10101": "-G 0x2c90300a10101"} {
		before := askOK(t, w.Mount, "get SMInfo "+ours)
		out := w.stock(t, "sminfo "+stock)
		after := askOK(t, w.Mount, "get SMInfo "+ours)
		after.Expect(t, "GUID=0x0002c90300a10101 Priority=11 SMState=Master")
		var least, count, most int
		_, activity, _ := strings.Cut(out, "sm guid 0x2c90300a10101, activity count ")
		_, err := fmt.Sscanf(before["ActCount"]+" "+after["ActCount"]+" "+activity, "%d %d %d priority 11 state 3", &least, &most, &count)
		if err != nil || count < max(least, 1) || count > most {
			t.Errorf("sminfo %s said %q, between %v and %v", stock, out, before, after)
		}
	}
	askOK(t, w.Mount, "get SMInfo fields=SM_Key key="+twinSMKey).Expect(t, "SM_Key="+twinSMKey)

	// ibaddr's GID is the prefix and the port's GUID, and its range is 2^LMC LIDs.
	for ours, stock := range map[string]string{"": "", "lid:41": "41", "dr:0,1,5,6": "-D 0,1,5,6", "guid:0x2c90300a10202": "-G 0x2c90300a10202"} {
		port, node := askOK(t, w.Mount, "get PortInfo "+ours), askOK(t, w.Mount, "get NodeInfo "+ours)
		port.Expect(t, "LMC=0")
		address := regexp.MustCompile(`GID (\S+) LID start (\w+) end (\w+)`).FindStringSubmatch(w.stock(t, "ibaddr "+stock))
		gid := netip.MustParseAddr(address[1]).As16()
		if theirs := plainValues(address[2] + "," + address[3]); theirs[0] != port["LID"] || theirs[1] != port["LID"] ||
			fmt.Sprintf("0x%x 0x%x", gid[:8], gid[8:]) != port["GIDPrefix"]+" "+node["PortGUID"] {
			t.Errorf("ibaddr %s said %q, and we %v and %v", stock, address[0], port, node)
		}
	}
}

func TestTargetsResolveThroughOpenSM(t *testing.T) {
	t.Parallel()
	w := startTwins(t)
	for _, target := range []string{
		"guid:0x0002c90300a10202", "guid:0x0002c90300a10200", `name:"host1 mlx5_1"`, "gid:" + twinHost1, "dr:0,1,5,6", "22",
	} {
		askOK(t, w.Mount, "get NodeInfo "+target).Expect(t, "PortGUID=0x0002c90300a10202 LocalPortNum=2")
		askOK(t, w.Mount, "get PortCounters "+target).Expect(t, "PortSelect=2")
		askOK(t, w.Mount, "set PortCounters "+target+" port=2 SymbolErrorCounter=0")
	}
	askOK(t, w.Mount, `get NodeInfo name:"leaf 0"`).Expect(t, "NodeGUID=0x0002c90300b20500")
	for _, target := range []string{"guid:0x0002c90300a19999", "name:nobody", "gid:fe80::1"} {
		w.Ask(t, "get NodeInfo "+target)[0].Expect(t, "status=failed")
	}
}
