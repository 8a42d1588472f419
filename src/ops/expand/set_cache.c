/*
 * set_cache.c
 *	  A hash table from the inputs of set-returning calls to their rows.
 *
 * All that it holds is in one memory context.  Nothing is removed, except by resetting that.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "kernel/byte_map.h"
#include "ops/expand/set_cache.h"
#include "vector/keys.h"

/* Where no repeats are expected, the cache takes a quarter of work_mem, and at most this. */
#define MAX_TRIAL_BYTES ((Size) 1 << 20)

/* No array can then outgrow what palloc() gives. */
#define MAX_BYTES ((Size) 512 << 20)

/* A pause skips this many look-ups for each miss of the cache that has failed. */
#define PAUSE_FACTOR 50

#define FIRST_CAPACITY 64

typedef struct Entry
{
	HwcBytes key;
	uint32 hash;
	HwcSetRange range;
} Entry;

typedef struct Column
{
	bool is_wanted;
	bool suits_dictionary;
	HwcStorage type;
	Datum *values;
	bool *nulls;
	bool has_nulls;
	HwcDictionary dictionary;
} Column;

struct HwcSetCache
{
	int ninputs;
	HwcStorage *inputs;
	bool replaces_memoize;
	Size limit;
	MemoryContext memory;

	Entry *entries;
	uint32 nentries;
	uint32 entry_capacity;
	HwcByteMap map;

	int ncolumns;
	Column *columns;
	uint32 nrows;
	uint32 row_capacity;

	HwcSetRange *by_code;
	uint64 source; /* the id of the dictionary that those codes belong to */
	int ncodes;

	bool is_full;
	int64 hits; /* since it was emptied */
	int64 misses;
	int64 pause; /* look-ups that are still to be skipped */

	/* The latest look-up */
	StringInfoData key;
	uint32 hash;
	bool is_recording;
	uint32 first_recorded;
};

static void
empty(HwcSetCache *cache)
{
	MemoryContextReset(cache->memory);
	cache->nentries = cache->entry_capacity = cache->nrows = cache->row_capacity = 0;
	cache->entries = NULL;
	cache->map = (HwcByteMap){.seed = hwc_hash_seed()};
	cache->by_code = NULL;
	cache->hits = cache->misses = 0;
	cache->is_full = cache->is_recording = false;
	for (Column *column = cache->columns; column < cache->columns + cache->ncolumns; column++)
	{
		column->values = NULL;
		column->nulls = NULL;
		column->has_nulls = false;
		column->dictionary.id = hwc_dictionary_id();
	}
}

HwcSetCache *
hwc_set_cache_create(List *inputs, List *columns, bool replaces_memoize)
{
	HwcSetCache *cache = palloc0(sizeof(HwcSetCache));
	ListCell *cell;

	cache->inputs = palloc(sizeof(HwcStorage) * list_length(inputs));
	foreach(cell, inputs)
		cache->inputs[cache->ninputs++] = hwc_storage_of(exprType(lfirst(cell)));
	cache->columns = palloc0(sizeof(Column) * list_length(columns));
	foreach(cell, columns)
	{
		Column *column = &cache->columns[cache->ncolumns++];

		if (!(column->is_wanted = lfirst(cell) != NULL))
			continue;
		column->type = hwc_storage_of(exprType(lfirst(cell)));
		column->suits_dictionary = !column->type.by_value && exprType(lfirst(cell)) != NUMERICOID;
	}
	cache->replaces_memoize = replaces_memoize;
	cache->limit = replaces_memoize ? Min(get_hash_memory_limit(), MAX_BYTES)
									: Min((Size) work_mem * 1024 / 4, MAX_TRIAL_BYTES);
	cache->memory =
		AllocSetContextCreate(CurrentMemoryContext, "hwc set cache", ALLOCSET_DEFAULT_MINSIZE,
							  ALLOCSET_SMALL_INITSIZE, ALLOCSET_DEFAULT_INITSIZE);
	initStringInfo(&cache->key);
	empty(cache);
	return cache;
}

Size
hwc_set_cache_memory(const HwcSetCache *cache)
{
	return cache->memory->mem_allocated;
}

void
hwc_set_cache_tidy(HwcSetCache *cache, bool may_empty)
{
	if (!cache->is_full || !may_empty)
		return;
	if (!cache->replaces_memoize && cache->hits < cache->misses)
		cache->pause = PAUSE_FACTOR * cache->misses;
	empty(cache);
}

/* If there is no room, the cache is full, and the set that it was recording is given up. */
static bool
claim_room(HwcSetCache *cache, Size bytes)
{
	cache->is_full |= hwc_set_cache_memory(cache) + bytes > cache->limit;
	cache->is_recording &= !cache->is_full;
	return !cache->is_full;
}

