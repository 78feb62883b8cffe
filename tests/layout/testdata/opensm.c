/*
 * What OpenSM's ib_types.h knows. Where it packs fields into a word and has no
 * accessor, the shifts here are those of its comments and of OpenSM's own code.
 */
#include <iba/ib_types.h>

#include "oracle.h"

static uint64_t big_endian(const void *start, size_t size)
{
	uint64_t value = 0;

	for (size_t i = 0; i < size; i++)
		value = value << 8 | ((const uint8_t *)start)[i];
	return value;
}

static void component(const char *name, ib_net64_t mask)
{
	printf("component %s %" PRIx64 "\n", name, cl_ntoh64(mask));
}

static void value(const char *name, const char *word, uint64_t number)
{
	printf("value %s %s %" PRIx64 "\n", name, word, number);
}

/* These work on r, the block seen as the current attribute. */
#define BEGIN(name, class, id, type, size) type *r = (type *)block; attribute(name, class, cl_ntoh16(IB_MAD_ATTR_##id), size)
#define SMP(name, id, type) BEGIN(name, IB_MCLASS_SUBN_LID, id, type, 0)
#define RECORD(name, id, type) BEGIN(name, IB_MCLASS_SUBN_ADM, id, type, sizeof(type))
#define GET(member) big_endian(&r->member, sizeof r->member)
#define NUMBER(name, member) field(name, GET(member))
#define BYTES(name, member) bytes(name, &r->member, sizeof r->member)
#define EACH(member) for (size_t i = 0; i < sizeof r->member / sizeof r->member[0]; i++)
#define ARRAY(name, member) EACH(member) element(name, i, GET(member[i]))
#define BASE(member) ((uint8_t *)&r->member - block)

/* Every bit from the first mask's to the last's. */
static ib_net64_t span(ib_net64_t first, ib_net64_t last) { return cl_hton64(2 * cl_ntoh64(last) - cl_ntoh64(first)); }

static void sl_to_vl(const ib_slvl_table_t *table)
{
	for (int sl = 0; sl < IB_MAX_NUM_VLS; sl++)
		element("VL", sl, ib_slvl_table_get(table, sl));
}

static void arbitration(const ib_vl_arb_table_t *r)
{
	EACH(vl_entry) {
		element("VL", i, r->vl_entry[i].vl & 0x0f);
		element("Weight", i, r->vl_entry[i].weight);
	}
}

