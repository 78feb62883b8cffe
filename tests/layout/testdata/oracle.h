/*
 * The oracle decodes 256-byte blocks from standard input as every attribute, and
 * as MAD headers, using only what libibmad and OpenSM's headers know. It prints
 * lines of words, with numbers in hex:
 *
 *   attribute NAME CLASS ID SIZE   what the next lines are about; an ID or SIZE of 0 is unknown
 *   field NAME INDEX VALUE         a field's value, or one element's
 *   component NAME MASK            a field's bits of the SA component mask
 *   value NAME WORD NUMBER         a value of an enumeration
 *   constant NAME NUMBER
 *   end                            of the block
 *
 * The two libraries' headers clash, so each has a file of its own.
 */
#include <inttypes.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

extern uint8_t block[256];

static inline void attribute(const char *name, int class, int id, size_t size)
{
	printf("attribute %s %x %x %zx\n", name, class, id, size);
}

static inline void element(const char *name, int index, uint64_t value)
{
	printf("field %s %x %" PRIx64 "\n", name, index, value);
}

static inline void field(const char *name, uint64_t value) { element(name, 0, value); }

static inline void bytes(const char *name, const void *start, size_t size)
{
	printf("field %s 0 ", name);
	for (size_t i = 0; i < size; i++)
		printf("%02x", ((const uint8_t *)start)[i]);
	putchar('\n');
}

static inline void constant(const char *name, uint64_t value)
{
	printf("constant %s %" PRIx64 "\n", name, value);
}

/* libibmad's reading of attributes that start at the given byte of a record. */
void node_info(int base);
void port_info(int base);
void switch_info(int base);
void sm_info(int base);
void notice_header(void);

void opensm_attributes(void);
