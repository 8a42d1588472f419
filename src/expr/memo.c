/*
 * memo.c
 *	  A small hash table from an expression's inputs, as one string of bytes, to its result.
 *
 * The entries lie end to end in one allocation, which also holds the map's slots.  When
 * it is full the table is dropped, and its hit rate decides whether a new one starts at
 * once or after a pause.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "expr/memo.h"
#include "kernel/byte_map.h"

#define MAX_KEY_BYTES 512
#define MAX_RESULT_BYTES 512

/* The entries' memory grows fourfold, up to an eighth of work_mem within these bounds. */
#define FIRST_BYTES ((Size) 4 << 10)
#define LEAST_FULL_BYTES ((Size) 32 << 10)
#define MOST_FULL_BYTES ((Size) 2 << 20)

/* A dear expression gets so many times as much. */
#define DEAR_FACTOR 4

/* The first look-ups are skipped, so that a very short scan builds no table. */
#define FIRST_PAUSE 16

/* A pause skips this many look-ups for each one that the failed table served. */
#define PAUSE_FACTOR 30

/* A table that misses its break-even by this factor pauses even before it is fully grown. */
#define HOPELESS_FACTOR 40
#define HOPELESS_BYTES ((Size) 64 << 10)

/* With this limit, inputs that collide cost little, and the map needs no secret seed. */
#define MAX_PROBES 16

typedef struct Entry
{
	Datum result;
	uint16 key_size;
	bool isnull;
	char key[FLEXIBLE_ARRAY_MEMBER]; /* followed by a by-reference result */
} Entry;

/*
 * An entry's number is its offset in these units, and the map has a slot for each unit.
 * The smallest entry takes two, so the map is at most half full.
 */
#define ENTRY_UNIT 8

struct HwcMemo
{
	MemoryContext context;
	const HwcStorage *inputs;
	int ninputs;
	HwcStorage result;
	int break_even;

	Size size; /* of the entries' memory; a power of two, or 0 */
	Size used;
	char *entries;
	HwcByteMap map;
	int64 pause;   /* look-ups that are still to be skipped */
	int64 lookups; /* since the table was emptied */
	int64 hits;

	/* The last look-up */
	uint32 *vacancy; /* NULL if its result is not to be kept */
	uint32 hash;
	Size key_size;
	char key[MAX_KEY_BYTES + sizeof(Datum)];
};

HwcMemo *
hwc_memo_create(const HwcStorage *inputs, int ninputs, HwcStorage result, int break_even)
{
	HwcMemo *memo = palloc(sizeof(HwcMemo));

	*memo = (HwcMemo){.context = CurrentMemoryContext,
					  .inputs = inputs,
					  .ninputs = ninputs,
					  .result = result,
					  .break_even = break_even,
					  .pause = FIRST_PAUSE};
	return memo;
}

static void
release_table(HwcMemo *memo)
{
	if (memo->entries)
		pfree(memo->entries);
	memo->entries = NULL;
	memo->vacancy = NULL;
}

void
hwc_memo_reset(HwcMemo *memo)
{
	release_table(memo);
	memo->size = 0;
	memo->pause = FIRST_PAUSE;
}

static Size
full_size(const HwcMemo *memo)
{
	Size factor = memo->break_even >= HWC_MEMO_DEAR ? DEAR_FACTOR : 1;
	Size share = Min((Size) work_mem * 1024 / 8, MOST_FULL_BYTES);

	return pg_prevpower2_size_t(Max(factor * share, LEAST_FULL_BYTES));
}

static void
start_table(HwcMemo *memo)
{
	Size nslots;

	memo->size = Min(Max(4 * memo->size, FIRST_BYTES), full_size(memo));
	nslots = memo->size / ENTRY_UNIT;
	memo->entries = MemoryContextAlloc(memo->context, memo->size + nslots * sizeof(uint32));
	memo->map =
		hwc_byte_map((uint32 *) (memo->entries + memo->size), pg_leftmost_one_pos64(nslots), 0);
	memo->used = 0;
	memo->lookups = memo->hits = 0;
}