static void notice(ib_mad_notice_attr_t *r)
{
#define TRAP(name, member) NUMBER(name, data_details.member)
#define TRAP_GID(name, member) BYTES(name, data_details.member)
	notice_header();
	field("VendorID", cl_ntoh32(ib_notice_get_vend_id(r)));
	NUMBER("DeviceID", g_or_v.vend.dev_id);
	TRAP_GID("GIDADDR", ntc_64_67.gid);
	TRAP("SwitchLID", ntc_128.sw_lid);
	TRAP("LIDADDR", ntc_129_131.lid);
	TRAP("PortNum", ntc_129_131.port_num);
	TRAP("LIDADDR", ntc_144.lid);
	field("OtherLocalChanges", r->data_details.ntc_144.local_changes & TRAP_144_MASK_OTHER_LOCAL_CHANGES);
	TRAP("CapabilityMask", ntc_144.new_cap_mask);
	TRAP("ChangeFlags", ntc_144.change_flgs);
	TRAP("CapabilityMask2", ntc_144.cap_mask2);
	TRAP("LIDADDR", ntc_145.lid);
	TRAP("SystemImageGUID", ntc_145.new_sys_guid);
	TRAP("LIDADDR", ntc_256.lid);
	TRAP("DRSLID", ntc_256.dr_slid);
	TRAP("MADMethod", ntc_256.method);
	TRAP("AttributeID", ntc_256.attr_id);
	TRAP("AttributeModifier", ntc_256.attr_mod);
	TRAP("M_Key", ntc_256.mkey);
	field("DRNotice", r->data_details.ntc_256.dr_trunc_hop >> 7);
	field("DRPathTruncated", r->data_details.ntc_256.dr_trunc_hop >> 6 & 1);
	field("DRHopCount", r->data_details.ntc_256.dr_trunc_hop & 0x3f);
	ARRAY("DRNoticeReturnPath", data_details.ntc_256.dr_rtn_path);
	TRAP("LIDADDR1", ntc_257_258.lid1);
	TRAP("LIDADDR2", ntc_257_258.lid2);
	TRAP("BadKey", ntc_257_258.key);
	field("SL", GET(data_details.ntc_257_258.qp1) >> 28);
	field("QP1", GET(data_details.ntc_257_258.qp1) & 0xffffff);
	field("QP2", GET(data_details.ntc_257_258.qp2) & 0xffffff);
	TRAP_GID("GIDADDR1", ntc_257_258.gid1);
	TRAP_GID("GIDADDR2", ntc_257_258.gid2);
	TRAP("DataValid", ntc_259.data_valid);
	TRAP("LIDADDR1", ntc_259.lid1);
	TRAP("LIDADDR2", ntc_259.lid2);
	TRAP("PacketP_Key", ntc_259.pkey);
	field("PacketSL", GET(data_details.ntc_259.sl_qp1) >> 28);
	field("PacketQP1", GET(data_details.ntc_259.sl_qp1) & 0xffffff);
	field("PacketQP2", GET(data_details.ntc_259.qp2) & 0xffffff);
	TRAP_GID("PacketGIDADDR1", ntc_259.gid1);
	TRAP_GID("PacketGIDADDR2", ntc_259.gid2);
	TRAP("SWLIDADDR", ntc_259.sw_lid);
	TRAP("SwitchPortNum", ntc_259.port_no);
	TRAP("SourceLID", ntc_cckey_0.slid);
	TRAP("CCMethod", ntc_cckey_0.method);
	TRAP("CCAttributeID", ntc_cckey_0.attribute_id);
	TRAP("CCAttributeModifier", ntc_cckey_0.attribute_modifier);
	field("SourceQP", GET(data_details.ntc_cckey_0.qp) & 0xffffff);
	TRAP("CC_Key", ntc_cckey_0.cc_key);
	TRAP_GID("SourceGID", ntc_cckey_0.source_gid);
	value("Type", "Fatal", IB_NOTICE_TYPE_FATAL);
	value("Type", "Urgent", IB_NOTICE_TYPE_URGENT);
	value("Type", "Security", IB_NOTICE_TYPE_SECURITY);
	value("Type", "SubnetManagement", IB_NOTICE_TYPE_SUBN_MGMT);
	value("Type", "Informational", IB_NOTICE_TYPE_INFO);
	value("ProducerType", "ClassManager", cl_ntoh32(IB_NOTICE_PRODUCER_TYPE_CLASS_MGR));
	constant("B_KEY_IN_NOTICE", BASE(data_details.ntc_bkey_259.bkey));
}

static void inform_info(ib_inform_info_t *r)
{
	ib_net32_t qpn;
	uint8_t time;

	BYTES("GID", gid);
	NUMBER("LIDRangeBegin", lid_range_begin);
	NUMBER("LIDRangeEnd", lid_range_end);
	NUMBER("IsGeneric", is_generic);
	NUMBER("Subscribe", subscribe);
	NUMBER("Type", trap_type);
	NUMBER("TrapNumber", g_or_v.generic.trap_num);
	ib_inform_info_get_qpn_resp_time(r->g_or_v.generic.qpn_resp_time_val, &qpn, &time);
	field("QPN", cl_ntoh32(qpn));
	field("RespTimeValue", time);
	field("ProducerType", cl_ntoh32(ib_inform_info_get_prod_type(r)));
}