static void *
resize(HwcSetCache *cache, void *array, Size size)
{
	return array ? repalloc(array, size) : MemoryContextAlloc(cache->memory, size);
}

static void *
keep(HwcSetCache *cache, const void *data, Size size)
{
	return memcpy(MemoryContextAlloc(cache->memory, size), data, size);
}

const HwcSetRange *
hwc_set_cache_by_code(HwcSetCache *cache, const HwcColumn *inputs)
{
	const HwcDictionary *dictionary;
	Size size;

	if (cache->ninputs != 1 || cache->pause > 0 || !hwc_entry_memo_suits(inputs))
		return NULL;
	dictionary = inputs->dictionary;
	if (cache->by_code && cache->source == dictionary->id && cache->ncodes >= dictionary->count)
		return cache->by_code;
	size = sizeof(HwcSetRange) * dictionary->count;
	if (size > cache->limit / 4)
		return NULL;
	cache->by_code = resize(cache, cache->by_code, size);
	cache->source = dictionary->id;
	cache->ncodes = dictionary->count;
	for (int code = 0; code < dictionary->count; code++)
		cache->by_code[code] = (HwcSetRange){.count = HWC_UNKNOWN_SET};
	return cache->by_code;
}

void
hwc_set_cache_count_hits(HwcSetCache *cache, int hits)
{
	cache->hits += hits;
}

/* Returns false if the key would be too long. */
static bool
append_to_key(HwcSetCache *cache, Datum value, HwcStorage type)
{
	/* Memoize finds equal values wherever they are stored, so this must too. */
	bool expands =
		cache->replaces_memoize && type.length == -1 && VARATT_IS_EXTERNAL(DatumGetPointer(value));
	Datum whole =
		expands ? PointerGetDatum(detoast_external_attr((struct varlena *) DatumGetPointer(value)))
				: value;
	Size size = type.by_value ? sizeof(Datum) : hwc_value_size(whole, type);
	bool fits = cache->key.len + size <= cache->limit / 4;

	if (fits)
		appendBinaryStringInfoNT(
			&cache->key, type.by_value ? (char *) &whole : DatumGetPointer(whole), (int) size);
	if (expands)
		pfree(DatumGetPointer(whole));
	return fits;
}

static bool
make_key(HwcSetCache *cache, const HwcColumn *inputs, int row)
{
	cache->key.len = 0;
	for (int i = 0; i < cache->ninputs; i++)
	{
		bool isnull = hwc_is_null(&inputs[i], row);

		appendStringInfoCharMacro(&cache->key, isnull);
		if (!isnull && !append_to_key(cache, hwc_column_value(&inputs[i], row), cache->inputs[i]))
			return false;
	}
	return true;
}

static inline HwcBytes
key_of_entry(const void *entries, uint32 number)
{
	return ((const Entry *) entries)[number].key;
}

static HwcSetRange
look_up(HwcSetCache *cache, const HwcColumn *inputs, int row)
{
	HwcByteMapProbe probe = {.found = false};
	HwcBytes key;

	if (!make_key(cache, inputs, row))
		return (HwcSetRange){.count = HWC_UNKNOWN_SET};
	key = (HwcBytes){.data = cache->key.data, .size = cache->key.len};
	cache->hash = hwc_byte_map_hash(&cache->map, key);
	if (cache->nentries > 0)
		probe = hwc_byte_map_find(&cache->map, key, cache->hash, HWC_UNLIMITED_PROBES, key_of_entry,
								  cache->entries);
	if (probe.found)
		return cache->entries[probe.entry].range;
	cache->is_recording = !cache->is_full;
	cache->first_recorded = cache->nrows;
	return (HwcSetRange){.count = HWC_UNKNOWN_SET};
}

HwcSetRange
hwc_set_cache_find(HwcSetCache *cache, const HwcColumn *inputs, int row)
{
	HwcSetRange range = {.count = HWC_UNKNOWN_SET};
	HwcSetRange *by_code = NULL;

	cache->is_recording = false;
	if (cache->pause > 0)
	{
		cache->pause--;
		return range;
	}
	if (hwc_set_cache_by_code(cache, inputs) != NULL && !hwc_is_null(inputs, row))
		range = *(by_code = &cache->by_code[inputs->codes[row]]);
	if (range.count == HWC_UNKNOWN_SET)
		range = look_up(cache, inputs, row);
	if (by_code)
		*by_code = range;
	cache->hits += range.count != HWC_UNKNOWN_SET;
	cache->misses += range.count == HWC_UNKNOWN_SET;
	return range;
}

