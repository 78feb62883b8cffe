package view

import (
	"fmt"
	"slices"

	"madfs/madstack/fabric"
	"madfs/verbs/topology"
)

// The formats of infiniband-diags.

func writeTopology(f *fabric.Fabric, survey *fabric.Survey) []byte {
	const nodeBytes, linkBytes = 256, 128
	size := 0
	for _, node := range survey.Nodes {
		size += nodeBytes + linkBytes*countPorts(node, (*fabric.Port).Up)
	}
	heading := topology.Heading{Generated: survey.Made, Comments: incompleteNotes(survey), Names: f.NameMap()}
	return survey.Topology().AppendTo(make([]byte, 0, size), heading)
}

// writeRoutes writes what dump_fts -n does.
func writeRoutes(_ *fabric.Fabric, survey *fabric.Survey) []byte {
	const entryBytes, headingBytes, digits = len("0x0001 001 \n"), 256, "0123456789abcdef"
	size := 0
	for _, table := range survey.Tables {
		size += headingBytes + entryBytes*len(table.Ports)
	}
	dst := slices.Grow(appendNotes(nil, survey), size)
	for _, table := range survey.Tables {
		node, valid := table.Switch, 0
		route, _ := node.Endpoint().Route()
		dst = fmt.Appendf(dst, "Unicast lids [0x0-0x%x] of switch DR path slid 0; dlid 0; %s guid %s (%s):\n"+
			"  Lid  Out   Destination\n       Port     Info \n", len(table.Ports)-1, route, node.GUID, printable(node.Name))
		for lid, port := range table.Ports {
			if int(port) < len(node.Ports) {
				valid++
				dst = append(dst, '0', 'x', digits[lid>>12&15], digits[lid>>8&15], digits[lid>>4&15], digits[lid&15],
					' ', '0'+port/100, '0'+port/10%10, '0'+port%10, ' ', '\n')
			}
		}
		dst = fmt.Appendf(dst, "%d valid lids dumped \n", valid)
	}
	return dst
}
