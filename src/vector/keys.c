/*
 * keys.c
 *	  Codes and comparisons for equality keys.
 *
 * Toasted values are expanded one at a time and freed at once, so a batch of
 * large keys takes no more memory than one of them.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/xlog.h"
#include "catalog/pg_control.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/uuid.h"

#include "kernel/arith.h"
#include "kernel/hash.h"
#include "types/decimal.h"
#include "vector/keys.h"

/* Makes a code of a hash.  Its top byte, which no exact string or numeric has, marks it as such. */
#define INEXACT(hash) ((hash) >> 8 | UINT64CONST(0xFF) << 56)
#define IS_INEXACT(code) ((code) >> 63)

#define EIGHT_SPACES UINT64CONST(0x2020202020202020)

/*
 * The seed comes from a nonce that initdb draws and that no role can read.  Core needs the nonce to
 * stay secret, and it does: a seed that leaked would tell only 64 of its 256 bits.
 */
uint64
hwc_hash_seed(void)
{
	return hash_bytes_extended((const unsigned char *) GetMockAuthenticationNonce(),
							   MOCK_AUTH_NONCE_LEN, 0);
}

void
hwc_key_init_unhashed(HwcKey *key, Oid equal_operator, Oid collation, Oid type)
{
	Oid function = get_opcode(equal_operator);

	*key = (HwcKey){.kind = hwc_equality_kind(function, collation),
					.length = get_typlen(type),
					.collation = collation,
					.seed = hwc_hash_seed()};
	if (key->kind != HWC_KIND_OPAQUE)
		return;
	fmgr_info(function, &key->equal);
	key->call_context =
		AllocSetContextCreate(CurrentMemoryContext, "hwc key", ALLOCSET_START_SMALL_SIZES);
}

void
hwc_key_init(HwcKey *key, Oid equal_operator, Oid collation, Oid type, bool right_side)
{
	Oid left_hash;
	Oid right_hash;

	hwc_key_init_unhashed(key, equal_operator, collation, type);
	if (key->kind != HWC_KIND_OPAQUE)
		return;
	if (!get_op_hash_functions(equal_operator, &left_hash, &right_hash))
		elog(ERROR, "could not find hash function for hash operator %u", equal_operator);
	fmgr_info(right_side ? right_hash : left_hash, &key->hash);
}

static inline double
float_value(Datum value, int length)
{
	return length == sizeof(float4) ? DatumGetFloat4(value) : DatumGetFloat8(value);
}

HWC_INLINE Size
string_size(Datum string, bool padded)
{
	const char *data = VARDATA_ANY(DatumGetPointer(string));
	Size size = VARSIZE_ANY_EXHDR(DatumGetPointer(string));

	while (padded && size >= sizeof(uint64) &&
		   HWC_LOAD_AS(uint64, data + size - sizeof(uint64)) == EIGHT_SPACES)
		size -= sizeof(uint64);
	while (padded && size > 0 && data[size - 1] == ' ')
		size--;
	return size;
}

/* Equal numerics share their sign, weight and digits, whatever their scales.  Three digits fit a
 * code. */
static uint64
numeric_code(Datum value, uint64 seed)
{
	HwcNumericParts parts = hwc_numeric_parts(value);
	Size size = parts.ndigits * sizeof(int16);
	uint64 digits = 0;

	if (parts.special)
		return (uint64) parts.special << 57;
	if (parts.ndigits > 3)
		return INEXACT(hwc_hash_mix(hwc_hash_bytes_seeded(parts.digits, size, seed),
									parts.weight * 2 + parts.negative));

	for (int d = 0; d < parts.ndigits; d++)
		digits = digits << 14 | HWC_LOAD_AS(uint16, parts.digits + d * sizeof(int16));
	if (parts.weight != (int8) parts.weight)
		return INEXACT(hwc_hash_mix(digits ^ seed, parts.weight * 2 + parts.negative));
	return digits | (uint64) (uint8) parts.weight << 48 | (uint64) parts.negative << 56;
}

HWC_INLINE uint64
varlena_code(Datum value, HwcKind kind, uint64 seed)
{
	const char *data = VARDATA_ANY(DatumGetPointer(value));
	Size size;

	if (kind == HWC_KIND_NUMERIC)
		return numeric_code(value, seed);
	size = string_size(value, kind == HWC_KIND_PADDED);
	return size < 8 ? hwc_pack_bytes(data, size) | (uint64) size << 56
					: INEXACT(hwc_hash_bytes_seeded(data, size, seed));
}

static pg_noinline uint64
long_varlena_code(Datum value, HwcKind kind, uint64 seed)
{
	struct varlena *plain = PG_DETOAST_DATUM_PACKED(value);
	uint64 code = varlena_code(PointerGetDatum(plain), kind, seed);

	if (PointerGetDatum(plain) != value)
		pfree(plain);
	CHECK_FOR_INTERRUPTS();
	return code;
}

