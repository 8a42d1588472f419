/*
 * row_hash.c
 *	  Hashes the keys of a shuffle.
 *
 * Only types with a native encoding qualify.  Their codes (see vector/keys.h) are worked out by
 * hwc alone, from the value and the seed, and so depend on neither the server's version nor its
 * locale.  That makes those codes a part of the wire format.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "kernel/hash.h"
#include "remote/exchange/row_hash.h"
#include "types/decimal.h"

/* A Mersenne prime, and the number that gives 1 modulo it when multiplied by ten */
#define MODULUS ((UINT64CONST(1) << 61) - 1)
#define ONE_TENTH UINT64CONST(2075258708292324556)

typedef struct KeyColumn
{
	int position;
	HwcKey key;
	HwcEntryMemo memo;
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

		hasher->keys[k] = (KeyColumn){.position = position,
									  .key = {.kind = hwc_row_hash_kind(type),
											  .length = get_typlen(type),
											  .seed = setup->seed},
									  .memo = hwc_entry_memo(sizeof(uint64))};
	}
	return hasher;
}

static inline uint64
multiply_modulo(uint64 a, uint64 b)
{
	uint128 product = (uint128) a * b;
	uint64 sum = ((uint64) product & MODULUS) + (uint64) (product >> 61);

	sum = (sum & MODULUS) + (sum >> 61);
	return sum >= MODULUS ? sum - MODULUS : sum;
}

static uint64
power_of_ten(int exponent)
{
	uint64 base = exponent < 0 ? ONE_TENTH : 10;
	uint64 power = 1;

	for (int rest = abs(exponent); rest > 0; rest >>= 1, base = multiply_modulo(base, base))
		if (rest & 1)
			power = multiply_modulo(power, base);
	return power;
}

static inline uint64
with_sign(uint64 residue, bool negative)
{
	return residue ^ (uint64) negative << 63;
}

static uint64
code_of_numeric(Datum value)
{
	struct varlena *plain = PG_DETOAST_DATUM_PACKED(value);
	HwcNumericParts parts = hwc_numeric_parts(PointerGetDatum(plain));
	uint64 residue = 0;

	for (int d = 0; d < parts.ndigits; d++)
		residue = multiply_modulo(residue, 10000) +
				  HWC_LOAD_AS(uint16, parts.digits + d * sizeof(uint16));
	if (PointerGetDatum(plain) != value)
		pfree(plain);
	if (parts.special)
		return MODULUS + parts.special;
	return with_sign(multiply_modulo(residue, power_of_ten(4 * (parts.weight - parts.ndigits + 1))),
					 parts.negative);
}

/*
 * A numeric's code is its value modulo a prime, where dividing by ten is exact.  So it is the same
 * at every scale, and a scaled column need not be converted.
 */
static const uint64 *
codes_of_numerics(HwcColumn column, int n, HwcScratch *scratch)
{
	uint64 *codes = hwc_scratch_array(scratch, uint64, n);
	const HwcDecimals *decimals = column.decimals;

	if (decimals && decimals->narrow)
	{
		uint64 unit = power_of_ten(-decimals->scale);

		for (int i = 0; i < n; i++)
		{
			int64 value = hwc_is_null(&column, i) ? 0 : decimals->narrow[i];

			codes[i] = with_sign(
				multiply_modulo(value < 0 ? -(uint64) value : (uint64) value, unit), value < 0);
		}
		return codes;
	}
	hwc_column_flatten(&column, n, scratch);
	for (int i = 0; i < n; i++)
	{
		CHECK_FOR_INTERRUPTS();
		codes[i] = hwc_is_null(&column, i) ? 0 : code_of_numeric(column.values[i]);
	}
	return codes;
}

static const uint64 *
codes_of(KeyColumn *key, HwcColumn column, int n, HwcScratch *scratch)
{
	bool exact = true;

	if (key->key.kind == HWC_KIND_NUMERIC)
		return codes_of_numerics(column, n, scratch);
	if (hwc_kind_is_string(key->key.kind) && hwc_entry_memo_suits(&column))
		return hwc_key_codes_by_entry(&key->key, &key->memo, &column, n, &exact, scratch);
	hwc_column_flatten(&column, n, scratch);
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