static void port_values(void)
{
#define PHYS(word, name) value("PortPhysicalState", word, IB_PORT_PHYS_STATE_##name)
#define WIDTH(lanes) value("LinkWidthActive", #lanes "x", IB_LINK_WIDTH_ACTIVE_##lanes##X)
#define MTU(size) value("NeighborMTU", #size, IB_MTU_LEN_##size)
	value("PortState", "NoChange", IB_LINK_NO_CHANGE);
	value("PortState", "Down", IB_LINK_DOWN);
	value("PortState", "Initialize", IB_LINK_INIT);
	value("PortState", "Armed", IB_LINK_ARMED);
	value("PortState", "Active", IB_LINK_ACTIVE);
	PHYS("NoChange", NO_CHANGE); PHYS("Sleep", SLEEP); PHYS("Polling", POLLING); PHYS("Disabled", DISABLED);
	PHYS("PortConfigurationTraining", PORTCONFTRAIN); PHYS("LinkUp", LINKUP);
	PHYS("LinkErrorRecovery", LINKERRRECOVER); PHYS("PhyTest", PHYTEST);
	WIDTH(1); WIDTH(2); WIDTH(4); WIDTH(8); WIDTH(12);
	MTU(256); MTU(512); MTU(1024); MTU(2048); MTU(4096);
	value("LinkWidthEnabled", "All", IB_LINK_WIDTH_SET_LWS);
	value("LinkSpeedActive", "SDR", IB_LINK_SPEED_ACTIVE_2_5);
	value("LinkSpeedActive", "DDR", IB_LINK_SPEED_ACTIVE_5);
	value("LinkSpeedActive", "QDR", IB_LINK_SPEED_ACTIVE_10);
	value("LinkSpeedEnabled", "All", IB_LINK_SPEED_SET_LSS);
	value("LinkSpeedExtActive", "FDR", IB_LINK_SPEED_EXT_ACTIVE_14);
	value("LinkSpeedExtActive", "EDR", IB_LINK_SPEED_EXT_ACTIVE_25);
	value("LinkSpeedExtActive", "HDR", IB_LINK_SPEED_EXT_ACTIVE_50);
	value("LinkSpeedExtEnabled", "Disabled", IB_LINK_SPEED_EXT_DISABLE);
	value("LinkSpeedExtEnabled", "All", IB_LINK_SPEED_EXT_SET_LSES);
}

/* The forwarding tables have types only as parts of their records. */
typedef struct { __typeof__(((ib_lft_record_t *)0)->lft) lft; } lft_block;
typedef struct { __typeof__(((ib_mft_record_t *)0)->mft) mft; } mft_block;

static void subnet(void)
{
	{ SMP("Notice", NOTICE, ib_mad_notice_attr_t); notice(r); }
	{ SMP("P_KeyTable", P_KEY_TABLE, ib_pkey_table_t); ARRAY("P_Key", pkey_entry); }
	{ SMP("SLtoVLMappingTable", SLVL_TABLE, ib_slvl_table_t); sl_to_vl(r); }
	{ SMP("VLArbitrationTable", VL_ARBITRATION, ib_vl_arb_table_t); arbitration(r); }
	{ SMP("LinearForwardingTable", LIN_FWD_TBL, lft_block); ARRAY("PortBlock", lft); }
	{ SMP("MulticastForwardingTable", MCAST_FWD_TBL, mft_block); ARRAY("PortMask", mft); }
	{ SMP("LedInfo", LED_INFO, uint8_t); (void)r; }
	{
		SMP("PortInfo", PORT_INFO, ib_port_info_t);
		field("LinkSpeedExtEnabled", ib_port_info_get_link_speed_ext_enabled(r));
		port_values();
	}
	{
		SMP("NodeInfo", NODE_INFO, ib_node_info_t);
		NUMBER("NodeGUID", node_guid);
		value("NodeType", "CA", IB_NODE_TYPE_CA);
		value("NodeType", "Switch", IB_NODE_TYPE_SWITCH);
		value("NodeType", "Router", IB_NODE_TYPE_ROUTER);
	}
	{
		SMP("SMInfo", SM_INFO, ib_sm_info_t);
		field("SMState", ib_sminfo_get_state(r));
		value("SMState", "NotActive", IB_SMINFO_STATE_NOTACTIVE);
		value("SMState", "Discovering", IB_SMINFO_STATE_DISCOVERING);
		value("SMState", "Standby", IB_SMINFO_STATE_STANDBY);
		value("SMState", "Master", IB_SMINFO_STATE_MASTER);
	}
	{
		SMP("MellanoxPortInfo", MLNX_EXTENDED_PORT_INFO, ib_mlnx_ext_port_info_t);
		NUMBER("LinkSpeedActive", link_speed_active);
		value("LinkSpeedActive", "FDR10", FDR10);
	}
}

