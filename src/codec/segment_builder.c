/*
 * segment_builder.c
 *	  Encodes a column in one pass over its values.
 *
 * The builder starts with the best form that the type can have, and gives that up when a value
 * does not suit it.  Numerics are decimals while they have one scale.  Other values that are
 * passed by reference get a dictionary while most of them repeat, and are otherwise just copied.
 * Two values are the same entry only if their bytes are equal.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "lib/stringinfo.h"

#include "codec/segment_builder.h"
#include "kernel/byte_map.h"
#include "types/decimal.h"

/* A dictionary is given up once it has this many entries more than half of the rows so far. */
#define SPARE_ENTRIES 256
#define MAX_ENTRIES PG_UINT16_MAX
#define FIRST_MAP_BITS 8

typedef struct Entry
{
	uint32 start; /* in the values */
	uint32 size;
	uint32 hash;
} Entry;

struct HwcSegmentBuilder
{
	const HwcType *type;
	HwcStorage storage;
	bool has_scale;
	bool has_toasted;

	/* Growing arrays */
	StringInfoData integers; /* int64 */
	StringInfoData nulls;	 /* bool */
	StringInfoData values;
	StringInfoData entries; /* Entry */
	StringInfoData slots;	/* of the map */
	StringInfoData zones;	/* HwcBounds */

	HwcByteMap map; /* from a value to its entry */
	HwcScratch scratch;

	HwcSegment header; /* its form and scale are those of the rows so far */
};

#define ARRAY(type, buffer) ((type *) (buffer).data)

/* Adds room at the end of a growing array, and returns it. */
static inline void *
extend(StringInfo array, Size size)
{
	if (unlikely(array->len + size >= (Size) array->maxlen))
		enlargeStringInfo(array, (int) size);
	array->len += (int) size;
	return array->data + array->len - size;
}

static void
make_map(HwcSegmentBuilder *builder, int bits)
{
	const Entry *entries = ARRAY(Entry, builder->entries);

	resetStringInfo(&builder->slots);
	builder->map =
		hwc_byte_map(extend(&builder->slots, sizeof(uint32) << bits), bits, builder->map.seed);
	for (uint32 e = 0; e < builder->header.nentries; e++)
		hwc_byte_map_add(&builder->map, hwc_byte_map_vacancy(&builder->map, entries[e].hash),
						 entries[e].hash, e);
}

HwcSegmentBuilder *
hwc_segment_builder_create(Oid type, HwcStorage storage)
{
	HwcSegmentBuilder *builder = palloc(sizeof(HwcSegmentBuilder));

	*builder = (HwcSegmentBuilder){.type = hwc_type(type),
								   .storage = storage,
								   .map.seed = pg_prng_uint64(&pg_global_prng_state)};
	initStringInfo(&builder->integers);
	initStringInfo(&builder->nulls);
	initStringInfo(&builder->values);
	initStringInfo(&builder->entries);
	initStringInfo(&builder->slots);
	initStringInfo(&builder->zones);
	hwc_scratch_init(&builder->scratch);
	hwc_segment_builder_reset(builder);
	return builder;
}

void
hwc_segment_builder_reserve(HwcSegmentBuilder *builder, int rows)
{
	enlargeStringInfo(&builder->integers, (int) sizeof(int64) * rows);
	enlargeStringInfo(&builder->nulls, rows);
}

void
hwc_segment_builder_reset(HwcSegmentBuilder *builder)
{
	builder->header =
		(HwcSegment){.form = builder->storage.by_value				   ? HWC_STORED_VALUE
							 : builder->type->kind == HWC_KIND_NUMERIC ? HWC_STORED_DECIMAL
																	   : HWC_STORED_CODE};
	builder->has_scale = builder->has_toasted = false;
	resetStringInfo(&builder->integers);
	resetStringInfo(&builder->nulls);
	resetStringInfo(&builder->values);
	resetStringInfo(&builder->entries);
	resetStringInfo(&builder->zones);
	if (!builder->storage.by_value)
		make_map(builder, FIRST_MAP_BITS);
}

