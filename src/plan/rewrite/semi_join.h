/*
 * semi_join.h
 *	  Turns joins that only decide which of a table's rows appear into EXISTS conditions.
 */
#ifndef HWC_PLAN_REWRITE_SEMI_JOIN_H
#define HWC_PLAN_REWRITE_SEMI_JOIN_H

#include "nodes/parsenodes.h"

/*
 * For a query whose target list reads only this entry of its range table.  If it returns true, the
 * query gives each of that table's rows once, where it gave it once or more.  If not, it is as it
 * was.
 */
extern bool hwc_make_semi_joins(Query *query, int table);

#endif
