package mad

// The attributes of subnet administration.

var (
	queried = Methods(MethodGet, MethodGetTable)
	joined  = Methods(MethodGet, MethodGetTable, MethodSet, MethodDelete)
)

// record defines an SA record of size bytes, not counting a table's padding.
func record(id AttrID, name string, aliases []string, size int, methods MethodMask, groups ...[]*Field) *Attribute {
	a := define(Attribute{
		Name: name, Aliases: aliases, Class: ClassSA, ID: id, Size: size, Methods: methods, SetStyle: SetByComponents, ToSM: true,
	}, groups...)
	numberComponents(a.Fields)
	return a
}

var (
	comparisons = oneOf(Names{"GreaterThan", "LessThan", "Exactly", "Best"}).also("Best", "Largest", "Smallest")
	staticRates = oneOf(Names{
		2: "2.5Gbps", "10Gbps", "30Gbps", "5Gbps", "20Gbps", "40Gbps", "60Gbps", "80Gbps", "120Gbps",
		"14Gbps", "56Gbps", "112Gbps", "168Gbps", "25Gbps", "100Gbps", "200Gbps", "300Gbps",
		"28Gbps", "50Gbps", "400Gbps", "600Gbps", "800Gbps", "1200Gbps",
	})
	joinStates = setOf("FullMember", "NonMember", "SendOnlyNonMember", "SendOnlyFullMember").also("FullMember", "Full")
)

// Each of these is a byte: a selector, then the value that it compares with.

func pathMTU(offset int) []*Field {
	return list(enum("MTUSelector", offset, 2, comparisons), enum("MTU", offset+2, 6, mtus))
}

// The specification's name is Rate, which records use for a link's rate.
func pathRate(offset int) []*Field {
	return list(enum("RateSelector", offset, 2, comparisons), enum("StaticRate", offset+2, 6, staticRates).aka("Rate"))
}

func pathLifeTime(offset int) []*Field {
	return list(enum("PacketLifeTimeSelector", offset, 2, comparisons), decimal("PacketLifeTime", offset+2, 6).aka("pkt_life"))
}

// InformInfo subscribes to notices, or ends a subscription. If IsGeneric is 0,
// TrapNumber and ProducerType hold a device and a vendor.
var InformInfo = define(Attribute{
	Name: "InformInfo", Class: ClassSA, ID: 0x03, Size: 36, Methods: Methods(MethodSet), SetStyle: SetAsGiven, ToSM: true,
}, list(
	gid("GID", 0),
	lid("LIDRangeBegin", 128),
	lid("LIDRangeEnd", 144),
	decimal("IsGeneric", 176, 8),
	decimal("Subscribe", 184, 8),
	enum("Type", 192, 16, noticeTypes).aka("trap_type"),
	decimal("TrapNumber", 208, 16).aka("DeviceID", "trap_num"),
	decimal("QPN", 224, 24),
	decimal("RespTimeValue", 251, 5).aka("resp_time_val"),
	enum("ProducerType", 264, 24, producerTypes).aka("VendorID", "node_type"),
))

// NodeRecord describes one end port of a node.
var NodeRecord = record(0x11, "NodeRecord", aka("NR"), 108, queried,
	list(lid("LID", 0)), embed(NodeInfo, 32), embed(NodeDescription, 352))

// PortInfoRecord is the SM's copy of a PortInfo.
var PortInfoRecord = record(0x12, "PortInfoRecord", aka("PIR"), 68, queried,
	list(lid("EndportLID", 0), decimal("PortNum", 16, 8), hexa("Options", 24, 8)), embed(PortInfo, 32))

// SwitchInfoRecord is the SM's copy of a SwitchInfo.
var SwitchInfoRecord = record(0x14, "SwitchInfoRecord", aka("SWIR"), 24, queried,
	list(lid("LID", 0)), unmatched(embed(SwitchInfo, 32)))

// SMInfoRecord describes a subnet manager that the master knows.
var SMInfoRecord = record(0x18, "SMInfoRecord", aka("SMIR"), 25, queried,
	list(lid("LID", 0)), embed(SMInfo, 32))

