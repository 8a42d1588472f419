/*
 * row_hash.c
 *	  Hashes the keys of a shuffle.
 *
 * Only types with a native encoding qualify.  Their codes (see vector/keys.h) are worked out by
 * hwc alone, from the value and the seed, and so depend on neither the server's version nor its
 * locale.  That makes those codes a part of the wire format.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "kernel/hash.h"
#include "remote/exchange/row_hash.h"

typedef struct KeyColumn
{
	int position;
	HwcKey key;
	HwcEntryMemo memo;
	bool needs_conversion;
} KeyColumn;

struct HwcRowHasher
{
	uint64 seed;
	bool is_narrow;
	bool drops_null_keys;
	HwcScratch scratch;
	uint32 hashes[HWC_BATCH_ROWS];
	HwcRowNumber rows[HWC_BATCH_ROWS];
	int nkeys;
	KeyColumn keys[FLEXIBLE_ARRAY_MEMBER];
};

HwcKind
hwc_row_hash_kind(Oid type)
{
	HwcKind kind = hwc_native_type(type)->kind;

	return hwc_kind_is_integer(kind) ? HWC_KIND_SIGNED : kind;
}

/* One integer of at most 32 bits has a faster hash function, which all inputs then have to use. */
static bool
has_narrow_keys(const HwcShuffleSetup *setup)
{
	for (int i = 0; i < setup->ninputs; i++)
	{
		const HwcInputSetup *input = &setup->inputs[i];
		Oid type;

		if (list_length(input->keys) != 1)
			return false;
		type = input->types[linitial_int(input->keys)].type;
		if (hwc_row_hash_kind(type) != HWC_KIND_SIGNED || get_typlen(type) > (int) sizeof(int32))
			return false;
	}
	return true;
}

HwcRowHasher *
hwc_row_hasher_create(const HwcShuffleSetup *setup, int input)
{
	const HwcInputSetup *columns = &setup->inputs[input];
	int nkeys = list_length(columns->keys);
	HwcRowHasher *hasher = palloc(offsetof(HwcRowHasher, keys) + sizeof(KeyColumn) * nkeys);

	hasher->seed = setup->seed;
	hasher->drops_null_keys = columns->drops_null_keys;
	hasher->is_narrow = has_narrow_keys(setup);
	hasher->nkeys = nkeys;
	hwc_scratch_init(&hasher->scratch);
	for (int k = 0; k < nkeys; k++)
	{
		int position = list_nth_int(columns->keys, k);
		Oid type = columns->types[position].type;

		hasher->keys[k] =
			(KeyColumn){.position = position,
						.key = {.kind = hwc_row_hash_kind(type),
								.length = get_typlen(type),
								.seed = setup->seed},
						.memo = hwc_entry_memo(sizeof(uint64)),
						.needs_conversion = setup->mixes_encodings && hwc_type(type)->is_text &&
											GetDatabaseEncoding() != PG_UTF8};
	}
	return hasher;
}

/* In SQL_ASCII, bytes mean what the coordinator takes them for, and it is this session's client. */
static Datum *
convert_to_utf8(const HwcColumn *column, int n, HwcScratch *scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch->context);
	Datum *values = hwc_scratch_array(scratch, Datum, n);
	int encoding = GetDatabaseEncoding();

	if (encoding == PG_SQL_ASCII)
		encoding = pg_get_client_encoding();
	for (int i = 0; i < n; i++)
	{
		char *string;

		CHECK_FOR_INTERRUPTS();
		if (hwc_is_null(column, i))
			continue;
		string = TextDatumGetCString(column->values[i]);
		values[i] = CStringGetTextDatum((char *) pg_do_encoding_conversion(
			(unsigned char *) string, (int) strlen(string), encoding, PG_UTF8));
	}
	MemoryContextSwitchTo(caller);
	return values;
}

static const uint64 *
codes_of(KeyColumn *key, HwcColumn column, int n, HwcScratch *scratch)
{
	bool exact = true;

	if (hwc_kind_is_string(key->key.kind) && !key->needs_conversion &&
		hwc_entry_memo_suits(&column))
		return hwc_key_codes_by_entry(&key->key, &key->memo, &column, n, &exact, scratch);
	hwc_column_flatten(&column, n, scratch);
	if (key->needs_conversion)
		column.values = convert_to_utf8(&column, n, scratch);
	return hwc_key_codes(&key->key, &column, n, &exact, scratch);
}

static int
drop_nulls(HwcRowHasher *hasher, const bool *nulls, const HwcRowNumber *rows, int n)
{
	int kept = 0;

	for (int i = 0; i < n; i++)
	{
		HwcRowNumber row = rows[i];

		hasher->rows[kept] = row;
		hasher->hashes[kept] = hasher->hashes[i];
		kept += !nulls[row];
	}
	return kept;
}

int
hwc_row_hash(HwcRowHasher *hasher, const HwcBatch *batch, const HwcRowNumber **rows,
			 const uint32 **hashes)
{
	int n = batch->nrows;

	hwc_scratch_reset(&hasher->scratch);
	for (int k = 0; k < hasher->nkeys; k++)
	{
		KeyColumn *key = &hasher->keys[k];
		const uint64 *codes = codes_of(key, batch->columns[key->position], n, &hasher->scratch);

		if (hasher->is_narrow)
			hwc_hash_narrow(codes, n, hasher->seed, hasher->hashes);
		else
			hwc_hash_column(codes, n, hasher->seed, k == 0, hasher->hashes);
	}

	*rows = hwc_all_rows;
	*hashes = hasher->hashes;
	for (int k = 0; hasher->drops_null_keys && k < hasher->nkeys; k++)
	{
		const bool *nulls = batch->columns[hasher->keys[k].position].nulls;

		if (nulls == NULL)
			continue;
		n = drop_nulls(hasher, nulls, *rows, n);
		*rows = hasher->rows;
	}
	return n;
}