/* libibmad has these fields 16 bits from where OpenSM does, on top of their neighbours. */
static void misplaced_in_libibmad(void)
{
	{
		BEGIN("PortCounters", IB_MCLASS_PERF, PORT_CNTRS, ib_port_counters_t, sizeof *r);
		NUMBER("QP1Dropped", qp1_dropped);
	}
	{
		ib_port_info_ext_t *r = (ib_port_info_ext_t *)block;
		attribute("PortInfoExtended", IB_MCLASS_SUBN_LID, 0, 0);
		NUMBER("HDRFECModeSupported", hdr_fec_mode_sup);
		NUMBER("HDRFECModeEnabled", hdr_fec_mode_enable);
		value("FECModeActive", "None", IB_PORT_EXT_NO_FEC_MODE_ACTIVE);
		value("FECModeActive", "FireCode", cl_ntoh16(IB_PORT_EXT_FIRE_CODE_FEC_MODE_ACTIVE));
		value("FECModeActive", "RS", cl_ntoh16(IB_PORT_EXT_RS_FEC_MODE_ACTIVE));
		value("FECModeActive", "LowLatencyRS", cl_ntoh16(IB_PORT_EXT_LOW_LATENCY_RS_FEC_MODE_ACTIVE));
	}
}

/* From here on, a member comes with its bit of the component mask. */
#define KEY(name, member, mask) NUMBER(name, member), component(name, mask)
#define WIDE_KEY(name, member, mask) BYTES(name, member), component(name, mask)
#define PART(name, value, mask) field(name, value), component(name, mask)

static void copies_of_tables(void)
{
	{
		RECORD("SLtoVLMappingTableRecord", SLVL_RECORD, ib_slvl_table_record_t);
		KEY("LID", lid, IB_SLVL_COMPMASK_LID);
		KEY("InputPortNum", in_port_num, IB_SLVL_COMPMASK_IN_PORT);
		KEY("OutputPortNum", out_port_num, IB_SLVL_COMPMASK_OUT_PORT);
		sl_to_vl(&r->slvl_tbl);
	}
	{
		RECORD("VLArbitrationTableRecord", VLARB_RECORD, ib_vl_arb_table_record_t);
		KEY("LID", lid, IB_VLA_COMPMASK_LID);
		KEY("OutputPortNum", port_num, IB_VLA_COMPMASK_OUT_PORT);
		KEY("BlockNum", block_num, IB_VLA_COMPMASK_BLOCK);
		arbitration(&r->vl_arb_tbl);
	}
	{
		RECORD("P_KeyTableRecord", PKEY_TBL_RECORD, ib_pkey_table_record_t);
		KEY("LID", lid, IB_PKEY_COMPMASK_LID);
		KEY("BlockNum", block_num, IB_PKEY_COMPMASK_BLOCK);
		KEY("PortNum", port_num, IB_PKEY_COMPMASK_PORT);
		ARRAY("P_Key", pkey_tbl.pkey_entry);
	}
	{
		RECORD("LinearForwardingTableRecord", LFT_RECORD, ib_lft_record_t);
		KEY("LID", lid, IB_LFTR_COMPMASK_LID);
		KEY("BlockNum", block_num, IB_LFTR_COMPMASK_BLOCK);
		ARRAY("PortBlock", lft);
	}
	{
		RECORD("MulticastForwardingTableRecord", MFT_RECORD, ib_mft_record_t);
		KEY("LID", lid, IB_MFTR_COMPMASK_LID);
		PART("Position", GET(position_block_num) >> 12, IB_MFTR_COMPMASK_POSITION);
		PART("BlockNum", GET(position_block_num) & IB_MCAST_BLOCK_ID_MASK_HO, IB_MFTR_COMPMASK_BLOCK);
		ARRAY("PortMask", mft);
	}
	{
		RECORD("GUIDInfoRecord", GUIDINFO_RECORD, ib_guidinfo_record_t);
		KEY("LID", lid, IB_GIR_COMPMASK_LID);
		KEY("BlockNum", block_num, IB_GIR_COMPMASK_BLOCKNUM);
		ARRAY("GUID", guid_info.guid);
		component("GUID", span(IB_GIR_COMPMASK_GID0, IB_GIR_COMPMASK_GID7));
	}
}

