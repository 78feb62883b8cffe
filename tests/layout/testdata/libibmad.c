/* What libibmad knows. Fields go by its names unless they are given another. */
#include <infiniband/mad.h>
#include <stdlib.h>
#include <string.h>

#include "oracle.h"

_Alignas(8) uint8_t block[256];

/* The library does not tell a field's width, but shows it by decoding all ones. */
static void decode(const char *name, int index, int base, enum MAD_FIELDS f)
{
	uint8_t ones[256], value[256] = {0};
	size_t size = 0;

	memset(ones, 0xff, sizeof ones);
	mad_decode_field(ones, f, value);
	for (size_t i = 0; i < sizeof value; i++)
		if (value[i])
			size = i + 1;
	if (size <= 4) {
		element(name, index, mad_get_field(block + base, 0, f));
	} else if (size == 8) {
		element(name, index, mad_get_field64(block + base, 0, f));
	} else {
		mad_get_array(block + base, 0, f, value);
		bytes(name, value, size);
	}
}

static void as(const char *name, enum MAD_FIELDS f) { decode(name, 0, 0, f); }

/* Fields from first to just before end, as entry number index, at byte base. */
static void entry(int index, int base, enum MAD_FIELDS first, enum MAD_FIELDS end)
{
	for (enum MAD_FIELDS f = first; f < end; f++)
		decode(mad_field_name(f), index, base, f);
}

static void run(enum MAD_FIELDS first, enum MAD_FIELDS end) { entry(0, 0, first, end); }

static void entries(int count, int base, int size, enum MAD_FIELDS first, enum MAD_FIELDS end)
{
	for (int i = 0; i < count; i++)
		entry(i, base + i * size, first, end);
}

void node_info(int base) { entry(0, base, IB_NODE_FIRST_F, IB_NODE_LAST_F); }
void switch_info(int base) { entry(0, base, IB_SW_FIRST_F, IB_SW_LAST_F); }

void port_info(int base)
{
	entry(0, base, IB_PORT_FIRST_F, IB_PORT_LAST_F);
	entry(0, base, IB_PORT_CAPMASK2_F, IB_PORT_LINK_SPEED_EXT_LAST_F);
}

void sm_info(int base)
{
	entry(0, base, IB_SMINFO_GUID_F, IB_SMINFO_STATE_F);
	decode("SMState", 0, base, IB_SMINFO_STATE_F);
}

void notice_header(void) { run(IB_NOTICE_IS_GENERIC_F, IB_NOTICE_DATA_LID_F); }

static void subnet(void)
{
	attribute("ClassPortInfo", IB_PERFORMANCE_CLASS, CLASS_PORT_INFO, 0);
	run(IB_CPI_BASEVER_F, IB_CPI_TRAP_QKEY_F + 1);
	attribute("NodeDescription", IB_SMI_CLASS, IB_ATTR_NODE_DESC, 0);
	as("NodeString", IB_NODE_DESC_F);
	attribute("NodeInfo", IB_SMI_CLASS, IB_ATTR_NODE_INFO, 0);
	node_info(0);
	attribute("SwitchInfo", IB_SMI_CLASS, IB_ATTR_SWITCH_INFO, 0);
	switch_info(0);
	attribute("PortInfo", IB_SMI_DIRECT_CLASS, IB_ATTR_PORT_INFO, 0);
	port_info(0);
	attribute("SMInfo", IB_SMI_CLASS, IB_ATTR_SMINFO, 0);
	sm_info(0);
	attribute("GUIDInfo", IB_SMI_CLASS, IB_ATTR_GUID_INFO, 0);
	for (int i = 0; i < 8; i++)
		decode("GUID", i, 0, IB_GI_GUID0_F + i);
	attribute("PortInfoExtended", IB_SMI_CLASS, IB_ATTR_PORT_INFO_EXT, 0);
	run(IB_PORT_EXT_FIRST_F, IB_PORT_EXT_LAST_F);
	attribute("MellanoxPortInfo", IB_SMI_CLASS, IB_ATTR_MLNX_EXT_PORT_INFO, 0);
	run(IB_MLNX_EXT_PORT_STATE_CHG_ENABLE_F, IB_MLNX_EXT_PORT_LAST_F);
}

