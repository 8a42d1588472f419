/*
 * late.h
 *	  Leaves the wide columns of a page of results in their tables until the Limit has chosen it.
 */
#ifndef HWC_OPS_LIMIT_LATE_H
#define HWC_OPS_LIMIT_LATE_H

#include "ops/replace.h"

/* What decides whether some columns of a table are fetched last */
typedef struct HwcPageFigures
{
	int width;		/* of those columns together */
	double carried; /* the rows that its scan returns */
	double fetched; /* and that the Limit does */
	double table_pages;
} HwcPageFigures;

extern bool hwc_fetching_last_pays(HwcPageFigures page);

/* The bytes that a column of a table adds to a row that is carried along. */
extern int hwc_carried_width(Oid table, const Var *column);

/*
 * Returns packed HwcLateColumns, or NIL if none is worth it.  If there are any, the nodes below no
 * longer have those columns, and the Limit's target list names them as their tables': it must then
 * become an HwcLimit.
 */
extern List *hwc_defer_columns(Limit *limit, const HwcPlace *place);

#endif