/* Returns whether all codes are exact. */
HWC_INLINE bool
varlena_codes(HwcColumn column, int n, HwcKind kind, uint64 seed, uint64 *codes)
{
	uint64 all = 0;

	for (int i = 0; i < n; i++)
	{
		Datum value = column.values[i];
		uint64 code;

		if (unlikely(hwc_is_null(&column, i)))
			code = 0;
		else if (likely(hwc_is_short(DatumGetPointer(value))))
			code = varlena_code(value, kind, seed);
		else
			code = long_varlena_code(value, kind, seed);
		all |= codes[i] = code;
	}
	return !IS_INEXACT(all);
}

static uint64
fixed_code(HwcKey *key, Datum value)
{
	MemoryContext caller;
	uint32 hash;

	if (key->kind == HWC_KIND_SIGNED)
		return value;
	if (key->kind == HWC_KIND_FLOAT)
		return hwc_float_order(float_value(value, key->length));
	if (key->kind == HWC_KIND_UUID)
		return hwc_hash_bytes_seeded(DatumGetPointer(value), UUID_LEN, key->seed);

	CHECK_FOR_INTERRUPTS();
	caller = MemoryContextSwitchTo(key->call_context);
	hash = DatumGetUInt32(FunctionCall1Coll(&key->hash, key->collation, value));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(key->call_context);
	return hash;
}

const uint64 *
hwc_key_codes(HwcKey *key, const HwcColumn *column, int n, bool *exact, HwcScratch *scratch)
{
	uint64 *codes;

	if (key->kind == HWC_KIND_SIGNED && column->nulls == NULL)
		return (const uint64 *) column->values;

	codes = hwc_scratch_array(scratch, uint64, n);
	if (key->kind == HWC_KIND_BYTES)
		*exact &= varlena_codes(*column, n, HWC_KIND_BYTES, key->seed, codes);
	else if (key->kind == HWC_KIND_PADDED)
		*exact &= varlena_codes(*column, n, HWC_KIND_PADDED, key->seed, codes);
	else if (key->kind == HWC_KIND_NUMERIC)
		*exact &= varlena_codes(*column, n, HWC_KIND_NUMERIC, key->seed, codes);
	else
	{
		for (int i = 0; i < n; i++)
			codes[i] = hwc_is_null(column, i) ? 0 : fixed_code(key, column->values[i]);
		*exact &= hwc_kind_is_by_value(key->kind);
	}
	return codes;
}

bool
hwc_key_is_toasted(const HwcKey *key, const HwcColumn *column, int n)
{
	bool toasted = false;

	for (int i = 0; key->length == -1 && i < n; i++)
		toasted |= !hwc_is_null(column, i) && hwc_is_toasted(column->values[i]);
	return toasted;
}

static bool
numerics_equal(Datum left, Datum right)
{
	HwcNumericParts a = hwc_numeric_parts(left);
	HwcNumericParts b = hwc_numeric_parts(right);

	return a.special == b.special && a.negative == b.negative && a.weight == b.weight &&
		   a.ndigits == b.ndigits && hwc_bytes_equal(a.digits, b.digits, a.ndigits * sizeof(int16));
}

/* Expands the values only if neither their stored forms nor their lengths decide. */
static pg_noinline bool
toasted_equal(HwcKey *key, Datum left, Datum right)
{
	struct varlena *a = (struct varlena *) DatumGetPointer(left);
	struct varlena *b = (struct varlena *) DatumGetPointer(right);
	bool equal;

	if (VARSIZE_ANY(a) == VARSIZE_ANY(b) && memcmp(a, b, VARSIZE_ANY(a)) == 0)
		return true;
	if (key->kind == HWC_KIND_BYTES && toast_raw_datum_size(left) != toast_raw_datum_size(right))
		return false;

	a = PG_DETOAST_DATUM_PACKED(left);
	b = PG_DETOAST_DATUM_PACKED(right);
	equal = hwc_key_equal_slowly(key, PointerGetDatum(a), PointerGetDatum(b));
	if (PointerGetDatum(a) != left)
		pfree(a);
	if (PointerGetDatum(b) != right)
		pfree(b);
	CHECK_FOR_INTERRUPTS();
	return equal;
}

static pg_noinline bool
operator_equal(HwcKey *key, Datum left, Datum right)
{
	MemoryContext caller = MemoryContextSwitchTo(key->call_context);
	LOCAL_FCINFO(call, 2);
	bool equal;

	InitFunctionCallInfoData(*call, &key->equal, 2, key->collation, NULL, NULL);
	call->args[0] = (NullableDatum){left, false};
	call->args[1] = (NullableDatum){right, false};
	equal = DatumGetBool(FunctionCallInvoke(call)) && !call->isnull;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(key->call_context);
	CHECK_FOR_INTERRUPTS();
	return equal;
}