// The SM's copies of the nodes' tables, and the subscriptions.
var (
	_ = record(0x13, "SLtoVLMappingTableRecord", aka("SL2VLTableRecord", "SL2VLR"), 16, queried,
		list(lid("LID", 0), decimal("InputPortNum", 16, 8), decimal("OutputPortNum", 24, 8)), unmatched(embed(SLtoVLMappingTable, 64)))
	_ = record(0x15, "LinearForwardingTableRecord", aka("LFTRecord", "LFTR"), 72, queried,
		list(lid("LID", 0), decimal("BlockNum", 16, 16)), unmatched(embed(LinearForwardingTable, 64)))
	_ = record(0x17, "MulticastForwardingTableRecord", aka("MFTRecord", "MFTR"), 72, queried,
		list(lid("LID", 0), decimal("Position", 16, 4), decimal("BlockNum", 23, 9)), unmatched(embed(MulticastForwardingTable, 64)))
	_ = record(0x30, "GUIDInfoRecord", aka("GIR"), 72, queried,
		list(lid("LID", 0), decimal("BlockNum", 16, 8), embed(GUIDInfo, 64)[0].afterReserved(2)))
	pkeyTableRecord = record(0x33, "P_KeyTableRecord", aka("PKTR"), 72, queried,
		list(lid("LID", 0), decimal("BlockNum", 16, 16), decimal("PortNum", 32, 8)), unmatched(embed(PKeyTable, 64)))
	_ = record(0x36, "VLArbitrationTableRecord", aka("VLArbTableRecord", "VLAR"), 72, queried,
		list(lid("LID", 0), decimal("OutputPortNum", 16, 8).aka("PortNum"), decimal("BlockNum", 24, 8)), unmatched(embed(VLArbitrationTable, 64)))
	_ = record(0xf3, "InformInfoRecord", aka("IIR"), 60, queried,
		list(gid("SubscriberGID", 0), decimal("Enum", 128, 16).aka("SubscriberEnum")), embed(InformInfo, 192))
)

// LinkRecord is one direction of a cable.
var LinkRecord = record(0x20, "LinkRecord", aka("LR"), 6, queried, list(
	lid("FromLID", 0),
	decimal("FromPort", 16, 8),
	decimal("ToPort", 24, 8),
	lid("ToLID", 32),
))

// ServiceRecord advertises a service.
var ServiceRecord = record(0x31, "ServiceRecord", aka("SR"), 176, joined, list(
	guid("ServiceID", 0),
	gid("ServiceGID", 64),
	hexa("ServiceP_Key", 192, 16),
	decimal("ServiceLease", 224, 32),
	octets("ServiceKey", 256, 128).secret(),
	text("ServiceName", 384, 512),
	hexa("ServiceData8", 896, 8).array(16).components(16),
	hexa("ServiceData16", 1024, 16).array(8).components(8),
	hexa("ServiceData32", 1152, 32).array(4).components(4),
	hexa("ServiceData64", 1280, 64).array(2).components(2),
))

// PathRecord says how one port reaches another.
var PathRecord = record(0x35, "PathRecord", aka("PR"), 64, queried, list(
	guid("ServiceID", 0).components(2),
	gid("DGID", 64),
	gid("SGID", 192),
	lid("DLID", 320),
	lid("SLID", 336),
	flag("RawTraffic", 352),
	decimal("FlowLabel", 356, 20),
	decimal("HopLimit", 376, 8),
	decimal("TClass", 384, 8),
	flag("Reversible", 392),
	decimal("NumbPath", 393, 7).aka("NumPath"),
	hexa("P_Key", 400, 16),
	decimal("QoSClass", 416, 12),
	decimal("SL", 428, 4),
), pathMTU(432), pathRate(440), pathLifeTime(448), list(
	decimal("Preference", 456, 8).unmatched(),
))

// MCMemberRecord is a multicast group, or a port's membership of one.
var MCMemberRecord = record(0x38, "MCMemberRecord", aka("MCMR"), 52, joined, list(
	gid("MGID", 0),
	gid("PortGID", 128),
	hexa("Q_Key", 256, 32),
	lid("MLID", 288),
), pathMTU(304), list(
	decimal("TClass", 312, 8),
	hexa("P_Key", 320, 16),
), pathRate(336), pathLifeTime(344), list(
	decimal("SL", 352, 4),
	decimal("FlowLabel", 356, 20),
	decimal("HopLimit", 376, 8),
	decimal("Scope", 384, 4),
	enum("JoinState", 388, 4, joinStates),
	flag("ProxyJoin", 392),
))