static void counters(const char *name, int id, enum MAD_FIELDS first, enum MAD_FIELDS end)
{
	attribute(name, IB_PERFORMANCE_CLASS, id, 0);
	run(IB_PC_PORT_SELECT_F, IB_PC_COUNTER_SELECT_F + 1);
	run(first, end);
}

#define COUNTERS(name, id, prefix) counters(name, IB_GSI_##id, IB_PC_##prefix##_FIRST_F, IB_PC_##prefix##_LAST_F)

static void performance(void)
{
	counters("PortCounters", IB_GSI_PORT_COUNTERS, IB_PC_FIRST_F, IB_PC_LAST_F);
	COUNTERS("PortCountersExtended", PORT_COUNTERS_EXT, EXT);
	run(IB_PC_EXT_COUNTER_SELECT2_F, IB_PC_EXT_ERR_LAST_F);
	counters("PortRcvErrorDetails", IB_GSI_PORT_RCV_ERROR_DETAILS, IB_PC_RCV_LOCAL_PHY_ERR_F, IB_PC_RCV_ERR_LAST_F);
	counters("PortXmitDiscardDetails", IB_GSI_PORT_XMIT_DISCARD_DETAILS, IB_PC_XMT_INACT_DISC_F, IB_PC_XMT_DISC_LAST_F);
	COUNTERS("PortOpRcvCounters", PORT_PORT_OP_RCV_COUNTERS, PORT_OP_RCV_COUNTERS);
	COUNTERS("PortFlowCtlCounters", PORT_PORT_FLOW_CTL_COUNTERS, PORT_FLOW_CTL_COUNTERS);
	COUNTERS("PortVLOpPackets", PORT_PORT_VL_OP_PACKETS, PORT_VL_OP_PACKETS);
	COUNTERS("PortVLOpData", PORT_PORT_VL_OP_DATA, PORT_VL_OP_DATA);
	COUNTERS("PortVLXmitFlowCtlUpdateErrors", PORT_PORT_VL_XMIT_FLOW_CTL_UPDATE_ERRORS, PORT_VL_XMIT_FLOW_CTL_UPDATE_ERRORS);
	COUNTERS("PortVLXmitWaitCounters", PORT_PORT_VL_XMIT_WAIT_COUNTERS, PORT_VL_XMIT_WAIT_COUNTERS);
	COUNTERS("SwPortVLCongestion", SW_PORT_VL_CONGESTION, SW_PORT_VL_CONGESTION);
	COUNTERS("PortRcvConCtrl", PORT_RCV_CON_CTRL, RCV_CON_CTRL);
	COUNTERS("PortSLRcvFECN", PORT_SL_RCV_FECN, SL_RCV_FECN);
	COUNTERS("PortSLRcvBECN", PORT_SL_RCV_BECN, SL_RCV_BECN);
	COUNTERS("PortXmitConCtrl", PORT_XMIT_CON_CTRL, XMIT_CON_CTRL);
	COUNTERS("PortVLXmitTimeCong", PORT_VL_XMIT_TIME_CONG, VL_XMIT_TIME_CONG);
	COUNTERS("PortXmitDataSL", PORT_XMIT_DATA_SL, XMT_DATA_SL);
	COUNTERS("PortRcvDataSL", PORT_RCV_DATA_SL, RCV_DATA_SL);
	attribute("PortExtendedSpeedsCounters", IB_PERFORMANCE_CLASS, IB_GSI_PORT_EXT_SPEEDS_COUNTERS, 0);
	run(IB_PESC_PORT_SELECT_F, IB_PESC_LAST_F);
	attribute("PortExtendedSpeedsCountersRSFEC", IB_PERFORMANCE_CLASS, IB_GSI_PORT_EXT_SPEEDS_COUNTERS, 0);
	run(IB_PESC_RSFEC_FIRST_F, IB_PESC_RSFEC_LAST_F);
	attribute("PortSamplesControl", IB_PERFORMANCE_CLASS, IB_GSI_PORT_SAMPLES_CONTROL, 0);
	run(IB_PSC_OPCODE_F, IB_PSC_LAST_F);
	attribute("PortSamplesResult", IB_PERFORMANCE_CLASS, IB_GSI_PORT_SAMPLES_RESULT, 0);
	run(IB_PSR_TAG_F, IB_PSR_LAST_F);
}

