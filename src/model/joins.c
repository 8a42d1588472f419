/*
 * joins.c
 *	  What the predictions of all joins share.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "cost/joins.h"
#include "inspect/inspect.h"
#include "model/walk.h"

/* Extracting so many columns of an outer row takes the time that HwcRadixJoin saves on it. */
#define WIDE_COLUMNS 64

bool
hwc_join_returns_wide_rows(const Plan *join)
{
	Bitmapset *used;

	if (list_length(outerPlan(join)->targetlist) <= WIDE_COLUMNS)
		return false;

	/* Stepping over a column is about half the work of extracting it. */
	used = hwc_attributes_of((Node *) join->targetlist, OUTER_VAR);
	return (bms_num_members(used) + bms_prev_member(used, -1)) / 2 > WIDE_COLUMNS;
}

double
hwc_join_candidates(const HwcWork *work, JoinType type, List *conditions, double outer_rows)
{
	if (work->actual)
		return work->actual->examined;
	if (conditions == NIL)
		return hwc_predict_examined(work);
	return type == JOIN_SEMI || type == JOIN_ANTI ? outer_rows : 2 * hwc_predict_examined(work);
}

void
hwc_predict_pairs(HwcWork *work, List *conditions, double pairs)
{
	HwcPairFigures result = {.batched = work->batched,
							 .pairs = pairs,
							 .returned = work->rows,
							 .columns = list_length(hwc_work_outputs(work))};
	double rejected = work->actual ? work->actual->rejected_pairs : 0;

	/* Of a pair that is rejected, hwc's joins fetch only the columns that the conditions read. */
	if (rejected > 0)
		hwc_cost_rejected_pairs(
			work->formula, rejected,
			bms_num_members(hwc_attributes_of((Node *) conditions, OUTER_VAR)) +
				bms_num_members(hwc_attributes_of((Node *) conditions, INNER_VAR)));
	hwc_predict_conditions(work, conditions, pairs + rejected, work->rows);
	hwc_cost_pairs(work->formula, &result);
	hwc_predict_output(work, Min(pairs, hwc_predict_examined(work)));
}

static void
evaluate_key(HwcWork *work, Node *key, double rows)
{
	hwc_predict_expression(work, key, rows);
	hwc_predict_detoasting(work, list_make1(key), rows);
	hwc_cost_operations(work->formula, hwc_operation_on_key(work, key), rows, work->batched);
}

void
hwc_predict_join_keys(HwcWork *work, List *clauses, double outer_rows, double inner_rows)
{
	ListCell *cell;

	foreach(cell, clauses)
	{
		evaluate_key(work, linitial(lfirst_node(OpExpr, cell)->args), outer_rows);
		evaluate_key(work, lsecond(lfirst_node(OpExpr, cell)->args), inner_rows);
	}
}