static void node_record(void)
{
#define NR(name, mask) component(name, IB_NR_COMPMASK_##mask)
	RECORD("NodeRecord", NODE_RECORD, ib_node_record_t);
	node_info(BASE(node_info));
	BYTES("NodeDescription", node_desc);
	NR("LID", LID); NR("BaseVersion", BASEVERSION); NR("ClassVersion", CLASSVERSION); NR("NodeType", NODETYPE);
	NR("NumPorts", NUMPORTS); NR("SystemImageGUID", SYSIMAGEGUID); NR("NodeGUID", NODEGUID); NR("PortGUID", PORTGUID);
	NR("PartitionCap", PARTCAP); NR("DeviceID", DEVID); NR("Revision", REV); NR("LocalPortNum", PORTNUM);
	NR("VendorID", VENDID); NR("NodeString", NODEDESC);
}

static void port_info_record(void)
{
#define PIR(name, mask) component(name, IB_PIR_COMPMASK_##mask)
	RECORD("PortInfoRecord", PORTINFO_RECORD, ib_portinfo_record_t);
	KEY("EndportLID", lid, IB_PIR_COMPMASK_LID);
	KEY("PortNum", port_num, IB_PIR_COMPMASK_PORTNUM);
	KEY("Options", options, IB_PIR_COMPMASK_OPTIONS);
	port_info(BASE(port_info));
	PIR("M_Key", MKEY); PIR("GIDPrefix", GIDPRE); PIR("LID", BASELID); PIR("MasterSMLID", SMLID);
	PIR("CapabilityMask", CAPMASK); PIR("DiagCode", DIAGCODE); PIR("M_KeyLeasePeriod", MKEYLEASEPRD);
	PIR("LocalPortNum", LOCALPORTNUM); PIR("LinkWidthEnabled", LINKWIDTHENABLED); PIR("LinkWidthSupported", LNKWIDTHSUPPORT);
	PIR("LinkWidthActive", LNKWIDTHACTIVE); PIR("LinkSpeedSupported", LNKSPEEDSUPPORT); PIR("PortState", PORTSTATE);
	PIR("PortPhysicalState", PORTPHYSTATE); PIR("LinkDownDefaultState", LINKDWNDFLTSTATE); PIR("M_KeyProtectBits", MKEYPROTBITS);
	PIR("LMC", LMC); PIR("LinkSpeedActive", LINKSPEEDACTIVE); PIR("LinkSpeedEnabled", LINKSPEEDENABLE);
	PIR("NeighborMTU", NEIGHBORMTU); PIR("MasterSMSL", MASTERSMSL); PIR("VLCap", VLCAP); PIR("InitType", INITTYPE);
	PIR("VLHighLimit", VLHIGHLIMIT); PIR("VLArbitrationHighCap", VLARBHIGHCAP); PIR("VLArbitrationLowCap", VLARBLOWCAP);
	PIR("InitTypeReply", INITTYPEREPLY); PIR("MTUCap", MTUCAP); PIR("VLStallCount", VLSTALLCNT); PIR("HOQLife", HOQLIFE);
	PIR("OperationalVLs", OPVLS); PIR("PartitionEnforcementInbound", PARENFIN); PIR("PartitionEnforcementOutbound", PARENFOUT);
	PIR("FilterRawInbound", FILTERRAWIN); PIR("FilterRawOutbound", FILTERRAWOUT); PIR("M_KeyViolations", MKEYVIO);
	PIR("P_KeyViolations", PKEYVIO); PIR("Q_KeyViolations", QKEYVIO); PIR("GUIDCap", GUIDCAP);
	PIR("ClientReregister", CLIENTREREG); PIR("MulticastPKeyTrapSuppressionEnabled", RESV3); PIR("SubnetTimeOut", SUBNTO);
	PIR("RespTimeValue", RESPTIME); PIR("LocalPhyErrors", LOCALPHYERR); PIR("OverrunErrors", OVERRUNERR);
	PIR("MaxCreditHint", MAXCREDHINT); PIR("LinkRoundTripLatency", LINKRTLAT); PIR("CapabilityMask2", CAPMASK2);
	PIR("LinkSpeedExtActive", LINKSPDEXTACT); PIR("LinkSpeedExtSupported", LINKSPDEXTSUPP); PIR("LinkSpeedExtEnabled", LINKSPDEXTENAB);
}