/* The map has two slots for each entry. */
static bool
grow_entries(HwcSetCache *cache)
{
	Size capacity = Max(2 * cache->entry_capacity, FIRST_CAPACITY);

	if (!claim_room(cache,
					(capacity - cache->entry_capacity) * (sizeof(Entry) + 2 * sizeof(uint32))))
		return false;
	cache->entry_capacity = capacity;
	cache->entries = resize(cache, cache->entries, capacity * sizeof(Entry));
	cache->map = hwc_byte_map(resize(cache, cache->map.slots, 2 * capacity * sizeof(uint32)),
							  pg_leftmost_one_pos64(2 * capacity), cache->map.seed);
	for (uint32 e = 0; e < cache->nentries; e++)
		hwc_byte_map_add(&cache->map, hwc_byte_map_vacancy(&cache->map, cache->entries[e].hash),
						 cache->entries[e].hash, e);
	return true;
}

static void
add_entry(HwcSetCache *cache)
{
	if ((cache->nentries == cache->entry_capacity && !grow_entries(cache)) ||
		!claim_room(cache, cache->key.len))
		return;
	cache->entries[cache->nentries] = (Entry){
		.key = {.data = keep(cache, cache->key.data, cache->key.len), .size = cache->key.len},
		.hash = cache->hash,
		.range = {.first = cache->first_recorded, .count = cache->nrows - cache->first_recorded}};
	hwc_byte_map_add(&cache->map, hwc_byte_map_vacancy(&cache->map, cache->hash), cache->hash,
					 cache->nentries++);
	cache->is_recording = false;
}

/* Columns that are not wanted are counted too, so that the rows are limited even without any. */
static bool
grow_rows(HwcSetCache *cache, Size rows)
{
	Size capacity = pg_nextpower2_size_t(Max(rows, FIRST_CAPACITY));

	if (!claim_room(cache, (capacity - cache->row_capacity) * cache->ncolumns *
							   (sizeof(Datum) + sizeof(bool))))
		return false;
	cache->row_capacity = capacity;
	for (Column *column = cache->columns; column < cache->columns + cache->ncolumns; column++)
		if (column->is_wanted)
		{
			column->values = resize(cache, column->values, capacity * sizeof(Datum));
			column->nulls = resize(cache, column->nulls, capacity * sizeof(bool));
		}
	return true;
}

static bool
record_column(HwcSetCache *cache, Column *column, const HwcColumn *source, int at, int n)
{
	for (int i = 0; i < n; i++)
	{
		Datum value = source->values[at + i];
		bool isnull = source->nulls[at + i];

		if (!isnull && !column->type.by_value)
		{
			Size size = hwc_value_size(value, column->type);

			if (!claim_room(cache, size))
				return false;
			value = PointerGetDatum(keep(cache, DatumGetPointer(value), size));
		}
		column->values[cache->nrows + i] = value;
		column->nulls[cache->nrows + i] = isnull;
		column->has_nulls |= isnull;
	}
	return true;
}

void
hwc_set_cache_record(HwcSetCache *cache, const HwcColumn *columns, int at, int n, bool is_last)
{
	if (!cache->is_recording ||
		(cache->nrows + n > cache->row_capacity && !grow_rows(cache, cache->nrows + n)))
		return;
	for (int c = 0; c < cache->ncolumns; c++)
		if (cache->columns[c].is_wanted &&
			!record_column(cache, &cache->columns[c], &columns[c], at, n))
			return;
	cache->nrows += n;
	if (is_last)
		add_entry(cache);
}

void
hwc_set_cache_copy(const HwcSetCache *cache, uint32 first, HwcColumn *columns, int at, int n)
{
	for (int c = 0; c < cache->ncolumns; c++)
		for (int i = 0; cache->columns[c].is_wanted && i < n; i++)
		{
			columns[c].values[at + i] = cache->columns[c].values[first + i];
			columns[c].nulls[at + i] = cache->columns[c].nulls[first + i];
		}
}

HwcColumn
hwc_set_cache_gather(HwcSetCache *cache, int c, const uint32 *positions, int n, HwcScratch *scratch)
{
	Column *column = &cache->columns[c];
	HwcColumn result = {0};

	if (column->suits_dictionary && !column->has_nulls && cache->nrows <= PG_UINT16_MAX)
	{
		HwcCode *codes = hwc_scratch_array(scratch, HwcCode, n);

		for (int i = 0; i < n; i++)
			codes[i] = (HwcCode) positions[i];
		column->dictionary.entries = column->values;
		column->dictionary.count = (int) cache->nrows;
		return (HwcColumn){.dictionary = &column->dictionary, .codes = codes};
	}
	result.values = hwc_scratch_array(scratch, Datum, n);
	for (int i = 0; i < n; i++)
		result.values[i] = column->values[positions[i]];
	if (column->has_nulls)
		result.nulls = hwc_scratch_array(scratch, bool, n);
	for (int i = 0; column->has_nulls && i < n; i++)
		result.nulls[i] = column->nulls[positions[i]];
	return result;
}
