/*
 * outer_values.h
 *	  Values in a remote query that are worked out here, from parameters or the rows of a join.
 */
#ifndef HWC_REMOTE_FDW_OUTER_VALUES_H
#define HWC_REMOTE_FDW_OUTER_VALUES_H

#include "nodes/pathnodes.h"

/*
 * A condition of the table's scan as it is sent.  The columns of other tables become parameters,
 * which before create_plan() are mere stand-ins.  An expression such as "o.id + 1" that the server
 * is to look for in an index becomes a computed key.
 */
extern Expr *hwc_condition_to_send(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *condition);

/*
 * A computed key is evaluated before the query is sent, as a local index scan's would be.  It is
 * marked by a relabelling of a form that core never makes.
 */
static inline bool
hwc_is_computed_key(const Node *node)
{
	return IsA(node, RelabelType) &&
		   ((const RelabelType *) node)->relabelformat == COERCE_SQL_SYNTAX;
}

#endif
