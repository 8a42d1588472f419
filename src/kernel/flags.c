/*
 * flags.c
 *	  Loops over flags, written so that the compiler vectorises them.  All memory is the caller's.
 *
 * Integers are compared as they are packed, so a vector holds up to 32 of them.
 */
#include "kernel/bytes.h"
#include "kernel/flags.h"

#define DISTANCE(type, row) HWC_LOAD_AS(type, data + (row) * sizeof(type))

/* "match" is an expression in i.  Flags are handled as bytes, since loops on bool stay scalar. */
#define UPDATE_FLAGS(match)                                                                        \
	do                                                                                             \
	{                                                                                              \
		uint8_t flip = update == HWC_DROP_MATCHES;                                                 \
                                                                                                   \
		if (update == HWC_ADD_MATCHES)                                                             \
			for (int i = 0; i < n; i++)                                                            \
				((uint8_t *) flags)[i] |= (match);                                                 \
		else                                                                                       \
			for (int i = 0; i < n; i++)                                                            \
				((uint8_t *) flags)[i] &= (uint8_t) (match) ^ flip;                                \
	} while (0)

HWC_INLINE void
hwc_flag_range_body(HwcPacked packed, int n, HwcExtent range, HwcFlagUpdate update,
					bool *restrict flags)
{
	const char *restrict data = packed.data;
	uint64_t farthest = packed.width == 8 ? UINT64_MAX : (UINT64_C(1) << 8 * packed.width) - 1;
	uint64_t low = range.min > packed.base ? (uint64_t) range.min - (uint64_t) packed.base : 0;
	uint64_t high = (uint64_t) range.max - (uint64_t) packed.base;
	bool can_match = range.min <= range.max && range.max >= packed.base && low <= farthest;
	uint64_t span = (high < farthest ? high : farthest) - low;

	/* A distance below "low" wraps around, so one comparison tests both ends. */
#define TEST(type) UPDATE_FLAGS((type) (DISTANCE(type, i) - (type) low) <= (type) span)
	if (can_match && packed.width > 0)
		HWC_FOR_WIDTH(packed.width, TEST);
	else
		UPDATE_FLAGS(can_match);
#undef TEST

	/*
	 * A scan takes turns among its columns, which the processor's own prefetching follows poorly.
	 */
	for (int at = n * packed.width; at < 2 * n * packed.width; at += HWC_CACHE_LINE)
		__builtin_prefetch(data + at, 0, 2);
}

HWC_KERNEL(void, hwc_flag_range,
		   (HwcPacked packed, int n, HwcExtent range, HwcFlagUpdate update, bool *flags),
		   (packed, n, range, update, flags))

void
hwc_flag_members(HwcPacked packed, int n, const bool *is_member, bool *restrict flags)
{
	const char *data = packed.data;
	int width = packed.width;

	is_member += packed.base;
	for (int i = 0; width == 0 && i < n; i++)
		flags[i] &= is_member[0];
	for (int i = 0; width == 1 && i < n; i++)
		flags[i] &= is_member[DISTANCE(uint8_t, i)];
	for (int i = 0; width == 2 && i < n; i++)
		flags[i] &= is_member[DISTANCE(uint16_t, i)];
}

HWC_INLINE HwcPacked
hwc_subtract_distances_body(HwcPacked a, HwcPacked b, int n, uint32_t *restrict buffer)
{
	const char *restrict data = a.data;

	for (int i = 0; a.width == 0 && i < n; i++)
		buffer[i] = UINT16_MAX;
	for (int i = 0; a.width == 1 && i < n; i++)
		buffer[i] = UINT16_MAX + DISTANCE(uint8_t, i);
	for (int i = 0; a.width == 2 && i < n; i++)
		buffer[i] = UINT16_MAX + DISTANCE(uint16_t, i);
	data = b.data;
	for (int i = 0; b.width == 1 && i < n; i++)
		buffer[i] -= DISTANCE(uint8_t, i);
	for (int i = 0; b.width == 2 && i < n; i++)
		buffer[i] -= DISTANCE(uint16_t, i);
	return (HwcPacked){
		.data = (const char *) buffer, .width = sizeof(uint32_t), .base = -UINT16_MAX};
}

HWC_KERNEL(HwcPacked, hwc_subtract_distances, (HwcPacked a, HwcPacked b, int n, uint32_t *buffer),
		   (a, b, n, buffer))

HWC_INLINE void
hwc_flags_update_body(const bool *restrict matches, int n, HwcFlagUpdate update,
					  bool *restrict flags)
{
	UPDATE_FLAGS(((const uint8_t *) matches)[i]);
}

HWC_KERNEL(void, hwc_flags_update, (const bool *matches, int n, HwcFlagUpdate update, bool *flags),
		   (matches, n, update, flags))

HWC_INLINE int
hwc_flags_count_body(const bool *flags, int n)
{
	int count = 0;

	for (int i = 0; i < n; i++)
		count += ((const uint8_t *) flags)[i];
	return count;
}

HWC_KERNEL(int, hwc_flags_count, (const bool *flags, int n), (flags, n))

typedef uint16_t EightRows __attribute__((vector_size(8 * sizeof(uint16_t))));

/* For each combination of eight flags: the positions of those that are set, and their number */
static EightRows set_positions[256];
static uint8_t set_counts[256];

static void
make_tables(void)
{
	for (int bits = 0; bits < 256; bits++)
		for (int bit = 0; bit < 8; bit++)
			if (bits >> bit & 1)
				set_positions[bits][set_counts[bits]++] = bit;
}

int
hwc_flags_select(const bool *flags, int n, uint16_t *restrict rows)
{
	EightRows first = {0};
	size_t count = 0;
	int i = 0;

	if (set_counts[1] == 0)
		make_tables();
#pragma GCC unroll 4
	for (; i + 8 <= n; i += 8, first += 8)
	{
		uint8_t bits = hwc_bits_of_flags(HWC_LOAD_AS(uint64_t, flags + i));
		EightRows selected = first + set_positions[bits];

		memcpy(rows + count, &selected, sizeof(selected));
		count += set_counts[bits];
	}
	for (; i < n; i++)
	{
		rows[count] = i;
		count += flags[i];
	}
	return (int) count;
}
