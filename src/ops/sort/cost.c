/*
 * cost.c
 *	  The figures of Sort, Incremental Sort and HwcSort.
 */
#include "postgres.h"

#include "compat.h"
#include "cost/sorts.h"
#include "model/walk.h"
#include "ops/sort/sort.h"

static const Expr *
child_column(const HwcWork *work, int resno)
{
	return list_nth_node(TargetEntry, outerPlan(work->plan)->targetlist, resno - 1)->expr;
}

/* Predicts the child.  The caller has counted the keys; "resno" and "collation" are the first's. */
static void
read_input(HwcWork *work, int resno, Oid collation, HwcSortFigures *sort)
{
	sort->passes = 1;
	sort->rows = sort->incremental ? hwc_predict_streaming_child(work)
								   : hwc_predict_whole_child(work, &sort->passes);
	sort->passes = Max(sort->passes, work->common.partitions);
	sort->returned = work->rows;
	sort->bounded = work->request.bounded;
	sort->in_order = sort->keys.all == 1 && hwc_column_order(work->predictor, outerPlan(work->plan),
															 child_column(work, resno)) == 1;
	sort->by_string = OidIsValid(collation);
	sort->collated = sort->by_string && !hwc_collation_is_c(collation);
	sort->width = work->plan->plan_width;
	sort->columns = list_length(work->plan->targetlist);
	sort->memory = HWC_WORK_MEM_BYTES;
}

void
hwc_predict_core_sort(HwcWork *work)
{
	const Sort *plan = (const Sort *) work->plan;
	HwcSortFigures sort = {.incremental = IsA(plan, IncrementalSort)};

	for (int k = 0; k < plan->numCols; k++)
		hwc_count_key(&sort.keys, (const Node *) child_column(work, plan->sortColIdx[k]));
	read_input(work, plan->sortColIdx[0], plan->collations[0], &sort);
	hwc_cost_sort(work->formula, &sort);
}

void
hwc_predict_sort(HwcWork *work)
{
	const HwcSortPlan *data = work->data;
	const Plan *child = outerPlan(work->plan);
	HwcSortFigures sort = {.incremental = data->presorted > 0};
	HwcSieveFigures sieve = {.expected = data->sieve.groups * data->sieve.rows,
							 .measured = work->actual != NULL,
							 .input_width = child->plan_width,
							 .memory = HWC_HASH_MEM_BYTES};
	ListCell *cell;

	foreach(cell, data->columns)
		hwc_count_key(&sort.keys, (const Node *) child_column(work, lfirst_int(cell)));
	read_input(work, linitial_int(data->columns), linitial_oid(data->collations), &sort);
	if (hwc_collects_core_rows(work, child))
		hwc_cost_sort_unpacking(work->formula, sort.rows * list_length(child->targetlist));
	work->rows = hwc_cost_batch_sort(work->formula, &sort, data->sieve.rows > 0 ? &sieve : NULL);
}