static void path_record(void)
{
#define PR(mask) IB_PR_COMPMASK_##mask
#define RATE(gbps) value("Rate", #gbps "Gbps", IB_PATH_RECORD_RATE_##gbps##_GBS)
	RECORD("PathRecord", PATH_RECORD, ib_path_rec_t);
	KEY("ServiceID", service_id, PR(SERVICEID_MSB) | PR(SERVICEID_LSB));
	WIDE_KEY("DGID", dgid, PR(DGID));
	WIDE_KEY("SGID", sgid, PR(SGID));
	KEY("DLID", dlid, PR(DLID));
	KEY("SLID", slid, PR(SLID));
	PART("RawTraffic", GET(hop_flow_raw) >> 31, PR(RAWTRAFFIC));
	PART("FlowLabel", ib_path_rec_flow_lbl(r), PR(FLOWLABEL));
	PART("HopLimit", ib_path_rec_hop_limit(r), PR(HOPLIMIT));
	KEY("TClass", tclass, PR(TCLASS));
	PART("Reversible", r->num_path >> 7, PR(REVERSIBLE));
	PART("NumbPath", ib_path_rec_num_path(r), PR(NUMBPATH));
	KEY("P_Key", pkey, PR(PKEY));
	PART("QoSClass", ib_path_rec_qos_class(r), PR(QOS_CLASS));
	PART("SL", ib_path_rec_sl(r), PR(SL));
	PART("MTUSelector", ib_path_rec_mtu_sel(r), PR(MTUSELEC));
	PART("MTU", ib_path_rec_mtu(r), PR(MTU));
	PART("RateSelector", ib_path_rec_rate_sel(r), PR(RATESELEC));
	PART("Rate", ib_path_rec_rate(r), PR(RATE));
	PART("PacketLifeTimeSelector", ib_path_rec_pkt_life_sel(r), PR(PKTLIFETIMESELEC));
	PART("PacketLifeTime", ib_path_rec_pkt_life(r), PR(PKTLIFETIME));
	NUMBER("Preference", preference);
	value("MTUSelector", "GreaterThan", IB_PATH_SELECTOR_GREATER_THAN);
	value("MTUSelector", "LessThan", IB_PATH_SELECTOR_LESS_THAN);
	value("MTUSelector", "Exactly", IB_PATH_SELECTOR_EXACTLY);
	value("MTUSelector", "Best", IB_PATH_SELECTOR_LARGEST);
	value("Rate", "2.5Gbps", IB_PATH_RECORD_RATE_2_5_GBS);
	RATE(5); RATE(10); RATE(14); RATE(20); RATE(25); RATE(28); RATE(30); RATE(40); RATE(50); RATE(56);
	RATE(60); RATE(80); RATE(100); RATE(112); RATE(120); RATE(168); RATE(200); RATE(300); RATE(400); RATE(600);
}