bool
hwc_key_equal_slowly(HwcKey *key, Datum left, Datum right)
{
	Size size;

	/* Integers and floats are compared by their codes. */
	Assert(!hwc_kind_is_by_value(key->kind));
	if (key->kind == HWC_KIND_UUID)
		return memcmp(DatumGetPointer(left), DatumGetPointer(right), UUID_LEN) == 0;
	if (key->kind == HWC_KIND_OPAQUE)
		return operator_equal(key, left, right);
	if (unlikely(hwc_is_toasted(left) || hwc_is_toasted(right)))
		return toasted_equal(key, left, right);
	if (key->kind == HWC_KIND_NUMERIC)
		return numerics_equal(left, right);

	size = string_size(left, key->kind == HWC_KIND_PADDED);
	return size == string_size(right, key->kind == HWC_KIND_PADDED) &&
		   hwc_bytes_equal(VARDATA_ANY(DatumGetPointer(left)), VARDATA_ANY(DatumGetPointer(right)),
						   size);
}

HwcJoinKeys
hwc_join_keys_unseeded(const HwcJoinKeys *keys)
{
	HwcJoinKeys copy = *keys;

	copy.memos = NULL;
	copy.keys = palloc(sizeof(HwcKey) * keys->nkeys);
	for (int k = 0; k < keys->nkeys; k++)
	{
		copy.keys[k] = keys->keys[k];
		copy.keys[k].seed = 0;
	}
	return copy;
}

/*
 * Gives the memo the code of each entry that the rows have, or if "hashed" the hash of that alone.
 */
static const uint64 *
memorize_entries(HwcKey *key, HwcEntryMemo *memo, const HwcColumn *column, int n, bool hashed,
				 HwcScratch *scratch)
{
	uint32 hashes[HWC_BATCH_ROWS];
	HwcNewEntries entries;
	const uint64 *codes;
	bool exact = true;

	hwc_entry_memo_visit(memo, column, hwc_all_rows, n, &entries);
	codes =
		hwc_key_codes(key, &(HwcColumn){.values = entries.values}, entries.count, &exact, scratch);
	if (hashed)
		hwc_hash_column(codes, entries.count, key->seed, true, hashes);
	for (int i = 0; i < entries.count; i++)
		((uint64 *) memo->results)[entries.codes[i]] = hashed ? hashes[i] : codes[i];
	return memo->results;
}

const uint64 *
hwc_key_codes_by_entry(HwcKey *key, HwcEntryMemo *memo, const HwcColumn *column, int n, bool *exact,
					   HwcScratch *scratch)
{
	const uint64 *known = memorize_entries(key, memo, column, n, false, scratch);
	uint64 *codes = hwc_scratch_array(scratch, uint64, n);
	uint64 all = 0;

	for (int i = 0; i < n; i++)
		all |= codes[i] = hwc_is_null(column, i) ? 0 : known[column->codes[i]];
	*exact &= !IS_INEXACT(all);
	return codes;
}

/* Adds key k to the hashes.  A NULL row gets that of some entry, since it can match nothing. */
static void
hash_by_entry(const HwcJoinKeys *keys, int k, const HwcColumn *column, int n,
			  uint32 *restrict hashes, HwcScratch *scratch)
{
	const uint64 *known =
		memorize_entries(&keys->keys[k], &keys->memos[k], column, n, k == 0, scratch);
	const HwcCode *codes = column->codes;
	uint64 key_codes[HWC_BATCH_ROWS];

	if (k == 0)
	{
		for (int i = 0; i < n; i++)
			hashes[i] = (uint32) known[codes[i]];
		return;
	}
	for (int i = 0; i < n; i++)
		key_codes[i] = known[codes[i]];
	hwc_hash_column(key_codes, n, keys->keys[0].seed, false, hashes);
}

void
hwc_join_keys_hash(const HwcJoinKeys *keys, const HwcColumn *columns, int n, uint32 *hashes,
				   HwcScratch *scratch)
{
	uint64 seed = keys->keys[0].seed;
	bool exact = true;

	if (keys->bijective)
	{
		hwc_hash_narrow((const uint64 *) columns[keys->columns[0]].values, n, seed, hashes);
		return;
	}
	for (int k = 0; k < keys->nkeys; k++)
	{
		const HwcColumn *column = &columns[keys->columns[k]];

		if (column->values)
			hwc_hash_column(hwc_key_codes(&keys->keys[k], column, n, &exact, scratch), n, seed,
							k == 0, hashes);
		else
			hash_by_entry(keys, k, column, n, hashes, scratch);
	}
}