/* Returns where the copy starts. */
HWC_INLINE uint32
copy_value(HwcSegmentBuilder *builder, HwcBytes value)
{
	StringInfo values = &builder->values;
	Size end = values->len;
	Size start = hwc_value_start(end, value.data, builder->storage);
	char *padding = extend(values, start - end + value.size);

	if (unlikely(start > end))
		memset(padding, 0, start - end);
	hwc_copy_bytes(values->data + start, value.data, value.size);
	builder->has_toasted |=
		builder->storage.length == -1 && hwc_is_toasted(PointerGetDatum(value.data));
	return start;
}

static inline HwcBytes
bytes_of(const HwcSegmentBuilder *builder, Datum value)
{
	return (HwcBytes){.data = DatumGetPointer(value),
					  .size = hwc_value_size(value, builder->storage)};
}

static inline HwcBytes
bytes_of_entry(const void *owner, uint32 number)
{
	const HwcSegmentBuilder *builder = owner;
	const Entry *entry = &ARRAY(Entry, builder->entries)[number];

	return (HwcBytes){.data = builder->values.data + entry->start, .size = entry->size};
}

static pg_noinline uint32
add_entry(HwcSegmentBuilder *builder, HwcBytes value, uint32 hash, uint32 *vacancy)
{
	uint32 number = builder->header.nentries++;

	*(Entry *) extend(&builder->entries, sizeof(Entry)) =
		(Entry){.start = copy_value(builder, value), .size = value.size, .hash = hash};
	hwc_byte_map_add(&builder->map, vacancy, hash, number);
	if (number >> (builder->map.bits - 2) > 0)
		make_map(builder, builder->map.bits + 2);
	return number;
}

HWC_INLINE uint32
code_of(HwcSegmentBuilder *builder, HwcBytes value)
{
	uint32 hash = hwc_byte_map_hash(&builder->map, value);
	HwcByteMapProbe probe = hwc_byte_map_find(&builder->map, value, hash, HWC_UNLIMITED_PROBES,
											  bytes_of_entry, builder);

	return likely(probe.found) ? probe.entry : add_entry(builder, value, hash, probe.vacancy);
}

/* The first n rows go on sharing the values that they had in common. */
static void
give_up_dictionary(HwcSegmentBuilder *builder, uint32 n)
{
	int64 *integers = ARRAY(int64, builder->integers);

	for (uint32 i = 0; i < n; i++)
		integers[i] = ARRAY(Entry, builder->entries)[integers[i]].start;
	builder->header.form = HWC_STORED_POINTER;
	builder->header.nentries = 0;
}

/* Sets the integers of the rows from "first" on.  A NULL gets 0. */
static void
add_references(HwcSegmentBuilder *builder, const HwcColumn *column, uint32 first, int n)
{
	HwcSegment *header = &builder->header;
	int64 *integers = ARRAY(int64, builder->integers) + first;
	const Datum *values = column->values;
	const bool *nulls = column->nulls;

	if (header->form == HWC_STORED_CODE &&
		header->nentries > Min(first / 2 + SPARE_ENTRIES, MAX_ENTRIES - HWC_BATCH_ROWS))
		give_up_dictionary(builder, first);

	for (int i = 0; header->form == HWC_STORED_CODE && i < n; i++)
		integers[i] = nulls && nulls[i] ? 0 : code_of(builder, bytes_of(builder, values[i]));
	for (int i = 0; header->form == HWC_STORED_POINTER && i < n; i++)
		integers[i] = nulls && nulls[i] ? 0 : copy_value(builder, bytes_of(builder, values[i]));
}

/* Turns the first n rows back into numerics. */
static void
give_up_decimals(HwcSegmentBuilder *builder, uint32 n)
{
	builder->header.form = HWC_STORED_CODE;
	for (uint32 first = 0; first < n; first += HWC_BATCH_ROWS)
	{
		int count = (int) Min(n - first, HWC_BATCH_ROWS);
		HwcDecimals decimals = {.narrow = ARRAY(int64, builder->integers) + first,
								.scale = builder->header.scale};
		HwcColumn column = {.decimals = &decimals, .nulls = ARRAY(bool, builder->nulls) + first};

		hwc_column_flatten(&column, count, &builder->scratch);
		add_references(builder, &column, first, count);
		hwc_scratch_reset(&builder->scratch);
	}
	builder->header.scale = 0;
}