static void member_record(void)
{
#define MCR(mask) IB_MCR_COMPMASK_##mask
	uint8_t sl, hops, scope, state;
	uint32_t flow;

	RECORD("MCMemberRecord", MCMEMBER_RECORD, ib_member_rec_t);
	ib_member_get_sl_flow_hop(r->sl_flow_hop, &sl, &flow, &hops);
	ib_member_get_scope_state(r->scope_state, &scope, &state);
	WIDE_KEY("MGID", mgid, MCR(MGID));
	WIDE_KEY("PortGID", port_gid, MCR(PORT_GID));
	KEY("Q_Key", qkey, MCR(QKEY));
	KEY("MLID", mlid, MCR(MLID));
	PART("MTUSelector", r->mtu >> 6, MCR(MTU_SEL));
	component("MTU", MCR(MTU));
	KEY("TClass", tclass, MCR(TCLASS));
	KEY("P_Key", pkey, MCR(PKEY));
	PART("RateSelector", r->rate >> 6, MCR(RATE_SEL));
	component("Rate", MCR(RATE));
	PART("PacketLifeTimeSelector", r->pkt_life >> 6, MCR(LIFE_SEL));
	PART("PacketLifeTime", r->pkt_life & IB_PATH_REC_BASE_MASK, MCR(LIFE));
	PART("SL", sl, MCR(SL));
	PART("FlowLabel", flow, MCR(FLOW));
	PART("HopLimit", hops, MCR(HOP));
	PART("Scope", scope, MCR(SCOPE));
	PART("JoinState", state, MCR(JOIN_STATE));
	component("ProxyJoin", MCR(PROXY));
	value("JoinState", "FullMember", IB_JOIN_STATE_FULL);
	value("JoinState", "NonMember", IB_JOIN_STATE_NON);
	value("JoinState", "SendOnlyNonMember", IB_JOIN_STATE_SEND_ONLY);
	value("JoinState", "SendOnlyFullMember", IB_JOIN_STATE_SEND_ONLY_FULL);
}