#define CC(prefix) IB_CC_##prefix##_FIRST_F, IB_CC_##prefix##_LAST_F

/* The lists' lengths, starts and steps are those that ibccquery uses. */
static void congestion(void)
{
	attribute("CongestionInfo", IB_CC_CLASS, IB_CC_ATTR_CONGESTION_INFO, 0);
	run(CC(CONGESTION_INFO));
	attribute("CongestionKeyInfo", IB_CC_CLASS, IB_CC_ATTR_CONGESTION_KEY_INFO, 0);
	run(CC(CONGESTION_KEY_INFO));
	attribute("CongestionLog", IB_CC_CLASS, IB_CC_ATTR_CONGESTION_LOG, 0);
	run(CC(CONGESTION_LOG));
	run(CC(CONGESTION_LOG_SWITCH));
	entries(15, 40, 12, CC(CONGESTION_LOG_ENTRY_SWITCH));
	run(IB_CC_CONGESTION_LOG_CA_FIRST_F, IB_CC_CONGESTION_LOG_CA_CURRENT_TIMESTAMP_F);
	as("CACurrentTimeStamp", IB_CC_CONGESTION_LOG_CA_CURRENT_TIMESTAMP_F);
	entries(13, 12, 16, CC(CONGESTION_LOG_ENTRY_CA));
	attribute("SwitchCongestionSetting", IB_CC_CLASS, IB_CC_ATTR_SWITCH_CONGESTION_SETTING, 0);
	run(CC(SWITCH_CONGESTION_SETTING));
	attribute("SwitchPortCongestionSetting", IB_CC_CLASS, IB_CC_ATTR_SWITCH_PORT_CONGESTION_SETTING, 0);
	entries(48, 0, 4, CC(SWITCH_PORT_CONGESTION_SETTING_ELEMENT));
	attribute("CACongestionSetting", IB_CC_CLASS, IB_CC_ATTR_CA_CONGESTION_SETTING, 0);
	run(CC(CA_CONGESTION_SETTING));
	entries(16, 4, 8, CC(CA_CONGESTION_ENTRY));
	attribute("CongestionControlTable", IB_CC_CLASS, IB_CC_ATTR_CONGESTION_CONTROL_TABLE, 0);
	run(CC(CONGESTION_CONTROL_TABLE));
	entries(64, 4, 2, CC(CONGESTION_CONTROL_TABLE_ENTRY));
	attribute("Timestamp", IB_CC_CLASS, IB_CC_ATTR_TIMESTAMP, 0);
	run(CC(TIMESTAMP));
}

/* OpenSM's headers give the rest of these records. */
static void administration(void)
{
	attribute("NodeRecord", IB_SA_CLASS, IB_SA_ATTR_NODERECORD, IB_SA_NR_RECSZ);
	run(IB_SA_NR_FIRST_F, IB_SA_NR_LAST_F);
	attribute("MCMemberRecord", IB_SA_CLASS, IB_SA_ATTR_MCRECORD, IB_SA_MCM_RECSZ);
	as("MTU", IB_SA_MCM_MTU_F);
	as("Rate", IB_SA_MCM_RATE_F);
	as("ProxyJoin", IB_SA_MCM_PROXY_JOIN_F);
}

static void headers(void)
{
	attribute("headers", 0, 0, 0);
	run(IB_MAD_METHOD_F, IB_SA_DATA_F);
	run(IB_DRSMP_PATH_F, IB_DRSMP_RPATH_F + 1);
	run(IB_SA_RMPP_VERS_F, IB_SA_RMPP_STATUS_F + 1);
	as("OUI", IB_VEND2_OUI_F);
	as("CC_Key", IB_CC_CCKEY_F);
}

