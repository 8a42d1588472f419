/*
 * segment.c
 *	  Reads segments, which it trusts to be well formed.
 */
#include "postgres.h"

#include "codec/segment.h"

void
hwc_segment_reader_init(HwcSegmentReader *reader)
{
	*reader = (HwcSegmentReader){0};
	hwc_scratch_init(&reader->memory);
}

void
hwc_segment_reader_open(HwcSegmentReader *reader, const HwcSegment *segment)
{
	reader->segment = segment;
	reader->dictionary.entries = NULL;
}

static const HwcDictionary *
dictionary_of(HwcSegmentReader *reader)
{
	const HwcSegment *segment = reader->segment;
	const char *start = (const char *) segment;
	HwcPacked offsets = {.data = start + segment->entries,
						 .width = sizeof(uint32),
						 .base = (int64) (start + segment->values)};
	int count = (int) segment->nentries;
	Datum *entries;

	if (reader->dictionary.entries == NULL)
	{
		hwc_scratch_reset(&reader->memory);
		entries = hwc_scratch_array(&reader->memory, Datum, count);
		hwc_unpack(offsets, count, (int64 *) entries);
		reader->dictionary =
			(HwcDictionary){.id = hwc_dictionary_id(), .count = count, .entries = entries};
	}
	return &reader->dictionary;
}

static HwcBounds
bounds_of_rows(const HwcSegment *segment, uint32 first, int n)
{
	HwcBounds bounds = segment->zones[first / HWC_ZONE_ROWS];

	for (uint32 z = first / HWC_ZONE_ROWS + 1; z * HWC_ZONE_ROWS < first + n; z++)
	{
		bounds.min = Min(bounds.min, segment->zones[z].min);
		bounds.max = Max(bounds.max, segment->zones[z].max);
		bounds.has_nulls |= segment->zones[z].has_nulls;
	}
	return bounds;
}

void
hwc_segment_prefetch(const HwcSegment *segment, uint32 first, const HwcRowNumber *rows, int n)
{
	Size width = segment->width;
	const char *integers = (const char *) segment + segment->integers + first * width;

	__builtin_prefetch(&segment->zones[first / HWC_ZONE_ROWS]);
	for (int i = 0; i < n; i++)
		__builtin_prefetch(integers + rows[i] * width);
}

HwcStoredColumn
hwc_segment_read(HwcSegmentReader *reader, uint32 first, int n, HwcScratch *scratch)
{
	const HwcSegment *segment = reader->segment;
	const char *start = (const char *) segment;
	HwcPacked integers = {
		.data = start + segment->integers, .width = segment->width, .base = segment->base};
	HwcStoredColumn stored = {.form = segment->form,
							  .integers = hwc_packed_from(integers, first),
							  .scale = segment->scale,
							  .bounds = bounds_of_rows(segment, first, n)};

	Assert(n > 0 && first + n <= segment->nrows);
	if (stored.form == HWC_STORED_CODE)
		stored.dictionary = dictionary_of(reader);
	else if (stored.form == HWC_STORED_POINTER)
		stored.integers.base += (int64) (start + segment->values);
	if (stored.bounds.has_nulls)
	{
		stored.nulls = hwc_scratch_array(scratch, bool, n);
		hwc_unpack_flags(start + segment->nulls, first, n, stored.nulls);
	}
	return stored;
}
