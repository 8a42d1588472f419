/*
 * columns.h
 *	  Follows a column of a finished plan down to its table, and adds or removes columns on the way.
 *
 * Columns are resnos.  All nodes are core's, and are changed in place.
 */
#ifndef HWC_OPS_LIMIT_COLUMNS_H
#define HWC_OPS_LIMIT_COLUMNS_H

#include "nodes/plannodes.h"

/* Where a column comes from, in some or all rows */
typedef struct HwcColumnOrigin
{
	Scan *scan;
	Var *column;
} HwcColumnOrigin;

/* HwcColumnOrigins, several if an Append is on the way.  NIL unless they cover all its rows. */
extern List *hwc_origins_of(Plan *plan, int column);

/*
 * Makes the plan return what "make" gives for each scan among this column's origins, from the same
 * row.  Returns the new column, which is the last.
 */
extern int hwc_add_column_beside(Plan *plan, int column, Expr *(*make)(const Scan *scan));

/* Can the plan do without this column in its result? */
extern bool hwc_can_drop_column(Plan *plan, int column);

/* Removes such columns from its result, and from the nodes below as far as those can do without. */
extern void hwc_drop_columns(Plan *plan, const Bitmapset *dropped);

/* The number that one of the other columns has afterwards. */
extern int hwc_column_after(const Bitmapset *dropped, int column);

#endif
