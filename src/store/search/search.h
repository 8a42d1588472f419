/*
 * search.h
 *	  Finds the kept rows that may match a probe row: by equalities, ranges, and an OR of those.
 *
 * A search is an OR of "arms", an arm is an AND of "terms", and a term compares a column of the
 * kept rows with a column of the probe rows.  Each arm gets an index.  That hashes all of the arm's
 * equalities, sorts by the kept column of one inequality, and can also skip rows by one inequality
 * on another column, such as the other end of an interval.  Further terms are ignored.
 *
 * The search returns "candidates": every row that matches, once, and perhaps some that do not.  So
 * the owner still evaluates its conditions on the pairs.
 *
 *	  search = hwc_search_create(arms, order);
 *	  hwc_search_build(search, &kept);
 *	  for each batch of probe rows
 *		  hwc_search_probe(search, columns, n);
 *		  while ((npairs = hwc_search_next(search, capacity, probes, rows)) > 0)
 *			  gather "probes" from the batch, and hwc_kept_fetch() "rows"
 *
 * A search holds row numbers and no values.  It lives in the memory context that it was made in.
 */
#ifndef HWC_STORE_SEARCH_SEARCH_H
#define HWC_STORE_SEARCH_SEARCH_H

#include "nodes/pg_list.h"

#include "store/search/kept.h"

/*
 * As a probe column: the term passes all rows, and only names the column to sort by.  With
 * kept_null_passes, "<" puts NULLs first in ascending order, and ">" last.
 */
#define HWC_NO_PROBE_COLUMN (-1)

typedef struct HwcSearchTerm
{
	Oid opno;
	Oid collation;
	int kept_column;
	int probe_column;
	bool probe_is_left; /* of the operator */

	/* For an inequality in an OR with IS NULL, such as "hi IS NULL OR hi > x" */
	bool kept_null_passes;
	bool probe_null_passes;

	bool nulls_are_equal; /* for an equality that is hashed */
} HwcSearchTerm;

/* What an operator is good for as a term. */
typedef enum HwcTermUse
{
	HWC_TERM_UNUSABLE,
	HWC_TERM_HASHED,
	HWC_TERM_SORTED,		/* but rows are in order only by the start of a string or a numeric */
	HWC_TERM_SORTED_EXACTLY /* integers, floats, dates and times */
} HwcTermUse;

/* In which order one probe row's candidates come. */
typedef enum HwcSearchOrder
{
	HWC_SEARCH_ANY_ORDER,
	HWC_SEARCH_AS_KEPT,

	/*
	 * By the column of the first inequality of the only arm.  Ties come as they were kept, or when
	 * descending in reverse.  Where NULLs pass, they lie beyond the values that pass most easily:
	 * last in ascending order for "kept > probe", and first for "kept < probe".
	 */
	HWC_SEARCH_ASCENDING,
	HWC_SEARCH_DESCENDING
} HwcSearchOrder;

typedef struct HwcSearch HwcSearch;

/* "type" is the left operand's. */
extern HwcTermUse hwc_search_term_use(Oid opno, Oid collation, Oid type);

/* "arms" is a List of Lists of HwcSearchTerm pointers.  Each arm has a term, and all are usable. */
extern HwcSearch *hwc_search_create(List *arms, HwcSearchOrder order);

/* The most memory that the indexes of so many rows take, which is while they are built. */
extern Size hwc_search_memory(const HwcSearch *search, uint32 nrows);

/* Indexes all of the kept rows, in place of any earlier ones. */
extern void hwc_search_build(HwcSearch *search, const HwcKeptRows *kept);

/* The same in steps, for columns that are not kept.  Exactly "nrows" rows must be added. */
extern void hwc_search_begin_build(HwcSearch *search, uint32 nrows);
extern void hwc_search_add(HwcSearch *search, const HwcColumn *columns, int n);
extern void hwc_search_end_build(HwcSearch *search);

/* Frees the indexes. */
extern void hwc_search_clear(HwcSearch *search);

/* Looks up n probe rows.  Their columns may have any form, and are not needed afterwards. */
extern void hwc_search_probe(HwcSearch *search, const HwcColumn *columns, int n);

/* In place of that: makes rows 0 to nrows - 1 the candidates of each.  This needs no index. */
extern void hwc_search_probe_all(HwcSearch *search, int n, uint32 nrows);

/*
 * Starts over with only these probe rows, whose list must stay as it is.  Each gets at most "most"
 * candidates, and one that gets fewer has no others.  In an order, they are its first.  That serves
 * an owner that wants a match or two for each row: it asks again, for more, where it found too few.
 */
extern void hwc_search_restart(HwcSearch *search, const HwcRowNumber *probes, int n, uint32 most);

/* The next pairs of a probe row and a candidate, in the probe rows' order.  0 at the end. */
extern int hwc_search_next(HwcSearch *search, int capacity, HwcRowNumber *probes, uint32 *rows);

/* The first probe row that may get further candidates, or HWC_BATCH_ROWS if there is none. */
extern int hwc_search_pending_probe(const HwcSearch *search);

/* Gives that row no further candidates. */
extern void hwc_search_skip_probe(HwcSearch *search);

#endif