/* Drops a full table, and pauses if it had too few hits. */
static void
end_table(HwcMemo *memo)
{
	if (memo->size >= full_size(memo) && memo->hits * memo->break_even < memo->lookups)
		memo->pause = PAUSE_FACTOR * memo->lookups;
	else if (memo->hits * memo->break_even * HOPELESS_FACTOR < memo->lookups)
	{
		memo->pause = PAUSE_FACTOR * memo->lookups * 2 / memo->break_even;

		/* Only a dear expression is worth further trials with ever larger tables. */
		if (memo->size >= HOPELESS_BYTES && memo->break_even < HWC_MEMO_DEAR)
			memo->size /= 4;
	}
	release_table(memo);
}

/* False if an input is NULL, or if together they are too long. */
static inline bool
make_key(HwcMemo *memo, HwcColumn *const *inputs, int row)
{
	Size size = 0;

	for (int c = 0; c < memo->ninputs; c++)
	{
		HwcStorage type = memo->inputs[c];
		const Datum *value;
		Size length;

		if (type.length == 0)
			continue;
		if (hwc_is_null(inputs[c], row))
			return false;
		value = &inputs[c]->values[row];
		length = type.by_value ? sizeof(Datum) : hwc_value_size(*value, type);
		if (size + length > MAX_KEY_BYTES)
			return false;
		hwc_copy_bytes(memo->key + size,
					   type.by_value ? (const char *) value : DatumGetPointer(*value), length);
		size += length;
	}
	memo->key_size = size;
	return true;
}

bool
hwc_memo_sits_out(HwcMemo *memo, int n)
{
	if (memo->pause < n)
		return false;
	memo->pause -= n;
	return true;
}

static inline HwcBytes
key_of_entry(const void *entries, uint32 number)
{
	const Entry *entry = (const Entry *) ((const char *) entries + (Size) number * ENTRY_UNIT);

	return (HwcBytes){.data = entry->key, .size = entry->key_size};
}

bool
hwc_memo_find(HwcMemo *memo, HwcColumn *const *inputs, int row, NullableDatum *result)
{
	HwcBytes key;
	HwcByteMapProbe probe;
	const Entry *entry;

	memo->vacancy = NULL;
	if (memo->pause > 0)
	{
		memo->pause--;
		return false;
	}
	if (!make_key(memo, inputs, row))
		return false;
	if (memo->entries == NULL)
		start_table(memo);

	memo->lookups++;
	key = (HwcBytes){.data = memo->key, .size = memo->key_size};
	memo->hash = hwc_byte_map_hash(&memo->map, key);
	probe = hwc_byte_map_find(&memo->map, key, memo->hash, MAX_PROBES, key_of_entry, memo->entries);
	if (!probe.found)
	{
		memo->vacancy = probe.vacancy;
		return false;
	}
	memo->hits++;
	entry = (const Entry *) (memo->entries + (Size) probe.entry * ENTRY_UNIT);
	*result = (NullableDatum){.value = entry->result, .isnull = entry->isnull};
	return true;
}

void
hwc_memo_add(HwcMemo *memo, NullableDatum result)
{
	Size result_offset = MAXALIGN(offsetof(Entry, key) + memo->key_size);
	Size result_size;
	Entry *entry;

	if (memo->vacancy == NULL)
		return;
	result_size =
		result.isnull || memo->result.by_value ? 0 : hwc_value_size(result.value, memo->result);
	if (result_size > MAX_RESULT_BYTES)
		return;
	if (memo->used + result_offset + result_size > memo->size)
	{
		end_table(memo);
		return;
	}

	entry = (Entry *) (memo->entries + memo->used);
	*entry = (Entry){
		.result = result.value, .key_size = (uint16) memo->key_size, .isnull = result.isnull};
	hwc_copy_bytes(entry->key, memo->key, memo->key_size);
	if (result_size > 0)
		entry->result = PointerGetDatum(
			memcpy((char *) entry + result_offset, DatumGetPointer(result.value), result_size));
	hwc_byte_map_add(&memo->map, memo->vacancy, memo->hash, (uint32) (memo->used / ENTRY_UNIT));
	memo->used += result_offset + MAXALIGN(result_size);
}
