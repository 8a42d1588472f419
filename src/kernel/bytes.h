/*
 * bytes.h
 *	  Unaligned integers, and short byte strings without a library call.
 *
 * None of these touches a byte outside the range it is given: a value may end
 * where its page does.  Short ranges are covered by two overlapping words.
 */
#ifndef HWC_KERNEL_BYTES_H
#define HWC_KERNEL_BYTES_H

#include <string.h>

#include "kernel/cpu.h"

#define HWC_LOAD_AS(type, address)                                                                 \
	({                                                                                             \
		type loaded_;                                                                              \
		memcpy(&loaded_, address, sizeof(type));                                                   \
		loaded_;                                                                                   \
	})
#define HWC_STORE_AS(type, address, value) memcpy(address, &(type){value}, sizeof(type))

/* A signed integer of 1, 2, 4 or 8 bytes. */
HWC_INLINE int64_t
hwc_load_int(const void *address, int length)
{
	if (length == 8)
		return HWC_LOAD_AS(int64_t, address);
	if (length == 4)
		return HWC_LOAD_AS(int32_t, address);
	if (length == 2)
		return HWC_LOAD_AS(int16_t, address);
	return HWC_LOAD_AS(int8_t, address);
}

HWC_INLINE void
hwc_store_int(void *address, int64_t value, int length)
{
	if (length == 8)
		HWC_STORE_AS(int64_t, address, value);
	else if (length == 4)
		HWC_STORE_AS(int32_t, address, (int32_t) value);
	else if (length == 2)
		HWC_STORE_AS(int16_t, address, (int16_t) value);
	else
		HWC_STORE_AS(int8_t, address, (int8_t) value);
}

/* Like memcpy().  The subtractions wrap around, so that each tests for a range of sizes. */
HWC_INLINE void
hwc_copy_bytes(char *to, const char *from, size_t size)
{
	if (size - 8 <= 24)
	{
		/* Four words cover 8 to 32 bytes, with no branch on the exact size. */
		size_t second = size < 16 ? size - 8 : 8;
		size_t third = size - 8 - second;

		memcpy(to, from, 8);
		memcpy(to + second, from + second, 8);
		memcpy(to + third, from + third, 8);
		memcpy(to + size - 8, from + size - 8, 8);
	}
	else if (size - 4 < 4)
	{
		memcpy(to, from, 4);
		memcpy(to + size - 4, from + size - 4, 4);
	}
	else if (size - 1 < 3)
	{
		to[0] = from[0];
		to[size / 2] = from[size / 2];
		to[size - 1] = from[size - 1];
	}
	else
		memcpy(to, from, size);
}

/* Up to 7 bytes as a word.  Strings of one length give equal words only if they are equal. */
HWC_INLINE uint64_t
hwc_pack_bytes(const char *bytes, size_t size)
{
	const uint8_t *b = (const uint8_t *) bytes;

	if (size >= 4)
		return HWC_LOAD_AS(uint32_t, b) | (uint64_t) b[size - 3] << 32 |
			   (uint64_t) HWC_LOAD_AS(uint16_t, b + size - 2) << 40;
	return size == 0 ? 0 : b[0] | (uint64_t) b[size / 2] << 8 | (uint64_t) b[size - 1] << 16;
}

HWC_INLINE bool
hwc_bytes_equal(const char *a, const char *b, size_t size)
{
#define WORD_DIFFERENCE(at) (HWC_LOAD_AS(uint64_t, a + (at)) ^ HWC_LOAD_AS(uint64_t, b + (at)))
	if (size - 8 <= 24)
	{
		size_t second = size < 16 ? size - 8 : 8;

		return (WORD_DIFFERENCE(0) | WORD_DIFFERENCE(second) | WORD_DIFFERENCE(size - 8 - second) |
				WORD_DIFFERENCE(size - 8)) == 0;
	}
#undef WORD_DIFFERENCE
	if (size < 8)
		return hwc_pack_bytes(a, size) == hwc_pack_bytes(b, size);
	return memcmp(a, b, size) == 0;
}

/* Like memmem(), which spends too long preparing for strings as short as most columns hold. */
HWC_INLINE const char *
hwc_find_bytes(const char *text, size_t size, const char *wanted, size_t wanted_size)
{
	const uint64_t ones = UINT64_C(0x0101010101010101);
	size_t starts;
	size_t at = 0;

	if (wanted_size == 0 || wanted_size > size)
		return wanted_size == 0 ? text : NULL;

	/*
	 * Tests eight starting positions at once.  A byte of "misses" is zero where both the first and
	 * the last byte of "wanted" match, and only a group of eight with such a byte is searched one
	 * position at a time.  The last group overlaps the one before it.
	 */
	for (starts = size - wanted_size + 1; at < starts;)
	{
		size_t stop = starts;

		if (starts >= 8)
		{
			uint64_t misses;

			at = at + 8 <= starts ? at : starts - 8;
			stop = at + 8;
			misses = (HWC_LOAD_AS(uint64_t, text + at) ^ ones * (uint8_t) wanted[0]) |
					 (HWC_LOAD_AS(uint64_t, text + at + wanted_size - 1) ^
					  ones * (uint8_t) wanted[wanted_size - 1]);
			if (((misses - ones) & ~misses & ones << 7) == 0)
				at = stop;
		}
		for (; at < stop; at++)
			if (text[at] == wanted[0] && hwc_bytes_equal(text + at, wanted, wanted_size))
				return text + at;
	}
	return NULL;
}

#endif
