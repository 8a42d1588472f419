/*
 * write_order.h
 *	  Whether the order in which a statement writes its rows could show in its result.
 */
#ifndef HWC_PLAN_WRITE_ORDER_H
#define HWC_PLAN_WRITE_ORDER_H

#include "nodes/parsenodes.h"

/* Does the query, or a WITH query of it, update, delete or merge? */
static inline bool
hwc_query_changes_rows(const Query *query)
{
	return (query->commandType != CMD_SELECT && query->commandType != CMD_INSERT) ||
		   query->hasModifyingCTE;
}

/* For a query that the planner has not seen yet. */
extern bool hwc_write_order_shows(Query *query);

#endif