static bool
add_decimals(HwcSegmentBuilder *builder, const HwcColumn *column, int64 *integers, int n)
{
	int scale;

	if (!hwc_decode_narrow(column->values, column->nulls, n, integers, &scale))
		return false;
	if (column->nulls && memchr(column->nulls, false, n) == NULL)
		return true;
	if (builder->has_scale && scale != builder->header.scale)
		return false;
	builder->header.scale = scale;
	return builder->has_scale = true;
}

void
hwc_segment_builder_add(HwcSegmentBuilder *builder, const HwcColumn *column, int n)
{
	HwcSegment *header = &builder->header;
	int64 *integers = extend(&builder->integers, sizeof(int64) * n);
	bool *nulls = extend(&builder->nulls, n);

	if (column->nulls)
		memcpy(nulls, column->nulls, n);
	else
		memset(nulls, false, n);

	if (header->form == HWC_STORED_DECIMAL && !add_decimals(builder, column, integers, n))
		give_up_decimals(builder, header->nrows);
	if (header->form == HWC_STORED_VALUE)
		memcpy(integers, column->values, sizeof(int64) * n);
	else if (header->form != HWC_STORED_DECIMAL)
		add_references(builder, column, header->nrows, n);
	header->nrows += n;
}

Size
hwc_segment_builder_bytes(const HwcSegmentBuilder *builder)
{
	return builder->values.len;
}

static int64
key_of(const HwcSegmentBuilder *builder, Datum value)
{
	return hwc_order_key(builder->type, builder->storage.length, value);
}

/*
 * The order keys of n rows, each of which has a value's integer.  Returns either those integers or
 * "keys".  "entry_keys" are those of the dictionary, if there is one.
 */
static const int64 *
keys_of_rows(const HwcSegmentBuilder *builder, const int64 *integers, int n,
			 const int64 *entry_keys, int64 *keys)
{
	HwcStoredForm form = builder->header.form;
	Datum values = form == HWC_STORED_POINTER ? PointerGetDatum(builder->values.data) : 0;

	if (form == HWC_STORED_DECIMAL || builder->type->kind == HWC_KIND_SIGNED)
		return integers;
	for (int i = 0; i < n; i++)
		keys[i] = entry_keys ? entry_keys[integers[i]] : key_of(builder, values + integers[i]);
	return keys;
}

static const int64 *
keys_of_entries(HwcSegmentBuilder *builder)
{
	int64 *keys = hwc_scratch_array(&builder->scratch, int64, builder->header.nentries);

	for (uint32 e = 0; e < builder->header.nentries; e++)
		keys[e] = key_of(builder, PointerGetDatum(bytes_of_entry(builder, e).data));
	return keys;
}

/* Gives the NULL rows the integer of another row, which widens neither bounds nor integers. */
static void
fill_in_nulls(int64 *integers, const bool *nulls, int n, int64 filler)
{
	for (int i = 0; i < n; i++)
		integers[i] = nulls[i] ? filler : integers[i];
}

