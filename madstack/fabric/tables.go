package fabric

import (
	"bytes"

	"madfs/madstack/query"
	"madfs/verbs/mad"
)

const noPort = 0xff

var switchTop = mad.SwitchInfo.MustField("LinearFDBTop")

var askTableBlock = &question{attr: mad.LinearForwardingTable, answered: (*sweep).gotTableBlock}

// Table is a switch's unicast forwarding table.
type Table struct {
	Switch *Node
	// Ports gives the way out for each LID up to the table's top. A port that the
	// switch lacks means none, or that the block could not be read.
	Ports []byte
}

// readTable reads every block up to the top. One that holds no LID of the map may
// still hold routes: stale ones, and those to virtual ports and silent nodes.
func (s *sweep) readTable(node *Node, switchInfo []byte) {
	top := min(int(switchTop.Get(switchInfo)), int(mad.MaxUnicastLID))
	s.tables[node] = &Table{node, bytes.Repeat([]byte{noPort}, top+1)}
	for block := 0; top > 0 && block <= top/mad.LIDsInBlock; block++ {
		s.smps.later.PushBack(task{question: askTableBlock, port: &node.Ports[0], block: uint16(block)})
	}
}

func (s *sweep) gotTableBlock(t *task, result *query.Result) {
	copy(s.tables[t.port.Node].Ports[int(t.block)*mad.LIDsInBlock:], result.Payload()[:mad.LIDsInBlock])
}