#define CONSTANT(name) constant(#name, name)

static void constants(void)
{
	CONSTANT(IB_MAD_SIZE); CONSTANT(IB_DEFAULT_QP1_QKEY); CONSTANT(IB_DEFAULT_SUBN_PREFIX);
	CONSTANT(IB_SUBNET_PATH_HOPS_MAX); CONSTANT(IB_MAX_UCAST_LID);
	CONSTANT(IB_SMP_DATA_OFFS); CONSTANT(IB_SMP_DATA_SIZE); CONSTANT(IB_SA_DATA_OFFS); CONSTANT(IB_SA_DATA_SIZE);
	CONSTANT(IB_PC_DATA_OFFS); CONSTANT(IB_BM_DATA_OFFS); CONSTANT(IB_BM_BKEY_OFFS); CONSTANT(IB_CC_DATA_OFFS);
	CONSTANT(IB_CC_LOG_DATA_OFFS); CONSTANT(IB_VENDOR_RANGE1_DATA_OFFS); CONSTANT(IB_VENDOR_RANGE2_DATA_OFFS);
	CONSTANT(IB_BOARD_MGMT_CLASS); CONSTANT(IB_DEVICE_MGMT_CLASS); CONSTANT(IB_CM_CLASS);
	CONSTANT(IB_VENDOR_RANGE2_START_CLASS); CONSTANT(IB_VENDOR_RANGE2_END_CLASS);
	CONSTANT(IB_MAD_METHOD_GET); CONSTANT(IB_MAD_METHOD_SET); CONSTANT(IB_MAD_METHOD_GET_RESPONSE);
	CONSTANT(IB_MAD_METHOD_SEND); CONSTANT(IB_MAD_METHOD_TRAP); CONSTANT(IB_MAD_METHOD_TRAP_REPRESS);
	CONSTANT(IB_MAD_METHOD_REPORT); CONSTANT(IB_MAD_METHOD_REPORT_RESPONSE); CONSTANT(IB_MAD_METHOD_GET_TABLE);
	CONSTANT(IB_MAD_METHOD_GET_TABLE_RESPONSE); CONSTANT(IB_MAD_METHOD_GET_TRACE_TABLE); CONSTANT(IB_MAD_METHOD_GETMULTI);
	CONSTANT(IB_MAD_METHOD_GETMULTI_RESPONSE); CONSTANT(IB_MAD_METHOD_DELETE); CONSTANT(IB_MAD_METHOD_DELETE_RESPONSE);
	CONSTANT(IB_MAD_STS_BUSY); CONSTANT(IB_MAD_STS_REDIRECT); CONSTANT(IB_MAD_STS_BAD_BASE_VER_OR_CLASS);
	CONSTANT(IB_MAD_STS_METHOD_NOT_SUPPORTED); CONSTANT(IB_MAD_STS_METHOD_ATTR_NOT_SUPPORTED); CONSTANT(IB_MAD_STS_INV_ATTR_VALUE);
}

/* Writes the request for the arguments CLASS METHOD ATTRIBUTE MODIFIER TID KEY MASK OUI ROUTE. */
static int encode(char **args)
{
	uint64_t n[8];
	ib_dr_path_t path = {0};

	for (int i = 0; i < 8; i++)
		n[i] = strtoull(args[i], NULL, 10);
	ib_rpc_cc_t rpc = {
		.mgtclass = n[0], .method = n[1], .attr = {.id = n[2], .mod = n[3]},
		.trid = n[4], .mkey = n[5], .cckey = n[5], .mask = n[6], .oui = n[7],
	};
	if (str2drpath(&path, args[8], 0, 0) < 0 || !mad_encode(block, (ib_rpc_t *)&rpc, &path, NULL))
		return 1;
	return fwrite(block, sizeof block, 1, stdout) != 1;
}

int main(int argc, char **argv)
{
	if (argc == 10)
		return encode(argv + 1);
	while (fread(block, sizeof block, 1, stdin) == 1) {
		subnet();
		performance();
		congestion();
		administration();
		opensm_attributes();
		headers();
		constants();
		puts("end");
	}
	return 0;
}
