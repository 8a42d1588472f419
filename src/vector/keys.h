/*
 * keys.h
 *	  Equality keys: of joins, groups and IN lists.
 *
 * Each value is reduced to a 64-bit code, and equal values have equal codes.
 * Integers, floats, short strings and short numerics have "exact" codes, which
 * no other value shares.  The rest get a hash, and need their values compared.
 */
#ifndef HWC_VECTOR_KEYS_H
#define HWC_VECTOR_KEYS_H

#include "fmgr.h"

#include "kernel/bytes.h"
#include "types/type.h"
#include "vector/batch.h"
#include "vector/entry_memo.h"

/* One side of an equality operator. */
typedef struct HwcKey
{
	HwcKind kind; /* see hwc_equality_kind() */
	int16 length; /* of this side's type */
	Oid collation;
	uint64 seed; /* of its hash values */
	FmgrInfo hash;
	FmgrInfo equal;
	MemoryContext call_context; /* for HWC_KIND_OPAQUE; reset after each call */
} HwcKey;

/* A secret that all processes of a server share, so that nobody can choose keys that collide. */
extern uint64 hwc_hash_seed(void);

/* For an operator that may not be hashable.  Only an integer or a float key then has codes. */
extern void hwc_key_init_unhashed(HwcKey *key, Oid equal_operator, Oid collation, Oid type);
extern void hwc_key_init(HwcKey *key, Oid equal_operator, Oid collation, Oid type, bool right_side);

/*
 * The codes of a column, which may be the column's own values.  NULLs get 0.
 * Sets *exact to false if any code is not exact.
 */
extern const uint64 *hwc_key_codes(HwcKey *key, const HwcColumn *column, int n, bool *exact,
								   HwcScratch *scratch);

/* The same for strings that hwc_entry_memo_suits().  Each entry's code is worked out once. */
extern const uint64 *hwc_key_codes_by_entry(HwcKey *key, HwcEntryMemo *memo,
											const HwcColumn *column, int n, bool *exact,
											HwcScratch *scratch);

/* Would hashing any of these values have to expand it first? */
extern bool hwc_key_is_toasted(const HwcKey *key, const HwcColumn *column, int n);

extern bool hwc_key_equal_slowly(HwcKey *key, Datum left, Datum right);

/* Compares two values that are not NULL.  "key" is the left side's. */
HWC_INLINE bool
hwc_key_equal(HwcKey *key, Datum left, Datum right)
{
	const char *a = DatumGetPointer(left);
	const char *b = DatumGetPointer(right);

	/* Their hashes were equal, so most values are identical, header and all. */
	if ((hwc_kind_is_string(key->kind) || key->kind == HWC_KIND_NUMERIC) &&
		likely(hwc_is_short(a) && *a == *b && hwc_bytes_equal(a, b, VARSIZE_1B(a))))
		return true;
	return hwc_key_equal_slowly(key, left, right);
}

/* The keys of one side of a join. */
typedef struct HwcJoinKeys
{
	int nkeys;
	HwcKey *keys;
	int *columns;		 /* where in a batch each is */
	bool bijective;		 /* one integer of at most 32 bits on both sides: the hash is the key */
	HwcEntryMemo *memos; /* of each key's codes; needed for columns that are not flat */
} HwcJoinKeys;

/* A copy that hashes alike on every server. */
extern HwcJoinKeys hwc_join_keys_unseeded(const HwcJoinKeys *keys);

/* A key is flat, or else hwc_entry_memo_suits() it. */
extern void hwc_join_keys_hash(const HwcJoinKeys *keys, const HwcColumn *columns, int n,
							   uint32 *hashes, HwcScratch *scratch);

#endif
