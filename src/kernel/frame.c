/*
 * frame.c
 *	  Writes and reads frames.  All memory is the caller's.
 */
#include "kernel/bytes.h"
#include "kernel/frame.h"
#include "kernel/packed.h"

size_t
hwc_frame_bound(const HwcFrameColumn *columns, int ncolumns, int nrows)
{
	size_t size = sizeof(HwcFrameHeader);

	for (int c = 0; c < ncolumns; c++)
		size += sizeof(HwcColumnHeader) + HWC_BITMAP_BYTES(nrows) + nrows * sizeof(int64_t) +
				columns[c].string_bytes;
	return size;
}

/* What a NULL holds is arbitrary.  It must neither be sent nor widen the column. */
static void
replace_nulls(const HwcFrameColumn *column, int n, int64_t *values)
{
	int first = 0;
	int64_t filler;

	while (first < n && column->nulls[first])
		first++;
	filler = first < n ? column->integers[first] : 0;
	for (int i = 0; i < n; i++)
		values[i] = column->nulls[i] ? filler : column->integers[i];
}

static char *
write_column(char *start, const HwcFrameColumn *column, int n)
{
	HwcColumnHeader header = {.layout = column->layout,
							  .scale = column->scale,
							  .has_nulls = column->nulls != NULL,
							  .string_bytes = column->string_bytes};
	const int64_t *integers = column->integers;
	char *at = start + sizeof(header);
	int64_t filled[HWC_FRAME_ROWS];
	HwcExtent extent;

	if (column->nulls)
	{
		hwc_pack_flags(at, column->nulls, n);
		at += HWC_BITMAP_BYTES(n);
		if (!HWC_LAYOUT_HAS_STRINGS(column->layout))
		{
			replace_nulls(column, n, filled);
			integers = filled;
		}
	}
	extent = hwc_extent_of(integers, n);
	header.base = extent.min;
	header.width = hwc_packed_width(extent);
	hwc_pack(at, header.width, header.base, integers, n);
	at += (size_t) header.width * n;
	memcpy(start, &header, sizeof(header));

	if (HWC_LAYOUT_HAS_STRINGS(column->layout))
	{
		const char **strings = column->strings;

		for (int i = 0; i < n; i++)
		{
			size_t length = integers[i];

			if (length > 0)
				hwc_copy_bytes(at, strings[i], length);
			at += length;
		}
	}
	return at;
}

size_t
hwc_frame_write(char *to, uint64_t first_row, const HwcFrameColumn *columns, int ncolumns,
				int nrows)
{
	HwcFrameHeader header = {.magic = HWC_FRAME_MAGIC,
							 .version = HWC_FRAME_VERSION,
							 .ncolumns = ncolumns,
							 .nrows = nrows,
							 .first_row = first_row};
	char *at = to + sizeof(header);

	for (int c = 0; c < ncolumns; c++)
		at = write_column(at, &columns[c], nrows);
	header.size = at - to;
	memcpy(to, &header, sizeof(header));
	return header.size;
}

static const char *
check_end(const HwcFrameReader *reader)
{
	return reader->columns_left == 0 && reader->at != reader->end ? "bytes follow the last column"
																  : NULL;
}

const char *
hwc_frame_open(HwcFrameReader *reader, const char *data, size_t size)
{
	HwcFrameHeader *header = &reader->header;

	if (size < sizeof(*header))
		return "the header is cut short";
	memcpy(header, data, sizeof(*header));
	if (header->magic != HWC_FRAME_MAGIC)
		return "the magic number is wrong, or in another byte order";
	if (header->version != HWC_FRAME_VERSION)
		return "the version is unknown";
	if (header->size < sizeof(*header) || header->size > size)
		return "the size is out of range";
	if (header->nrows > HWC_FRAME_ROWS || (header->nrows == 0 && header->ncolumns > 0))
		return "the number of rows is out of range";

	reader->at = data + sizeof(*header);
	reader->end = data + header->size;
	reader->columns_left = header->ncolumns;
	return check_end(reader);
}

/* The next "size" bytes, or NULL if the frame has fewer. */
static const char *
take(HwcFrameReader *reader, size_t size)
{
	const char *start = reader->at;

	if (size > (size_t) (reader->end - start))
		return NULL;
	reader->at += size;
	return start;
}

static bool
lengths_add_up(const int64_t *lengths, int n, uint64_t total)
{
	uint64_t sum = 0;
	uint64_t bits = 0;

	for (int i = 0; i < n; i++)
	{
		sum += (uint64_t) lengths[i];
		bits |= (uint64_t) lengths[i];
	}
	/* Lengths this small cannot have wrapped the sum. */
	return bits <= UINT32_MAX && sum == total;
}

const char *
hwc_frame_read_column(HwcFrameReader *reader, HwcFrameColumn *column)
{
	int n = (int) reader->header.nrows;
	HwcColumnHeader header;
	const char *part;

	if (reader->columns_left == 0 || (part = take(reader, sizeof(header))) == NULL)
		return "a column is missing";
	reader->columns_left--;
	memcpy(&header, part, sizeof(header));
	if (header.layout >= HWC_NUM_LAYOUTS || header.has_nulls > 1 || header.width > 8 ||
		(header.width & (header.width - 1)) != 0)
		return "a column's header is invalid";
	column->layout = header.layout;
	column->scale = header.scale;
	column->string_bytes = header.string_bytes;

	if (!header.has_nulls)
		column->nulls = NULL;
	else if ((part = take(reader, HWC_BITMAP_BYTES(n))) == NULL)
		return "a column's NULL flags are cut short";
	else
		hwc_unpack_flags(part, 0, n, column->nulls);

	if ((part = take(reader, (size_t) header.width * n)) == NULL)
		return "a column's integers are cut short";
	hwc_unpack((HwcPacked){.data = part, .width = header.width, .base = header.base}, n,
			   column->integers);

	if ((column->bytes = take(reader, header.string_bytes)) == NULL)
		return "a column's strings are cut short";
	if (HWC_LAYOUT_HAS_STRINGS(header.layout)
			? !lengths_add_up(column->integers, n, header.string_bytes)
			: header.string_bytes > 0)
		return "a column's lengths do not add up";
	return check_end(reader);
}

HWC_INLINE bool
hwc_is_plain_ascii_body(const char *bytes, size_t size)
{
	uint8_t bits = 0;

	/* Zero wraps around to a byte with the high bit. */
	for (size_t i = 0; i < size; i++)
		bits |= (uint8_t) bytes[i] | (uint8_t) ((uint8_t) bytes[i] - 1);
	return bits < 0x80;
}

HWC_KERNEL(bool, hwc_is_plain_ascii, (const char *bytes, size_t size), (bytes, size))