/* Finds the bounds of each zone, and returns the extent of all integers. */
static HwcExtent
survey_zones(HwcSegmentBuilder *builder)
{
	HwcSegment *header = &builder->header;
	int64 *all_integers = ARRAY(int64, builder->integers);
	const bool *all_nulls = ARRAY(bool, builder->nulls);
	const bool *first_value = memchr(all_nulls, false, header->nrows);
	int64 filler = first_value ? all_integers[first_value - all_nulls] : 0;
	bool has_keys = hwc_has_order_keys(builder->type) && !builder->has_toasted;
	const int64 *entry_keys =
		has_keys && header->form == HWC_STORED_CODE ? keys_of_entries(builder) : NULL;
	HwcExtent all = {.min = filler, .max = filler};

	for (uint32 first = 0; first < header->nrows; first += HWC_ZONE_ROWS)
	{
		int n = (int) Min(header->nrows - first, HWC_ZONE_ROWS);
		int64 *integers = all_integers + first;
		const bool *nulls = all_nulls + first;
		const bool *value = memchr(nulls, false, n);
		bool has_nulls = memchr(nulls, true, n) != NULL;
		int64 buffer[HWC_ZONE_ROWS];
		HwcExtent extent;

		if (has_nulls)
			fill_in_nulls(integers, nulls, n, value ? integers[value - nulls] : filler);
		extent = hwc_extent_of(integers, n);
		all = (HwcExtent){.min = Min(all.min, extent.min), .max = Max(all.max, extent.max)};

		if (value == NULL)
			extent = (HwcExtent){.min = PG_INT64_MAX, .max = PG_INT64_MIN};
		else if (!has_keys)
			extent = (HwcExtent){.min = PG_INT64_MIN, .max = PG_INT64_MAX};
		else if (keys_of_rows(builder, integers, n, entry_keys, buffer) == buffer)
			extent = hwc_extent_of(buffer, n);
		*(HwcBounds *) extend(&builder->zones, sizeof(HwcBounds)) =
			(HwcBounds){.min = extent.min, .max = extent.max, .has_nulls = has_nulls};
		header->has_nulls |= has_nulls;
	}
	hwc_scratch_reset(&builder->scratch);
	return all;
}

Size
hwc_segment_builder_finish(HwcSegmentBuilder *builder)
{
	HwcSegment *header = &builder->header;
	HwcExtent extent;

	if (header->form == HWC_STORED_CODE && header->nentries == 0)
		header->form = HWC_STORED_POINTER;
	else if (header->form == HWC_STORED_CODE && header->nentries > (header->nrows + 1) / 2)
		give_up_dictionary(builder, header->nrows);
	extent = survey_zones(builder);

	header->base = extent.min;
	header->width = hwc_packed_width(extent);
	header->nulls = MAXALIGN(offsetof(HwcSegment, zones) + builder->zones.len);
	header->integers =
		header->nulls + (header->has_nulls ? MAXALIGN(HWC_BITMAP_BYTES(header->nrows)) : 0);
	header->entries = header->integers + MAXALIGN((Size) header->width * header->nrows);
	header->values = header->entries + MAXALIGN(sizeof(uint32) * header->nentries);
	return header->size = header->values + MAXALIGN(builder->values.len);
}

/* The values are moved up within their array, since fresh memory costs more than copying does. */
void *
hwc_segment_builder_assemble(HwcSegmentBuilder *builder, Size prefix)
{
	const HwcSegment *header = &builder->header;
	const uint32 ends[] = {header->nulls, header->integers, header->entries, header->values};
	int nrows = (int) header->nrows;
	Size values_size = builder->values.len;
	char *start;

	extend(&builder->values, prefix + header->size - values_size);
	start = builder->values.data + prefix;
	memmove(start + header->values, builder->values.data, values_size);
	memset(start + header->values + values_size, 0, header->size - header->values - values_size);

	/* The padding after each part must not show what was in this memory before. */
	for (int part = 0; part < (int) lengthof(ends); part++)
		memset(start + ends[part] - MAXIMUM_ALIGNOF, 0, MAXIMUM_ALIGNOF);

	memcpy(start, header, offsetof(HwcSegment, zones));
	memcpy(start + offsetof(HwcSegment, zones), builder->zones.data, builder->zones.len);
	if (header->has_nulls)
		hwc_pack_flags(start + header->nulls, ARRAY(bool, builder->nulls), nrows);
	hwc_pack(start + header->integers, header->width, header->base, ARRAY(int64, builder->integers),
			 nrows);
	for (uint32 e = 0; e < header->nentries; e++)
		((uint32 *) (start + header->entries))[e] = ARRAY(Entry, builder->entries)[e].start;
	return builder->values.data;
}
