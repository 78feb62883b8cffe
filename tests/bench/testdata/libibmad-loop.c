/* The peer for batch queries: what a C programmer writes with libibmad.
 *
 *	libibmad-loop counters|nodeinfo|noderecord
 *
 * Reads "LID PORT" lines, and prints each one's decoded attribute. With no argument
 * it only lists the devices, which is the least that makes ibsim's shim start up. */
#include <infiniband/mad.h>
#include <infiniband/umad.h>
#include <stdio.h>
#include <string.h>

static int counters(struct ibmad_port *local, int lid, int port)
{
	ib_portid_t dest = { .lid = lid };
	uint8_t data[IB_MAD_SIZE] = { 0 };

	if (!pma_query_via(data, &dest, port, 0, IB_GSI_PORT_COUNTERS, local))
		return 1;
	printf("lid=%d", lid);
	for (int f = IB_PC_FIRST_F; f < IB_PC_LAST_F; f++)
		printf(" %s=%u", mad_field_name(f), mad_get_field(data, 0, f));
	putchar('\n');
	return 0;
}

static void print_node(int lid, uint8_t *info)
{
	printf("lid=%d", lid);
	for (int f = IB_NODE_FIRST_F; f < IB_NODE_LAST_F; f++) {
		const char *name = f == IB_NODE_GUID_F ? "NodeGUID" : mad_field_name(f);

		if (f == IB_NODE_SYSTEM_GUID_F || f == IB_NODE_GUID_F || f == IB_NODE_PORT_GUID_F)
			printf(" %s=0x%016llx", name, (unsigned long long)mad_get_field64(info, 0, f));
		else
			printf(" %s=%u", name, mad_get_field(info, 0, f));
	}
	putchar('\n');
}

static int nodeinfo(struct ibmad_port *local, int lid)
{
	ib_portid_t dest = { .lid = lid };
	uint8_t data[IB_MAD_SIZE] = { 0 };

	if (!smp_query_via(data, &dest, IB_ATTR_NODE_INFO, 0, 0, local))
		return 1;
	print_node(lid, data);
	return 0;
}

static int noderecord(struct ibmad_port *local, ib_portid_t *sm, int lid)
{
	ib_sa_call_t call = { .method = IB_MAD_METHOD_GET, .attrid = IB_SA_ATTR_NODERECORD, .mask = 1 };
	uint8_t data[IB_MAD_SIZE] = { 0 };

	mad_set_field(data, 0, IB_SA_NR_LID_F, lid);
	if (!sa_rpc_call(local, data, sm, &call, 0))
		return 1;
	print_node(lid, data + 4);
	return 0;
}

int main(int argc, char **argv)
{
	int classes[] = { IB_SMI_CLASS, IB_SMI_DIRECT_CLASS, IB_PERFORMANCE_CLASS, IB_SA_CLASS }, lid, port, failed = 0;
	struct ibmad_port *local;
	ib_portid_t sm = { 0 };
	char names[1][UMAD_CA_NAME_LEN];

	if (argc < 2) {
		umad_get_cas_names(names, 1);
		return 0;
	}
	local = mad_rpc_open_port(NULL, 0, classes, 4);
	if (!local || ib_resolve_smlid_via(&sm, 0, local) < 0)
		return 2;
	while (scanf("%d %d", &lid, &port) == 2) {
		if (!strcmp(argv[1], "counters"))
			failed |= counters(local, lid, port);
		else if (!strcmp(argv[1], "nodeinfo"))
			failed |= nodeinfo(local, lid);
		else
			failed |= noderecord(local, &sm, lid);
	}
	mad_rpc_close_port(local);
	return failed;
}
