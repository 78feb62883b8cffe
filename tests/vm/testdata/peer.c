/*
 * A client and a server on libibumad, for madfs to talk to.
 *
 *   peer serve DEVICE CLASS
 *       Answers each Get and Set with its own data inverted, by RMPP if it came so.
 *       For attribute SILENT it prints the TID and does not answer.
 *   peer lose DEVICE CLASS
 *       Acknowledges the first segment of each RMPP Get, and prints "lost" for each
 *       copy of the second.
 *   peer ask DEVICE CLASS SOURCE_GID_INDEX COUNT WINDOW BYTES GID...
 *       Sends COUNT Gets of BYTES of data to the GIDs in turn, WINDOW at a time.
 *       Prints a line for each response, and fails unless it is the data inverted.
 */
#include <arpa/inet.h>
#include <endian.h>
#include <err.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OUI = 0x001405, ATTRIBUTE = 0x12, SILENT = 0xdead, PACKET = 256, LARGEST = 2 << 20, TIMEOUT_MS = 120000 };

static int port, class;
static uint32_t agent;
static void *umad;

static int is_vendor(void) { return class >= UMAD_CLASS_VENDOR_RANGE2_START; }

static int data_offset(void) { return is_vendor() ? 40 : 64; }

static void attach(const char *device, uint64_t methods, int rmpp)
{
	struct umad_reg_attr attr = {
		.mgmt_class = class, .mgmt_class_version = 1, .method_mask = {methods},
		.oui = OUI, .rmpp_version = rmpp,
	};
	if ((port = umad_open_port(device, 1)) < 0)
		errx(1, "open %s: %s", device, strerror(-port));
	int error = umad_register2(port, &attr, &agent);
	if (error)
		errx(1, "register: %s", strerror(error));
	/* umad_size is right only once a port is open. */
	umad = calloc(1, umad_size() + LARGEST);
}

static int receive(void)
{
	int length = LARGEST;
	if (umad_recv(port, umad, &length, -1) < 0)
		err(1, "receive");
	return length;
}

static void serve(void)
{
	struct umad_hdr *header = umad_get_mad(umad);
	uint8_t *bytes = umad_get_mad(umad);

	for (;;) {
		int length = receive();
		if (umad_status(umad))
			continue;
		if (be16toh(header->attr_id) == SILENT) {
			printf("%016llx\n", (unsigned long long)be64toh(header->tid));
			continue;
		}
		header->method = UMAD_METHOD_GET_RESP;
		for (int i = data_offset(); i < length; i++)
			bytes[i] ^= 0xff;
		if (umad_send(port, agent, umad, length, 0, 10) < 0)
			warn("reply");
	}
}

static void lose(void)
{
	enum { RMPP_ACK = 2 };
	struct umad_vendor_packet *mad = umad_get_mad(umad);

	for (;;) {
		receive();
		if (be32toh(mad->rmpp_hdr.seg_num) != 1) {
			puts("lost");
			continue;
		}
		mad->mad_hdr.method = UMAD_METHOD_GET_RESP;
		mad->rmpp_hdr.rmpp_type = RMPP_ACK;
		mad->rmpp_hdr.rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE;
		mad->rmpp_hdr.paylen_newwin = htobe32(2);
		if (umad_send(port, agent, umad, PACKET, 0, 0) < 0)
			err(1, "acknowledge");
	}
}

static uint8_t pattern(uint32_t number, int at) { return (number + at) % 251; }

static void request(uint32_t number, int source, const struct in6_addr *gid, int size)
{
	struct umad_vendor_packet *mad = umad_get_mad(umad);
	uint8_t *data = (uint8_t *)mad + data_offset();
	ib_mad_addr_t *to = umad_get_mad_addr(umad);
	int length = data_offset() + size;

	memset(umad, 0, umad_size() + PACKET);
	mad->mad_hdr = (struct umad_hdr){
		.base_version = 1, .mgmt_class = class, .class_version = 1, .method = UMAD_METHOD_GET,
		.tid = htobe64(number), .attr_id = htobe16(ATTRIBUTE),
	};
	if (is_vendor())
		memcpy(mad->oui, (uint8_t[]){OUI >> 16, OUI >> 8 & 0xff, OUI & 0xff}, 3);
	if (length > PACKET)
		mad->rmpp_hdr.rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE;
	for (int i = 0; i < size; i++)
		data[i] = pattern(number, i);
	umad_set_addr(umad, 0, 1, 0, UMAD_QKEY);
	to->grh_present = 1;
	to->gid_index = source;
	to->hop_limit = 64;
	memcpy(to->gid, gid, sizeof *gid);
	if (umad_send(port, agent, umad, length > PACKET ? length : PACKET, TIMEOUT_MS, length > PACKET ? 10 : 0) < 0)
		err(1, "send");
}

static void check_response(int size)
{
	struct umad_hdr *header = umad_get_mad(umad);
	uint8_t *data = (uint8_t *)header + data_offset();
	int length = receive(), want = data_offset() + size;
	uint32_t number = be64toh(header->tid);

	if (umad_status(umad) || header->status || length != (want > PACKET ? want : PACKET))
		errx(1, "request %u: errno %d, status %#x, %d bytes", number, umad_status(umad), be16toh(header->status), length);
	for (int i = 0; i < size; i++)
		if ((data[i] ^ 0xff) != pattern(number, i))
			errx(1, "request %u: byte %d is wrong", number, i);
	printf("id=%u status=ok\n", number);
}

static void ask(int source, int count, int window, int size, int gid_count, char **gid_names)
{
	struct in6_addr gids[gid_count];

	for (int i = 0; i < gid_count; i++)
		if (inet_pton(AF_INET6, gid_names[i], &gids[i]) != 1)
			errx(2, "%s is no GID", gid_names[i]);
	for (int sent = 0, done = 0; done < count; done++) {
		for (; sent < count && sent - done < window; sent++)
			request(sent + 1, source, &gids[sent % gid_count], size);
		check_response(size);
	}
}

int main(int argc, char **argv)
{
	int serving = argc == 4 && !strcmp(argv[1], "serve"), losing = argc == 4 && !strcmp(argv[1], "lose");

	if (!serving && !losing && (argc < 9 || strcmp(argv[1], "ask")))
		errx(2, "see peer.c for usage");
	class = strtol(argv[3], NULL, 0);
	attach(argv[2], serving || losing ? 1 << UMAD_METHOD_GET | 1 << UMAD_METHOD_SET : 0, is_vendor() && !losing);
	if (serving || losing) {
		setlinebuf(stdout);
		puts("ready");
		serving ? serve() : lose();
	}
	ask(atoi(argv[4]), atoi(argv[5]), atoi(argv[6]), atoi(argv[7]), argc - 8, argv + 8);
	return 0;
}
