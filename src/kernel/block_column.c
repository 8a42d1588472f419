/*
 * block_column.c
 *	  Writes and reads one column of a block.  All memory is the caller's.
 */
#include "kernel/block_column.h"
#include "kernel/byte_map.h"

#define SLOT_BITS 10

typedef struct Dictionary
{
	int nentries;
	size_t string_bytes;
	int64_t integers[HWC_DICTIONARY_ENTRIES];
	const char *strings[HWC_DICTIONARY_ENTRIES];
} Dictionary;

static inline HwcBytes
integer_key(const void *dictionary, uint32_t entry)
{
	return (HwcBytes){.data = (const char *) &((const Dictionary *) dictionary)->integers[entry],
					  .size = sizeof(int64_t)};
}

static inline HwcBytes
string_key(const void *dictionary, uint32_t entry)
{
	return (HwcBytes){.data = ((const Dictionary *) dictionary)->strings[entry],
					  .size = ((const Dictionary *) dictionary)->integers[entry]};
}

/*
 * The value's entry, which is added if need be, or -1 if there is no room.  The
 * integer of a string is its length.
 */
HWC_INLINE int
enter(Dictionary *dictionary, const HwcByteMap *map, HwcKeyOfEntry key_of, int64_t integer,
	  const char *string)
{
	bool is_string = key_of == string_key;
	HwcBytes key = {.data = is_string ? string : (const char *) &integer,
					.size = is_string ? (size_t) integer : sizeof(integer)};
	uint32_t hash = hwc_byte_map_hash(map, key);
	HwcByteMapProbe probe =
		hwc_byte_map_find(map, key, hash, HWC_UNLIMITED_PROBES, key_of, dictionary);
	int entry = dictionary->nentries;

	if (probe.found)
		return (int) probe.entry;
	if (entry == HWC_DICTIONARY_ENTRIES)
		return -1;

	hwc_byte_map_add(map, probe.vacancy, hash, entry);
	dictionary->nentries++;
	dictionary->integers[entry] = integer;
	dictionary->strings[entry] = string;
	dictionary->string_bytes += is_string ? key.size : 0;
	return entry;
}

/* Returns 0 if there are too many distinct values, or none. */
static size_t
write_with_dictionary(char *to, uint64_t block, const HwcFrameColumn *column, int nrows)
{
	bool has_strings = HWC_LAYOUT_HAS_STRINGS(column->layout);
	Dictionary dictionary = {0};
	uint32_t slots[1 << SLOT_BITS];
	HwcByteMap map = hwc_byte_map(slots, SLOT_BITS, 0); /* too few entries to need a seed */
	int64_t codes[HWC_FRAME_ROWS];
	HwcFrameColumn entries = {.layout = column->layout,
							  .scale = column->scale,
							  .integers = dictionary.integers,
							  .strings = dictionary.strings};
	HwcFrameColumn rows = {.layout = HWC_LAYOUT_INTEGER, .nulls = column->nulls, .integers = codes};
	size_t size;

	for (int i = 0; i < nrows; i++)
	{
		int64_t integer = column->integers[i];

		if (column->nulls && column->nulls[i])
			codes[i] = 0;
		else if (has_strings)
			codes[i] = enter(&dictionary, &map, string_key, integer, column->strings[i]);
		else
			codes[i] = enter(&dictionary, &map, integer_key, integer, NULL);
		if (codes[i] < 0)
			return 0;
	}
	if (dictionary.nentries == 0)
		return 0;
	entries.string_bytes = dictionary.string_bytes;
	size = hwc_frame_write(to, block, &entries, 1, dictionary.nentries);
	return size + hwc_frame_write(to + size, block, &rows, 1, nrows);
}

size_t
hwc_block_column_bound(const HwcFrameColumn *column, int nrows)
{
	return hwc_frame_bound(column, 1, nrows) + hwc_frame_bound(&(HwcFrameColumn){0}, 1, nrows);
}

size_t
hwc_block_column_write(char *to, uint64_t block, const HwcFrameColumn *column, int nrows)
{
	size_t coded = write_with_dictionary(to, block, column, nrows);
	size_t plain = hwc_frame_write(to, block, column, 1, nrows);

	/*
	 * A dictionary of strings spares the reader from building most of them, so it may be a little
	 * larger.  One of integers costs the reader a look-up, so it has to be clearly smaller.
	 */
	size_t limit = HWC_LAYOUT_HAS_STRINGS(column->layout) ? plain + plain / 8 : plain - plain / 4;

	if (coded == 0 || coded > limit)
		return plain;
	return write_with_dictionary(to, block, column, nrows);
}

static const char *
open_frame(HwcFrameReader *frame, const char *data, const char *end, uint64_t block)
{
	const char *problem = hwc_frame_open(frame, data, end - data);

	if (problem == NULL && (frame->header.first_row != block || frame->header.ncolumns != 1))
		return "it is not the one that the directory names";
	return problem;
}

static const char *
read_rows(HwcFrameReader *frame, HwcFrameColumn *column, const char *end, int nrows)
{
	if (frame->header.nrows != (uint32_t) nrows || frame->end != end)
		return "it has other rows than its block";
	return hwc_frame_read_column(frame, column);
}

static bool all_below(const int64_t *codes, int n, int limit);

HWC_INLINE bool
all_below_body(const int64_t *codes, int n, int limit)
{
	uint64_t signs = 0;

	for (int i = 0; i < n; i++)
		signs |= (uint64_t) codes[i] | ((uint64_t) limit - 1 - (uint64_t) codes[i]);
	return signs >> 63 == 0;
}

HWC_KERNEL(bool, all_below, (const int64_t *codes, int n, int limit), (codes, n, limit))

/* Strings stay a dictionary with codes.  Integers are looked up here, in place of their codes. */
static const char *
read_with_dictionary(HwcBlockColumn *column, HwcFrameReader *frame, const char *end, uint64_t block,
					 int nrows)
{
	HwcFrameColumn *values = &column->values;
	HwcFrameColumn rows = {.nulls = values->nulls, .integers = column->codes};
	int64_t *codes = column->codes;
	const char *problem;

	column->nvalues = (int) frame->header.nrows;
	if (column->nvalues > nrows)
		return "its dictionary has more entries than it has rows";
	if ((problem = hwc_frame_read_column(frame, values)) != NULL ||
		(problem = open_frame(frame, frame->end, end, block)) != NULL ||
		(problem = read_rows(frame, &rows, end, nrows)) != NULL)
		return problem;
	if (values->nulls || rows.layout != HWC_LAYOUT_INTEGER ||
		!all_below(codes, nrows, column->nvalues))
		return "its dictionary does not suit its codes";
	values->nulls = rows.nulls;
	if (HWC_LAYOUT_HAS_STRINGS(values->layout))
		return NULL;

#pragma GCC unroll 4
	for (int i = 0; i < nrows; i++)
		codes[i] = values->integers[codes[i]];
	*column = (HwcBlockColumn){.values = *values, .nvalues = nrows};
	values->integers = codes;
	return NULL;
}

const char *
hwc_block_column_read(HwcBlockColumn *column, const char *data, size_t size, uint64_t block,
					  int nrows)
{
	const char *end = data + size;
	HwcFrameReader frame;
	const char *problem = open_frame(&frame, data, end, block);

	if (problem)
		return problem;
	if (frame.end != end)
		return read_with_dictionary(column, &frame, end, block, nrows);
	column->nvalues = nrows;
	column->codes = NULL;
	return read_rows(&frame, &column->values, end, nrows);
}
