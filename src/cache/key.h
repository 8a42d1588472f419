/*
 * key.h
 *	  What tells one cached column from all others, and which tables can have any.
 */
#ifndef HWC_CACHE_KEY_H
#define HWC_CACHE_KEY_H

#include "utils/relcache.h"

/* Keys are equal if their bytes are. */
typedef struct HwcCacheKey
{
	uint32 size;
	Oid database;
	Oid table;
	Oid tablespace;
	Oid file;

	/*
	 * The column.  After a rollback its number can return with another definition, and no page
	 * changes.  All zeros in the key under which the table's proofs are kept.
	 */
	int32 attribute;
	Oid type;
	int32 typmod;
	Oid collation;
	uint32 missing_size;

	/* The value that rows have which are older than the column, and then any expression on it */
	char definition[FLEXIBLE_ARRAY_MEMBER];
} HwcCacheKey;

/* Why this transaction cannot use the cache for a table, or NULL. */
extern const char *hwc_cache_refusal(Relation table);

/* In the current memory context.  The attribute may be 0, and the expression NULL. */
extern HwcCacheKey *hwc_cache_key(Relation table, AttrNumber attribute, const char *expression);

static inline bool
hwc_cache_keys_equal(const HwcCacheKey *a, const HwcCacheKey *b)
{
	return a->size == b->size && memcmp(a, b, a->size) == 0;
}

static inline bool
hwc_cache_key_has_expression(const HwcCacheKey *key)
{
	return key->size > offsetof(HwcCacheKey, definition) + key->missing_size;
}

/*
 * Does a key of this database name a table's present file, and a column as it is now defined?  This
 * needs no lock on the table.
 */
extern bool hwc_cache_key_is_current(const HwcCacheKey *key);

#endif
