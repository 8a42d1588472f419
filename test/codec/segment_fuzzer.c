/*
 * segment_fuzzer.c
 *	  libFuzzer's entry point to the check of segments, for scripts/fuzz.
 *
 * Whatever passes the check goes to the reader that trusts it, and each value is then touched.
 * There is no server, so scratch memory comes from malloc().
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"

#include "codec/segment_check.h"
#include "types/decimal.h"

/* Core's replacement for it is part of the server. */
#undef fprintf
#include "../kernel/testing.h"

static const struct
{
	Oid type;
	HwcStorage storage;
} columns[] = {
	{BOOLOID, {.length = 1, .by_value = true, .align = 1}},
	{DATEOID, {.length = 4, .by_value = true, .align = 4}},
	{INT8OID, {.length = 8, .by_value = true, .align = 8}},
	{NUMERICOID, {.length = -1, .align = 4}},
	{TEXTOID, {.length = -1, .align = 4}},
	{UUIDOID, {.length = 16, .align = 1}},
};

static void *allocations[8];
static int nallocations;

void *
MemoryContextAllocHuge(MemoryContext context, Size size)
{
	CHECK(nallocations < (int) lengthof(allocations));
	return allocations[nallocations++] = test_alloc(size, 1);
}

void
hwc_scratch_init(HwcScratch *scratch)
{
	*scratch = (HwcScratch){0};
}

void
hwc_scratch_reset(HwcScratch *scratch)
{
}

uint64
hwc_dictionary_id(void)
{
	return 1;
}

static void
touch_value(Datum value, const HwcSegment *segment, const HwcSegmentCheck *check)
{
	const char *start = DatumGetPointer(value);
	const char *end = start + hwc_value_size(value, check->storage);
	int128 scaled;
	int scale;

	CHECK(start >= (const char *) segment + segment->values);
	CHECK(start < end && end <= (const char *) segment + segment->size);
	CHECK(check->storage.length > 0 || !hwc_is_toasted(value));
	if (check->type->kind == HWC_KIND_NUMERIC)
		hwc_decimal_from_numeric(value, &scaled, &scale);
	if (check->type->is_text && !check->has_foreign_text)
		for (const char *at = VARDATA_ANY(start); at < end; at++)
			CHECK(*at != '\0' && !IS_HIGHBIT_SET(*at));
}

static void
read_segment(const HwcSegment *segment, const HwcSegmentCheck *check)
{
	int64 integers[HWC_BATCH_ROWS];
	HwcSegmentReader reader;
	HwcStoredColumn stored;
	HwcScratch scratch;

	hwc_scratch_init(&scratch);
	hwc_segment_reader_init(&reader);
	hwc_segment_reader_open(&reader, segment);
	stored = hwc_segment_read(&reader, 0, check->nrows, &scratch);
	hwc_unpack(stored.integers, check->nrows, integers);

	for (int e = 0; stored.dictionary && e < stored.dictionary->count; e++)
		touch_value(stored.dictionary->entries[e], segment, check);
	for (int i = 0; i < check->nrows; i++)
		if (stored.dictionary)
			CHECK(integers[i] >= 0 && integers[i] < stored.dictionary->count);
		else if (stored.form != HWC_STORED_POINTER)
			CHECK(integers[i] >= stored.bounds.min && integers[i] <= stored.bounds.max &&
				  (check->type->oid != BOOLOID || (uint64) integers[i] <= true));
		else if (stored.nulls == NULL || !stored.nulls[i])
			touch_value((Datum) integers[i], segment, check);
	while (nallocations > 0)
		free(allocations[--nallocations]);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	hwc_simd = size % 2 ? hwc_simd_best() : HWC_SIMD_PORTABLE;
	for (int c = 0; c < (int) lengthof(columns); c++)
	{
		HwcSegment *segment = memcpy(test_alloc(size, 1), data, size);
		HwcSegmentCheck check = {
			.type = hwc_types, .storage = columns[c].storage, .nrows = HWC_BATCH_ROWS};

		while (check.type->oid != columns[c].type)
			check.type++;

		/* Few inputs would get past the first two tests without this help. */
		if (size >= sizeof(HwcSegment))
		{
			segment->size = (uint32) size;
			check.nrows = (int) Min(Max(segment->nrows, 1), HWC_BATCH_ROWS);
		}
		if (hwc_segment_check(segment, size, &check) == NULL)
			read_segment(segment, &check);
		free(segment);
	}
	return 0;
}