static void service_record(void)
{
#define SR(mask) IB_SR_COMPMASK_##mask
#define DATA(bits, last) ARRAY("ServiceData" #bits, service_data##bits); \
	component("ServiceData" #bits, span(SR(SDATA##bits##_0), SR(SDATA##bits##_##last)))
	RECORD("ServiceRecord", SERVICE_RECORD, ib_service_record_t);
	KEY("ServiceID", service_id, SR(SID));
	WIDE_KEY("ServiceGID", service_gid, SR(SGID));
	KEY("ServiceP_Key", service_pkey, SR(SPKEY));
	KEY("ServiceLease", service_lease, SR(SLEASE));
	WIDE_KEY("ServiceKey", service_key, SR(SKEY));
	WIDE_KEY("ServiceName", service_name, SR(SNAME));
	DATA(8, 15); DATA(16, 7); DATA(32, 3); DATA(64, 1);
}

static void other_records(void)
{
#define SMIR(name, mask) component(name, IB_SMIR_COMPMASK_##mask)
#define IIR(name, mask) component(name, IB_IIR_COMPMASK_##mask)
	{ RECORD("Notice", NOTICE, ib_mad_notice_attr_t); notice(r); BYTES("IssuerGID", issuer_gid); }
	{ RECORD("InformInfo", INFORM_INFO, ib_inform_info_t); inform_info(r); }
	{
		RECORD("InformInfoRecord", INFORM_INFO_RECORD, ib_inform_info_record_t);
		WIDE_KEY("SubscriberGID", subscriber_gid, IB_IIR_COMPMASK_SUBSCRIBERGID);
		KEY("Enum", subscriber_enum, IB_IIR_COMPMASK_ENUM);
		inform_info(&r->inform_info);
		IIR("GID", GID); IIR("LIDRangeBegin", LIDRANGEBEGIN); IIR("LIDRangeEnd", LIDRANGEEND); IIR("IsGeneric", ISGENERIC);
		IIR("Subscribe", SUBSCRIBE); IIR("Type", TYPE); IIR("TrapNumber", TRAPNUMB); IIR("QPN", QPN);
		IIR("RespTimeValue", RESPTIME); IIR("ProducerType", PRODTYPE);
	}
	{
		RECORD("SwitchInfoRecord", SWITCH_INFO_RECORD, ib_switch_info_record_t);
		KEY("LID", lid, IB_SWIR_COMPMASK_LID);
		switch_info(BASE(switch_info));
	}
	{
		RECORD("SMInfoRecord", SMINFO_RECORD, ib_sminfo_record_t);
		KEY("LID", lid, IB_SMIR_COMPMASK_LID);
		sm_info(BASE(sm_info));
		SMIR("GUID", GUID); SMIR("SM_Key", SMKEY); SMIR("ActCount", ACTCOUNT); SMIR("Priority", PRIORITY); SMIR("SMState", SMSTATE);
	}
	{
		RECORD("LinkRecord", LINK_RECORD, ib_link_record_t);
		KEY("FromLID", from_lid, IB_LR_COMPMASK_FROM_LID);
		KEY("FromPort", from_port_num, IB_LR_COMPMASK_FROM_PORT);
		KEY("ToPort", to_port_num, IB_LR_COMPMASK_TO_PORT);
		KEY("ToLID", to_lid, IB_LR_COMPMASK_TO_LID);
	}
}

static void constants(void)
{
#define CONSTANT(name, bits) constant(#name, cl_ntoh##bits(name))
	CONSTANT(IB_PM_EXT_WIDTH_SUPPORTED, 16); CONSTANT(IB_PM_PC_XMIT_WAIT_SUP, 16); CONSTANT(IB_PM_IS_QP1_DROP_SUP, 16);
	CONSTANT(IB_PM_IS_ADDL_PORT_CTRS_EXT_SUP, 32); CONSTANT(IB_PORT_CAP_HAS_EXT_SPEEDS, 32); CONSTANT(IB_PORT_CAP_HAS_CAP_MASK2, 32);
	CONSTANT(IB_PORT_CAP2_IS_LINK_WIDTH_2X_SUPPORTED, 16); CONSTANT(IB_PORT_CAP2_IS_LINK_SPEED_HDR_SUPPORTED, 16);
	CONSTANT(IB_SA_MAD_STATUS_NO_RESOURCES, 16); CONSTANT(IB_SA_MAD_STATUS_REQ_INVALID, 16); CONSTANT(IB_SA_MAD_STATUS_NO_RECORDS, 16);
	CONSTANT(IB_SA_MAD_STATUS_TOO_MANY_RECORDS, 16); CONSTANT(IB_SA_MAD_STATUS_INVALID_GID, 16);
	CONSTANT(IB_SA_MAD_STATUS_INSUF_COMPS, 16); CONSTANT(IB_SA_MAD_STATUS_DENIED, 16);
}

void opensm_attributes(void)
{
	subnet();
	misplaced_in_libibmad();
	copies_of_tables();
	node_record();
	port_info_record();
	path_record();
	member_record();
	service_record();
	other_records();
	constants();
}
