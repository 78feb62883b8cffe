package mad

import "strconv"

// NodeType is NodeInfo's NodeType.
type NodeType uint8

// The kinds of node.
const (
	NodeCA NodeType = iota + 1
	NodeSwitch
	NodeRouter
)

// PortState is a port's logical state.
type PortState uint8

// The logical states. In a Set, PortNoChange leaves the state alone.
const (
	PortNoChange PortState = iota
	PortDown
	PortInit
	PortArmed
	PortActive
)

// PhysState is a port's physical state.
type PhysState uint8

// The physical states. In a Set, PhysNoChange leaves the state alone.
const (
	PhysNoChange PhysState = iota
	PhysSleep
	PhysPolling
	PhysDisabled
	PhysTraining
	PhysLinkUp
	PhysRecovery
	PhysTest
)

// Names gives the names of an enumeration's values, indexed by value. A value
// with no name has an empty string.
type Names []string

// Of returns the name of value, or its number if it has none.
func (n Names) Of(value uint64) string {
	if value < uint64(len(n)) && n[value] != "" {
		return n[value]
	}
	return strconv.FormatUint(value, 10)
}

var (
	nodeTypeNames  = Names{NodeCA: "CA", NodeSwitch: "Switch", NodeRouter: "Router"}
	portStateNames = Names{"NoChange", "Down", "Initialize", "Armed", "Active"}
	physStateNames = Names{
		"NoChange", "Sleep", "Polling", "Disabled", "PortConfigurationTraining",
		"LinkUp", "LinkErrorRecovery", "PhyTest",
	}
)

func (t NodeType) String() string  { return nodeTypeNames.Of(uint64(t)) }
func (s PortState) String() string { return portStateNames.Of(uint64(s)) }
func (s PhysState) String() string { return physStateNames.Of(uint64(s)) }
