package umad

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"madfs/madstack/query"
	"madfs/verbs/mad"
)

// Soft-RoCE has no QP0, so no kernel has seen these SMPs. Instead they must equal
// what smpquery writes, in all 320 bytes but two fields:
//
//   - bytes 0 to 3, the agent's id, which the kernel hands out in order of registration;
//   - bytes 72 to 79, the TID, which each program picks at random.
func TestSMPsAreWrittenAsSmpqueryWritesThem(t *testing.T) {
	smpquery, err := exec.LookPath("smpquery")
	if err != nil {
		smpquery, err = exec.LookPath("/usr/sbin/smpquery")
	}
	need(t, "infiniband-diags", err)
	capture := filepath.Join(t.TempDir(), "capture.so")
	gcc := exec.Command("gcc", "-shared", "-fPIC", "-Wall", "-o", capture, "testdata/capture.c")
	need(t, "gcc", gcc.Err)
	if out, err := gcc.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	// The default partition is not in slot 0, which SMPs must use all the same.
	device := hca()
	device.sysfs = map[string]string{"pkeys/0": "0x8001", "pkeys/1": "0xffff", "sm_sl": "2", "../../sys_image_guid": "0002:c903:0000:0001"}
	m := newMachine(t, device)
	session := openSession(t, m.open().Ports()[0])

	longest := "0" + strings.Repeat(",1,17,254", 21)
	to := func(text string) query.Target {
		target, err := query.ParseTarget(text)
		must(t, err)
		return target
	}
	portNumber := func(n mad.PortNum) mad.Selection { return mad.Selection{Port: n, Given: mad.SelectPort} }
	key := mad.Key(0x1122334455667788)
	for theirs, ours := range map[string]query.Request{
		"-D nodeinfo 0":                             {Attr: mad.NodeInfo},
		"-D portinfo 0 1":                           {Attr: mad.PortInfo, Target: to("dr:0"), Select: portNumber(1)},
		"-D nodeinfo 0,1":                           {Attr: mad.NodeInfo, Target: to("dr:0,1")},
		"-D portinfo 0,1,3,36 5":                    {Attr: mad.PortInfo, Target: to("dr:0,1,3,36"), Select: portNumber(5)},
		"-D -y 0x1122334455667788 switchinfo 0,1,3": {Attr: mad.SwitchInfo, Target: to("dr:0,1,3"), Key: &key},
		"-D nodeinfo " + longest:                    {Attr: mad.NodeInfo, Target: to("dr:" + longest)},
		"nodeinfo 7":                                {Attr: mad.NodeInfo, Target: to("lid:7")},
		"portinfo 0xbffe 40":                        {Attr: mad.PortInfo, Target: to("lid:0xbffe"), Select: portNumber(40)},
		"-y 0x1122334455667788 switchinfo 258":      {Attr: mad.SwitchInfo, Target: to("lid:258"), Key: &key},
	} {
		stock := exec.Command(smpquery, append([]string{"-t", "30000"}, strings.Fields(theirs)...)...)
		stock.Env = []string{"LD_PRELOAD=" + capture, "SYSROOT=" + m.root}
		var complaints bytes.Buffer
		stock.Stderr = &complaints
		want, err := stock.Output()
		if err != nil || len(want) != frameSize {
			t.Fatalf("smpquery %s wrote %d bytes: %v\n%s", theirs, len(want), err, &complaints)
		}

		got := firstFrame(t, session, device, ours).frame
		for _, frame := range [][]byte{got, want} {
			clear(frame[0:4])
			clear(frame[72:80])
		}
		if !bytes.Equal(got, want) {
			t.Errorf("%s:\n got %x\nwant %x", theirs, got, want)
		}
	}
}
