/*
 * memo.c
 *	  A small hash table from an expression's inputs, as one string of bytes, to its result.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "expr/memo.h"
#include "kernel/hash.h"

#define MAX_KEY_BYTES 512
#define MAX_RESULT_BYTES 512

/* The entries' memory grows fourfold, up to an eighth of work_mem within these bounds. */
#define FIRST_BYTES ((Size) 4 << 10)
#define LEAST_FULL_BYTES ((Size) 32 << 10)
#define MOST_FULL_BYTES ((Size) 2 << 20)

/* A scan that is shorter than this needs no table. */
#define FIRST_PAUSE 16

/* Each pause lasts this many times as long as the trial before it. */
#define PAUSE_FACTOR 30

/* A table that misses its break-even by this factor pauses even before it is fully grown. */
#define HOPELESS_FACTOR 40
#define HOPELESS_BYTES ((Size) 64 << 10)

#define MAX_PROBES 16

typedef struct Entry
{
	uint32 hash;
	uint16 key_size;
	bool isnull;
	Datum result;
	char key[FLEXIBLE_ARRAY_MEMBER]; /* followed by a by-reference result */
} Entry;

/* The smallest entry takes 24 bytes, so the slots stay under half full. */
#define BYTES_PER_SLOT 8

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
	uint32 *slots; /* offsets of entries; 0 if free */
	int64 pause;   /* look-ups that are still to be skipped */
	int64 lookups; /* since the table was emptied */
	int64 hits;

	/* The last look-up */
	uint32 *free_slot; /* NULL if its result is not to be kept */
	uint32 hash;
	Size key_size;
	char key[MAX_KEY_BYTES + sizeof(Datum)];
};

HwcMemo *
hwc_memo_create(const HwcStorage *inputs, int ninputs, HwcStorage result, int break_even)
{
	HwcMemo *memo = palloc(sizeof(HwcMemo));

	*memo =
		(HwcMemo){CurrentMemoryContext, inputs, ninputs, result, break_even, .pause = FIRST_PAUSE};
	return memo;
}

static void
release_table(HwcMemo *memo)
{
	if (memo->entries)
		pfree(memo->entries);
	memo->entries = NULL;
	memo->free_slot = NULL;
}

void
hwc_memo_reset(HwcMemo *memo)
{
	release_table(memo);
	memo->size = 0;
	memo->pause = FIRST_PAUSE;
}

static Size
full_size(void)
{
	return pg_prevpower2_size_t(
		Min(Max((Size) work_mem * 1024 / 8, LEAST_FULL_BYTES), MOST_FULL_BYTES));
}

static void
start_table(HwcMemo *memo)
{
	Size slot_bytes;

	memo->size = Min(Max(4 * memo->size, FIRST_BYTES), full_size());
	slot_bytes = memo->size / BYTES_PER_SLOT * sizeof(uint32);
	memo->entries = MemoryContextAlloc(memo->context, memo->size + slot_bytes);
	memo->slots = memset(memo->entries + memo->size, 0, slot_bytes);
	memo->used = MAXIMUM_ALIGNOF;
	memo->lookups = memo->hits = 0;
}

static void
end_table(HwcMemo *memo)
{
	if (memo->size >= full_size() && memo->hits * memo->break_even < memo->lookups)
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
	memo->hash = (size < sizeof(uint64) ? hwc_hash_mix(size, hwc_pack_bytes(memo->key, size))
										: hwc_hash_bytes(memo->key, size)) >>
				 32;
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

bool
hwc_memo_find(HwcMemo *memo, HwcColumn *const *inputs, int row, NullableDatum *result)
{
	Size nslots;
	Size s;

	memo->free_slot = NULL;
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
	nslots = memo->size / BYTES_PER_SLOT;
	s = memo->hash * nslots >> 32;
	for (int probes = 0; memo->slots[s] != 0; s = (s + 1) & (nslots - 1))
	{
		const Entry *entry = (const Entry *) (memo->entries + memo->slots[s]);

		if (entry->hash == memo->hash && entry->key_size == memo->key_size &&
			hwc_bytes_equal(entry->key, memo->key, memo->key_size))
		{
			memo->hits++;
			*result = (NullableDatum){entry->result, entry->isnull};
			return true;
		}
		if (++probes == MAX_PROBES)
			return false;
	}
	memo->free_slot = &memo->slots[s];
	return false;
}

void
hwc_memo_add(HwcMemo *memo, NullableDatum result)
{
	Size result_offset = MAXALIGN(offsetof(Entry, key) + memo->key_size);
	Size result_size;
	Entry *entry;

	if (memo->free_slot == NULL)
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
	*entry = (Entry){memo->hash, (uint16) memo->key_size, result.isnull, result.value};
	hwc_copy_bytes(entry->key, memo->key, memo->key_size);
	if (result_size > 0)
		entry->result = PointerGetDatum(
			memcpy((char *) entry + result_offset, DatumGetPointer(result.value), result_size));
	*memo->free_slot = (uint32) memo->used;
	memo->used += result_offset + MAXALIGN(result_size);
}
