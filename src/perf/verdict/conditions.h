/*
 * conditions.h
 *	  A scan's conditions, and the index that would serve them.
 */
#ifndef HWC_PERF_VERDICT_CONDITIONS_H
#define HWC_PERF_VERDICT_CONDITIONS_H

#include "perf/verdict/facts.h"

/* In the order of their keys in a B-tree, which serves only the first two. */
typedef enum HwcSearch
{
	HWC_SEARCH_EQUAL,
	HWC_SEARCH_RANGE,
	HWC_SEARCH_CONTAINS, /* GIN serves it */
	HWC_SEARCH_PATTERN	 /* GIN serves it with pg_trgm */
} HwcSearch;

/* A condition that compares something of the table's with a value from elsewhere. */
typedef struct HwcSearchKey
{
	HwcSearch search;
	AttrNumber column; /* the only one that the key reads, or 0 */
	bool is_column;	   /* is the key no more than that column? */
	bool is_immutable;
	bool is_filter;	  /* as opposed to a condition that an index serves already */
	const char *text; /* as CREATE INDEX and CREATE STATISTICS would take it */
} HwcSearchKey;

/* The HwcSearchKeys of a scan of a table.  Other conditions are left out. */
extern List *hwc_search_keys(const HwcNodeReport *scan);

/* The columns that the scan's conditions read. */
extern Bitmapset *hwc_tested_columns(const HwcNodeReport *scan);

/* Does a valid index on all of the table's rows start with this column? */
extern bool hwc_column_is_indexed(Relation table, AttrNumber column);

/* The SQL for an index that would spare the scan most of its rows, or NULL. */
extern char *hwc_propose_index(const HwcNodeReport *scan);

#endif
