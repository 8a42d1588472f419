/*
 * bound.c
 *	  Core passes a bound down only to its own nodes, so hwc's evaluate it again.
 */
#include "postgres.h"

#include "common/int.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "expr/interpreted.h"
#include "ops/sort/bound.h"
#include "store/sort/sorter.h"

List *
hwc_bound_of(const Limit *limit)
{
	if (limit == NULL)
		return NIL;
	if (limit->limitOffset == NULL)
		return list_make1(limit->limitCount);
	return list_make2(limit->limitCount, limit->limitOffset);
}

bool
hwc_bound_is_repeatable(List *bound)
{
	return !contain_mutable_functions((Node *) bound) && !contain_subplans((Node *) bound);
}

static bool
find_parameters(Node *node, Bitmapset **found)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param) && ((Param *) node)->paramkind != PARAM_EXTERN)
		*found = bms_add_member(*found, ((Param *) node)->paramid);
	return expression_tree_walker(node, find_parameters, found);
}

Bitmapset *
hwc_bound_parameters(List *bound)
{
	Bitmapset *found = NULL;

	find_parameters((Node *) bound, &found);
	return found;
}

List *
hwc_bound_init(List *bound, PlanState *parent)
{
	List *states = NIL;
	ListCell *cell;

	foreach(cell, bound)
		states = lappend(states, hwc_init_interpreted(lfirst(cell), parent));
	return states;
}

/* The Limit has already rejected negative values. */
int64
hwc_bound_evaluate(List *states, PlanState *parent)
{
	ExprContext *context = parent->ps_ExprContext;
	int64 bound = 0;
	ListCell *cell;

	foreach(cell, states)
	{
		bool isnull;
		int64 rows = DatumGetInt64(ExecEvalExprSwitchContext(lfirst(cell), context, &isnull));

		ResetExprContext(context);
		if (isnull ? foreach_current_index(cell) == 0
				   : rows < 0 || pg_add_s64_overflow(bound, rows, &bound))
			return HWC_SORT_UNBOUNDED;
	}
	return states != NIL ? bound : HWC_SORT_UNBOUNDED;
}

HwcBatch *
hwc_read_within_bound(HwcInput *input, int64 *remaining, bool eager)
{
	HwcBatch *batch;

	if (*remaining < 0)
		return hwc_input_next(input, eager);
	if (*remaining == 0)
		return NULL;
	input->lazy_rows = (int) Min(*remaining, input->lazy_rows);
	if ((batch = hwc_input_next(input, false)) != NULL)
		*remaining -= Min(batch->nrows, *remaining);
	return batch;
}
