/*
 * set_cache.h
 *	  Remembers the rows that a node's set-returning calls have given for each input.
 *
 * The rows of all sets lie end to end in columns, so a set is a range of positions, and a position
 * can serve as a dictionary's code.  Inputs count as equal only if their bytes are.  A full cache
 * is emptied, and pauses if it had few hits.
 */
#ifndef HWC_OPS_EXPAND_SET_CACHE_H
#define HWC_OPS_EXPAND_SET_CACHE_H

#include "nodes/pg_list.h"

#include "vector/column.h"

typedef struct HwcSetRange
{
	uint32 first;
	uint32 count;
} HwcSetRange;

/* The count of a set that has not been seen */
#define HWC_UNKNOWN_SET PG_UINT32_MAX

typedef struct HwcSetCache HwcSetCache;

/*
 * In the current memory context.  Both lists hold expressions, and a column that is not wanted is
 * NULL.  A cache that "replaces_memoize" has as much memory as that node, and never pauses.
 */
extern HwcSetCache *hwc_set_cache_create(List *inputs, List *columns, bool replaces_memoize);

/*
 * To be called before each batch of results, which ends the life of the last.  "may_empty" says
 * that no range is in use.
 */
extern void hwc_set_cache_tidy(HwcSetCache *cache, bool may_empty);

/* The set for a row of the inputs.  If it is unknown, the cache may start to record it. */
extern HwcSetRange hwc_set_cache_find(HwcSetCache *cache, const HwcColumn *inputs, int row);

/* The sets that have been found, by the code of a lone input with a dictionary; or NULL. */
extern const HwcSetRange *hwc_set_cache_by_code(HwcSetCache *cache, const HwcColumn *inputs);
extern void hwc_set_cache_count_hits(HwcSetCache *cache, int hits);

/* Gives the next rows of the set that was not found, from flat columns with NULL flags. */
extern void hwc_set_cache_record(HwcSetCache *cache, const HwcColumn *columns, int at, int n,
								 bool is_last);

/* Copies n rows, from position "first" on, into such columns. */
extern void hwc_set_cache_copy(const HwcSetCache *cache, uint32 first, HwcColumn *columns, int at,
							   int n);

/* One column of the rows at these positions, as a dictionary if it can be one. */
extern HwcColumn hwc_set_cache_gather(HwcSetCache *cache, int column, const uint32 *positions,
									  int n, HwcScratch *scratch);

extern Size hwc_set_cache_memory(const HwcSetCache *cache);

#endif
