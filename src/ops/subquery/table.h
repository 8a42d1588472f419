/*
 * table.h
 *	  A subquery's rows by key, as far as they fit in memory.
 *
 * A batch has the keys first, which are flat, and then the values, which are flat or scaled.  NULL
 * keys are equal to each other.  The table lives in the memory context that it was made in.
 */
#ifndef HWC_OPS_SUBQUERY_TABLE_H
#define HWC_OPS_SUBQUERY_TABLE_H

#include "store/hash/group_table.h"

/* What a key has.  A table without values never says HWC_SEVERAL_ROWS. */
typedef enum HwcMatch
{
	HWC_NO_ROW,
	HWC_ONE_ROW,
	HWC_SEVERAL_ROWS
} HwcMatch;

typedef struct HwcKeyTable
{
	const HwcRowLayout *values;
	double expected_rows;
	int64 rows_seen;
	bool is_full; /* no further key is added */

	/* For a lone integer key: a bit, or with values an entry, for each integer of a range */
	uint32 *window;
	int64 first_stretch;
	uint64 nstretches;
	bool window_may_grow;

	HwcGroupTable groups; /* the other keys */
	HwcBuffer *rows;	  /* the packed values */
	Size row_bytes;
	HwcScratch scratch;
} HwcKeyTable;

extern void hwc_key_table_init(HwcKeyTable *table, HwcKey *keys, int nkeys, const HwcStorage *types,
							   const HwcRowLayout *values, double expected_rows);
extern void hwc_key_table_clear(HwcKeyTable *table);
extern Size hwc_key_table_memory(const HwcKeyTable *table);

/* Lists the rows whose keys it lacks and has no room for, and returns how many. */
extern int hwc_key_table_add(HwcKeyTable *table, const HwcColumn *columns, int n, Size limit,
							 HwcRowNumber *rejected);

/* Sets an HwcMatch for each key.  If there are values, rows[i] is set where that is HWC_ONE_ROW. */
extern void hwc_key_table_find(HwcKeyTable *table, const HwcColumn *keys, int n, uint8 *matches,
							   char **rows);

/* The hashes of some rows' keys, which last until the next call on the table. */
extern const uint32 *hwc_key_table_hash(HwcKeyTable *table, const HwcColumn *keys,
										const HwcRowNumber *rows, int n);

#endif
