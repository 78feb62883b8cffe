package mad

import "slices"

// The attributes that classes have in common.

// ClassPortInfo says what a class's agent can do, and where it redirects requests.
var ClassPortInfo = define(Attribute{
	Name: "ClassPortInfo", Aliases: aka("CPI", "CP"), ID: 0x01, Size: 72, Methods: getOnly, anyClass: true,
}, list(
	decimal("BaseVersion", 0, 8),
	decimal("ClassVersion", 8, 8),
	hexa("CapabilityMask", 16, 16).aka("CapMask"),
	hexa("CapabilityMask2", 32, 27).aka("CapMask2"),
	decimal("RespTimeValue", 59, 5).aka("RespTimeVal"),
	gid("RedirectGID", 64),
	decimal("RedirectTC", 192, 8),
	decimal("RedirectSL", 200, 4),
	decimal("RedirectFL", 204, 20),
	lid("RedirectLID", 224),
	hexa("RedirectP_Key", 240, 16),
	decimal("RedirectQP", 264, 24),
	hexa("RedirectQ_Key", 288, 32),
	gid("TrapGID", 320),
	decimal("TrapTC", 448, 8),
	decimal("TrapSL", 456, 4),
	decimal("TrapFL", 460, 20),
	lid("TrapLID", 480),
	hexa("TrapP_Key", 496, 16),
	decimal("TrapHL", 512, 8),
	decimal("TrapQP", 520, 24),
	hexa("TrapQ_Key", 544, 32),
))

var (
	noticeTypes   = oneOf(Names{"Fatal", "Urgent", "Security", "SubnetManagement", "Informational"}).also("Informational", "Info")
	producerTypes = oneOf(nodeTypeNames).with(4, "ClassManager")

	isGeneric  = flag("IsGeneric", 0).aka("NoticeIsGeneric")
	trapNumber = decimal("TrapNumber", 32, 16).aka("NoticeTrapNumber").onlyIf(genericNotice)

	// decodedTraps are those whose details have fields below.
	decodedTraps = trap(0, 64, 65, 66, 67, 128, 129, 130, 131, 144, 145, 256, 257, 258, 259)

	// Baseboard management gives trap 259 a layout of its own, which holds a key.
	violatedBKey = guid("B_Key", 192).onlyIf(trap(259))
)

func genericNotice(payload []byte) bool { return isGeneric.Get(payload) != 0 }
func vendorNotice(payload []byte) bool  { return !genericNotice(payload) }

func trap(numbers ...uint64) func(payload []byte) bool {
	return func(payload []byte) bool {
		return genericNotice(payload) && slices.Contains(numbers, trapNumber.Get(payload))
	}
}

// Notice is the payload of a trap or a report. Which of its fields are present
// depends on the trap's number.
var Notice = define(Attribute{
	Name: "Notice", Class: ClassSubn, ID: 0x02, Size: 64, anyClass: true,
	Methods: Methods(MethodGet, MethodTrap, MethodTrapRepress, MethodReport), SetStyle: SetAsGiven,
}, list(
	isGeneric,
	enum("Type", 1, 7, noticeTypes).aka("NoticeType"),
	enum("ProducerType", 8, 24, producerTypes).aka("NoticeProducerType").onlyIf(genericNotice),
	hexa("VendorID", 8, 24).onlyIf(vendorNotice),
	trapNumber,
	hexa("DeviceID", 32, 16).onlyIf(vendorNotice),
	lid("IssuerLID", 48).aka("NoticeIssuerLID"),
	flag("NoticeToggle", 64),
	decimal("NoticeCount", 65, 15),
	octets("DataDetails", 80, 432).aka("NoticeDataDetails").onlyIf(func(p []byte) bool { return !decodedTraps(p) }),
), list( // a port or a multicast group came or went
	gid("GIDADDR", 128).onlyIf(trap(64, 65, 66, 67)),
), list( // a link of a switch changed state
	lid("SwitchLID", 80).onlyIf(trap(128)),
), list( // a port passed an error threshold, or changed
	lid("LIDADDR", 96).onlyIf(trap(129, 130, 131, 144, 145, 256)),
	decimal("PortNum", 112, 8).aka("PORTNO").onlyIf(trap(129, 130, 131)),
	flag("OtherLocalChanges", 127).onlyIf(trap(144)),
	hexa("CapabilityMask", 128, 32).onlyIf(trap(144)),
	hexa("ChangeFlags", 160, 16).onlyIf(trap(144)),
	hexa("CapabilityMask2", 176, 16).onlyIf(trap(144)),
	guid("SystemImageGUID", 128).onlyIf(trap(145)),
), list( // a wrong M_Key
	lid("DRSLID", 112).onlyIf(trap(256)),
	hexa("MADMethod", 128, 8).onlyIf(trap(256)),
	hexa("AttributeID", 144, 16).onlyIf(trap(256)),
	hexa("AttributeModifier", 160, 32).onlyIf(trap(256)),
	guid("M_Key", 192).secret().onlyIf(trap(256)),
	flag("DRNotice", 264).onlyIf(trap(256)),
	flag("DRPathTruncated", 265).onlyIf(trap(256)),
	decimal("DRHopCount", 266, 6).onlyIf(trap(256)),
	decimal("DRNoticeReturnPath", 272, 8).array(30).onlyIf(trap(256)),
), list( // a wrong P_Key or Q_Key
	hexa("DataValid", 80, 16).onlyIf(trap(259)),
	lid("LIDADDR1", 96).onlyIf(trap(257, 258, 259)),
	lid("LIDADDR2", 112).onlyIf(trap(257, 258, 259)),
	hexa("BadKey", 128, 32).onlyIf(trap(257, 258)),
	decimal("SL", 160, 4).onlyIf(trap(257, 258)),
	decimal("QP1", 168, 24).onlyIf(trap(257, 258)),
	decimal("QP2", 200, 24).onlyIf(trap(257, 258)),
	gid("GIDADDR1", 224).onlyIf(trap(257, 258)),
	gid("GIDADDR2", 352).onlyIf(trap(257, 258)),
), list( // a wrong P_Key, in a packet that a switch stopped
	hexa("PacketP_Key", 128, 16).onlyIf(trap(259)),
	decimal("PacketSL", 144, 4).onlyIf(trap(259)),
	decimal("PacketQP1", 152, 24).onlyIf(trap(259)),
	decimal("PacketQP2", 184, 24).onlyIf(trap(259)),
	gid("PacketGIDADDR1", 208).onlyIf(trap(259)),
	gid("PacketGIDADDR2", 336).onlyIf(trap(259)),
	lid("SWLIDADDR", 464).onlyIf(trap(259)),
	decimal("SwitchPortNum", 480, 8).onlyIf(trap(259)),
), list( // a wrong CC_Key
	lid("SourceLID", 80).onlyIf(trap(0)),
	hexa("CCMethod", 96, 8).onlyIf(trap(0)),
	hexa("CCAttributeID", 112, 16).onlyIf(trap(0)),
	hexa("CCAttributeModifier", 144, 32).onlyIf(trap(0)),
	decimal("SourceQP", 184, 24).onlyIf(trap(0)),
	guid("CC_Key", 208).secret().onlyIf(trap(0)),
	gid("SourceGID", 272).onlyIf(trap(0)),
))

// The SA's reports have room for one more field than an SMP.
var _ = defineUnlisted(Attribute{
	Name: Notice.Name, Class: ClassSA, ID: Notice.ID, Size: 80, Methods: Notice.Methods, SetStyle: SetAsGiven,
}, embed(Notice, 0), list(gid("IssuerGID", 512)))
