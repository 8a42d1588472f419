/*
 * match.h
 *	  Finds the conditions of a finished plan's filter that a B-tree could search for.
 */
#ifndef HWC_OPS_INDEX_SCAN_MATCH_H
#define HWC_OPS_INDEX_SCAN_MATCH_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"

typedef struct HwcIndexMatch
{
	Oid index;
	int nfixed;		  /* leading columns that have an equality */
	List *keys;		  /* on the index's columns */
	List *conditions; /* the same on the table's */
	List *rest;		  /* of the filter */
} HwcIndexMatch;

/* The valid B-trees that have all rows of a table, which the planner has locked with them. */
extern List *hwc_whole_btrees(Oid table);

/* Matches up to so many of the index's columns, as far as they narrow a search. */
extern HwcIndexMatch hwc_match_index(Relation index, int ncolumns, List *filter);

/* The column of the index, from 1, that a key tests; or 0 if it is a row comparison. */
extern AttrNumber hwc_key_column(const Expr *key);

/* Does the key leave that column one value, or a list of them? */
extern bool hwc_key_is_equality(Relation index, const Expr *key);

#endif
