package view

import (
	"iter"
	"slices"

	"madfs/fs/record"
	"madfs/madstack/fabric"
	"madfs/madstack/query"
)

// recordViews returns a file of records and its JSON twin. Problems come first.
func recordViews(name string, facts fabric.Facts, appendRecords func(*record.Builder, *fabric.Survey)) []View {
	writer := func(format record.Format) func(*fabric.Fabric, *fabric.Survey) []byte {
		return func(_ *fabric.Fabric, survey *fabric.Survey) []byte {
			b := &record.Builder{Format: format}
			appendProblems(b, survey)
			appendRecords(b, survey)
			return b.Buf
		}
	}
	return []View{{name, facts, writer(record.Text)}, {name + ".json", facts, writer(record.JSON)}}
}

// portKeys are the keys that name one end of a cable.
type portKeys struct{ guid, port, name, lid string }

var (
	nearKeys = portKeys{"guid", "port", "name", "lid"}
	peerKeys = portKeys{"peer_guid", "peer_port", "peer_name", "peer_lid"}
)

// add leaves out what is unknown.
func (k *portKeys) add(b *record.Builder, port *fabric.Port) {
	b.GUID(k.guid, port.Node.GUID)
	b.Uint(k.port, uint64(port.Number))
	if port.Node.Named {
		b.Text(k.name, port.Node.Name)
	}
	if endpoint := port.Endpoint(); endpoint.Read {
		b.Uint(k.lid, uint64(endpoint.LID))
	}
}

// isKnown reports whether portKeys.add leaves nothing out.
func isKnown(port *fabric.Port) bool { return port.Node.Named && port.Endpoint().Read }

// addStatus starts a record. A partial one lacks keys, and a problem says why.
func addStatus(b *record.Builder, whole bool) {
	if whole {
		b.Word("status", "ok")
	} else {
		b.Word("status", "partial")
	}
}

// makeRoom sizes the buffer for all of count records, once the first shows their length.
func makeRoom(b *record.Builder, start, count int) {
	b.Buf = slices.Grow(b.Buf, (len(b.Buf)-start)*count*9/8)
}

func appendProblems(b *record.Builder, survey *fabric.Survey) {
	for _, p := range survey.Problems {
		b.Word("status", string(p.Cause))
		if p.GUID != 0 {
			b.GUID("guid", p.GUID)
		}
		if p.Named {
			b.Text("name", p.Name)
		}
		if p.At != nil {
			peerKeys.add(b, p.At)
		}
		b.Reason("reason", p.Reason)
		b.End()
	}
}

func appendNodes(b *record.Builder, survey *fabric.Survey) {
	for _, node := range survey.Nodes {
		endpoint := node.Endpoint()
		route, reachable := endpoint.Route()
		addStatus(b, node.Described && endpoint.Read && reachable)
		b.GUID("guid", node.GUID)
		if node.Named {
			b.Text("name", node.Name)
		}
		b.Word("type", node.Type.String())
		b.Uint("ports", uint64(len(node.Ports)-1))
		b.Uint("cabled", uint64(countPorts(node, (*fabric.Port).Up)))
		b.GUID("port_guid", endpoint.GUID)
		if endpoint.Read {
			b.Uint("lid", uint64(endpoint.LID))
			b.Uint("lmc", uint64(endpoint.LMC))
		}
		b.GUID("system_guid", node.SystemGUID)
		b.Hex("vendor", uint64(node.VendorID), 3)
		b.Hex("device", uint64(node.DeviceID), 2)
		b.Hex("revision", uint64(node.Revision), 4)
		if reachable {
			b.Word("target", query.ToRoute(route).String())
		}
		if node.Described {
			b.Text("description", node.Description)
		}
		b.End()
	}
}

func countPorts(node *fabric.Node, counts func(*fabric.Port) bool) (count int) {
	for i := range node.Ports {
		if counts(&node.Ports[i]) {
			count++
		}
	}
	return count
}

// linkPorts yields each end of each cable, and each switch port that has none.
func linkPorts(survey *fabric.Survey) iter.Seq[*fabric.Port] {
	return func(yield func(*fabric.Port) bool) {
		for _, node := range survey.Nodes {
			for i := 1; i < len(node.Ports); i++ {
				if port := &node.Ports[i]; (port.Peer != nil || port.Read) && !yield(port) {
					return
				}
			}
		}
	}
}

func appendLinks(b *record.Builder, survey *fabric.Survey) {
	for port := range linkPorts(survey) {
		if !port.Leads() {
			continue
		}
		peer, rated := port.Peer, port.Rate.Speed != 0
		addStatus(b, port.Read && isKnown(port) && (!port.Up() || peer != nil && peer.Read && isKnown(peer) && rated))
		nearKeys.add(b, port)
		if port.Read {
			b.Word("state", port.State.String())
			b.Word("phys_state", port.PhysState.String())
		}
		if rated {
			b.Word("width", port.Rate.Width.String())
			b.Word("speed", port.Rate.Speed.String())
		}
		if port.Degraded() {
			b.Word("degraded", port.Best.String())
		}
		if peer != nil {
			peerKeys.add(b, peer)
			if peer.Read {
				b.Word("peer_state", peer.State.String())
			}
		}
		b.End()
	}
}

func appendErrors(b *record.Builder, survey *fabric.Survey) {
	for _, reading := range survey.Readings {
		if reading.HasErrors() {
			appendReading(b, reading, func(c *fabric.Counter, value uint64) bool { return c.IsError && value != 0 })
		}
	}
}

func appendCounters(b *record.Builder, survey *fabric.Survey) {
	for i, reading := range survey.Readings {
		start := len(b.Buf)
		if reading.Port.Up() {
			appendReading(b, reading, func(*fabric.Counter, uint64) bool { return true })
		}
		if i == 0 {
			makeRoom(b, start, len(survey.Readings))
		}
	}
}

func appendReading(b *record.Builder, reading *fabric.Reading, shown func(*fabric.Counter, uint64) bool) {
	port := reading.Port
	addStatus(b, isKnown(port) && (port.Peer != nil && isKnown(port.Peer) || !port.Up()))
	nearKeys.add(b, port)
	var saturated []string
	for _, counter := range fabric.AllCounters() {
		if value, present := reading.Value(counter); present && shown(counter, value) {
			if b.Uint(counter.Name, value); reading.Saturated(counter) {
				saturated = append(saturated, counter.Name)
			}
		}
	}
	if saturated != nil {
		b.List("saturated", saturated)
	}
	if port.Peer != nil {
		peerKeys.add(b, port.Peer)
	}
	b.Time("time", reading.Time)
	b.End()
}
