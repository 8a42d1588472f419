/*
 * segment_check.c
 *	  Checks a segment's parts, its integers and its values, in that order.
 *
 * Whatever the bytes, the check stays within them, and it neither allocates nor raises an error.
 * In a segment that has passed, every row and every dictionary entry is a value of the type, and
 * none is compressed or stored out of line.  That includes the NULL rows, unless all are.
 */
#include "postgres.h"

#include "codec/segment_check.h"
#include "codec/validity.h"
#include "kernel/bytes.h"
#include "kernel/frame.h"
#include "types/decimal.h"

static uint32
zone_count(const HwcSegment *segment)
{
	return (segment->nrows + HWC_ZONE_ROWS - 1) / HWC_ZONE_ROWS;
}

static HwcPacked
integers_of(const HwcSegment *segment)
{
	return (HwcPacked){.data = (const char *) segment + segment->integers,
					   .width = segment->width,
					   .base = segment->base};
}

static bool
form_suits_type(const HwcSegment *segment, const HwcSegmentCheck *check)
{
	if (check->storage.by_value)
		return segment->form == HWC_STORED_VALUE;
	if (segment->form == HWC_STORED_DECIMAL)
		return check->type->kind == HWC_KIND_NUMERIC;
	return segment->form == HWC_STORED_CODE || segment->form == HWC_STORED_POINTER;
}

static bool
header_is_valid(const HwcSegment *segment)
{
	bool has_codes = segment->form == HWC_STORED_CODE;

	return segment->has_nulls <= 1 && (segment->width & (segment->width - 1)) == 0 &&
		   segment->width <= (has_codes ? sizeof(HwcCode) : sizeof(int64)) &&
		   segment->nentries <= (has_codes ? segment->nrows : 0) &&
		   segment->scale <= (segment->form == HWC_STORED_DECIMAL ? HWC_MAX_SCALE : 0);
}

static bool
parts_are_in_order(const HwcSegment *segment)
{
	const uint32 starts[] = {
		0, segment->nulls, segment->integers, segment->entries, segment->values, segment->size};
	const Size sizes[] = {offsetof(HwcSegment, zones) + sizeof(HwcBounds) * zone_count(segment),
						  segment->has_nulls ? HWC_BITMAP_BYTES(segment->nrows) : 0,
						  (Size) segment->width * segment->nrows,
						  sizeof(uint32) * segment->nentries, 0};

	for (int part = 0; part < (int) lengthof(sizes); part++)
		if (starts[part] % MAXIMUM_ALIGNOF != 0 || starts[part] + sizes[part] > starts[part + 1])
			return false;
	return true;
}

static uint64 largest_distance(const char *data, int width, int n);

HWC_INLINE uint64
largest_distance_body(const char *data, int width, int n)
{
#define FIND_LARGEST(type)                                                                         \
	do                                                                                             \
	{                                                                                              \
		type largest = 0;                                                                          \
		for (int i = 0; i < n; i++)                                                                \
			largest = Max(largest, ((const type *) data)[i]);                                      \
		return largest;                                                                            \
	} while (0)
	HWC_FOR_WIDTH(width, FIND_LARGEST);
#undef FIND_LARGEST
	return 0;
}

HWC_KERNEL(uint64, largest_distance, (const char *data, int width, int n), (data, width, n))

/* Only an infinity makes it necessary to look at single rows. */
static bool
values_are_in_range(const HwcSegment *segment, HwcExtent extent, const HwcSegmentCheck *check)
{
	HwcValidRange range = hwc_valid_range(check->type, check->storage.length);
	int64 values[HWC_BATCH_ROWS];

	if (extent.min >= range.min && extent.max <= range.max)
		return true;
	hwc_unpack(integers_of(segment), check->nrows, values);
	return hwc_integers_are_valid(range, values, check->nrows);
}

/* The size of the value at this offset, or 0 if the "size" bytes of values have no such value. */
HWC_INLINE Size
size_of_value(const char *values, Size size, Size offset, HwcStorage storage)
{
	const char *value = values + offset;
	bool is_aligned = (offset & (storage.align - 1)) == 0;
	Size length = 0;

	if (storage.length > 0)
		length = is_aligned ? storage.length : 0;
	else if (likely(hwc_is_short(value)))
		length = VARSIZE_1B(value);
	else if (is_aligned && size - offset >= VARHDRSZ && VARATT_IS_4B_U(value) &&
			 VARSIZE_4B(value) >= VARHDRSZ)
		length = VARSIZE_4B(value);
	return length <= size - offset ? length : 0;
}

/*
 * How many of the bytes are known to be plain ASCII.  The header of a string of up to 62 bytes
 * passes for that, so one vectorised pass settles most segments of text.
 */
