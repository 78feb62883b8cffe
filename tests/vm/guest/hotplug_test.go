//go:build vm

package guest

import (
	"os"
	"strings"
	"testing"
)

func (m *mount) lists(device string) bool {
	m.t.Helper()
	entries, err := os.ReadDir(m.dir)
	check(m.t, err)
	for _, entry := range entries {
		if entry.Name() == device {
			return true
		}
	}
	return false
}

func (m *mount) awaitUsable(port string) {
	m.t.Helper()
	eventually(m.t, port+" is usable", func() bool { return strings.Contains(m.read(port+"/info"), "usable=yes") })
}

func TestUnplugUnderLoad(t *testing.T) {
	const count, beforeUnplug = 10_000, 500
	m := startMount(t)
	servePeer(t, vendorClass)
	client := m.follow(agentA)
	m.write(agentA+"send", silence+"id=held timeout=30m")
	list, err := os.ReadFile(writeList(t, count, numbered))
	check(t, err)
	written := make(chan error, 1)
	go func() { written <- os.WriteFile(m.path(agentA+"send"), list, 0) }()

	var records strings.Builder
	for i := range count + 1 {
		if i == beforeUnplug {
			unplug(t, "rxe0")
		}
		record := client.expect()
		if field(record, "status") != "ok" {
			contains(t, record, "status=failed", "device gone")
		}
		if field(record, "id") != "held" {
			records.WriteString(record + "\n")
		}
	}
	check(t, <-written)
	statuses := tally(t, records.String(), count)
	t.Log(statuses)
	if statuses["ok"] < beforeUnplug || statuses["failed"] == 0 {
		t.Error("the device did not go in mid-flow")
	}

	if m.lists("rxe0") || !m.lists("rxe1") {
		t.Error("want only rxe1 listed")
	}
	contains(t, m.read("rxe0/1/info"), "usable=no", "device gone")
	m.write(agentA+"send", echo+"id=away")
	client.expect("id=away status=failed", "device gone")

	plug(t)
	if !m.lists("rxe0") {
		t.Error("rxe0 is not listed again")
	}
	m.awaitUsable("rxe0/1")
	m.write(agentA+"send", echo+"id=back")
	client.expect("id=back status=ok")
}

func TestAListenerOutlivesItsDevice(t *testing.T) {
	m := startMount(t)
	m.write(agentB+"ctl", listen)
	server := m.follow(agentB)

	// Added in the other order, the devices swap their umad nodes.
	before, err := os.ReadFile("/sys/class/infiniband_mad/umad0/ibdev")
	check(t, err)
	unplug(t, "rxe0")
	unplug(t, "rxe1")
	for _, port := range []string{"rxe0/1", "rxe1/1"} {
		eventually(t, port+" has stopped", func() bool { return strings.Contains(m.read(port+"/info"), "usable=no") })
	}
	first := map[string]string{"rxe0\n": "1", "rxe1\n": "0"}[string(before)]
	run(t, "rdma", "link", "add", "rxe"+first, "type", "rxe", "netdev", "veth"+first)
	plug(t)
	m.awaitUsable("rxe0/1")
	m.awaitUsable("rxe1/1")

	m.write(agentA+"send", echo)
	m.write(agentB+"send", "reply "+field(server.expect("status=request"), "id"))
	contains(t, m.read(agentA+"recv"), "status=ok")
}

func TestANewDeviceAppears(t *testing.T) {
	m := startMount(t)
	run(t, "ip", "link", "add", "spare0", "type", "veth", "peer", "name", "spare1")
	defer run(t, "ip", "link", "delete", "spare0")
	run(t, "rdma", "link", "add", "rxe2", "type", "rxe", "netdev", "spare0")
	if !m.lists("rxe2") {
		t.Error("rxe2 is not listed")
	}
	contains(t, m.read("rxe2/1/info"), "usable=yes", "state=Down")
	contains(t, m.sh("cd ../../../rxe2/1; mkdir c; echo '"+echo+"' > c/send; cat c/recv; rmdir c"), "status=failed", "down")
	unplug(t, "rxe2")
	if m.lists("rxe2") {
		t.Error("rxe2 is still listed")
	}
}