static Size
ascii_prefix(const char *values, Size size)
{
	Size unpadded = size;

	while (unpadded > 0 && size - unpadded < MAXIMUM_ALIGNOF && values[unpadded - 1] == '\0')
		unpadded--;
	return hwc_is_plain_ascii(values, unpadded) ? unpadded : 0;
}

static bool
is_local_text(const char *value, const HwcSegmentCheck *check)
{
	int length = (int) VARSIZE_ANY_EXHDR(value);

	return hwc_is_plain_ascii(VARDATA_ANY(value), length) ||
		   (check->verify_text &&
			check->verify_text((const unsigned char *) VARDATA_ANY(value), length) == length);
}

/* Checks the values that n packed offsets lead to. */
static const char *
check_values(const HwcSegment *segment, HwcPacked packed, int n, HwcSegmentCheck *check)
{
	const char *values = (const char *) segment + segment->values;
	Size size = segment->size - segment->values;
	Size settled = check->type->is_text ? ascii_prefix(values, size) : size;
	bool is_numeric = check->type->kind == HWC_KIND_NUMERIC;
	HwcStorage storage = check->storage;
	int64 offsets[HWC_BATCH_ROWS];

	hwc_unpack(packed, n, offsets);
	for (int i = 0; i < n; i++)
	{
		Size offset = (Size) offsets[i];
		Size length = offset < size ? size_of_value(values, size, offset, storage) : 0;

		if (unlikely(length == 0))
			return "a value is cut short, misaligned, compressed or stored out of line";
		if (is_numeric && !hwc_numeric_is_valid(PointerGetDatum(values + offset)))
			return "a numeric is malformed";
		if (offset + length > settled && !is_local_text(values + offset, check))
			check->has_foreign_text = true;
	}
	return NULL;
}

static bool
has_only_nulls(const HwcSegment *segment)
{
	bool nulls[HWC_BATCH_ROWS];

	if (!segment->has_nulls)
		return false;
	hwc_unpack_flags((const char *) segment + segment->nulls, 0, (int) segment->nrows, nulls);
	return memchr(nulls, false, segment->nrows) == NULL;
}

static const char *
check_rows(const HwcSegment *segment, HwcExtent extent, HwcSegmentCheck *check)
{
	HwcPacked entries = {.data = (const char *) segment + segment->entries,
						 .width = sizeof(uint32)};

	switch ((HwcStoredForm) segment->form)
	{
		case HWC_STORED_VALUE:
			return values_are_in_range(segment, extent, check) ? NULL : "a value is out of range";
		case HWC_STORED_DECIMAL:
			return NULL;
		case HWC_STORED_CODE:
			if (extent.min < 0 || extent.max >= segment->nentries)
				return "its dictionary does not suit its codes";
			return check_values(segment, entries, (int) segment->nentries, check);
		case HWC_STORED_POINTER:
			if (extent.min == 0 && extent.max == 0 && has_only_nulls(segment))
				return NULL;
			return check_values(segment, integers_of(segment), check->nrows, check);
	}
	pg_unreachable();
}

/*
 * Code may index an array by what the bounds promise.  Where they are the integers' own, those are
 * known by now.  Other order keys would cost more to check than they save within one batch.
 */
static void
replace_bounds(HwcSegment *segment, HwcExtent extent, const HwcSegmentCheck *check)
{
	if (segment->form != HWC_STORED_DECIMAL && check->type->kind != HWC_KIND_SIGNED)
		extent = (HwcExtent){.min = PG_INT64_MIN, .max = PG_INT64_MAX};
	for (uint32 z = 0; z < zone_count(segment); z++)
		segment->zones[z] =
			(HwcBounds){.min = extent.min, .max = extent.max, .has_nulls = segment->has_nulls};
}

const char *
hwc_segment_check(HwcSegment *segment, Size size, HwcSegmentCheck *check)
{
	HwcExtent extent;
	const char *problem;

	Assert(check->nrows > 0 && check->nrows <= HWC_BATCH_ROWS);
	Assert(segment == (HwcSegment *) MAXALIGN(segment));
	check->has_foreign_text = false;
	if (size < offsetof(HwcSegment, zones) || segment->size != size)
		return "a segment has another size than the directory says";
	if (segment->nrows != (uint32) check->nrows)
		return "a segment has other rows than its block";
	if (!form_suits_type(segment, check))
		return "a segment's form does not suit its type";
	if (!header_is_valid(segment) || !parts_are_in_order(segment))
		return "a segment's header is invalid";

	extent.min = segment->base;
	if (__builtin_add_overflow(
			segment->base,
			largest_distance(integers_of(segment).data, segment->width, check->nrows), &extent.max))
		return "a value is out of range";
	if ((problem = check_rows(segment, extent, check)) == NULL)
		replace_bounds(segment, extent, check);
	return problem;
}
