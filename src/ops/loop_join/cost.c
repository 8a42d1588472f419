/*
 * cost.c
 *	  The figures of Merge Join and HwcLoopJoin.
 */
#include "postgres.h"

#include "cost/joins.h"
#include "model/walk.h"
#include "ops/loop_join/loop_join.h"
#include "ops/loop_join/terms.h"

void
hwc_predict_merge_join(HwcWork *work)
{
	const MergeJoin *join = (const MergeJoin *) work->plan;
	double outer_rows = hwc_predict_streaming_child(work);
	double inner_rows = hwc_predict_child(
		work, innerPlan(join), hwc_request(work, work->request.loops, work->request.fraction));

	hwc_cost_merge_join(work->formula, outer_rows, inner_rows);
	hwc_predict_join_keys(work, join->mergeclauses, outer_rows, inner_rows);
	hwc_predict_pairs(
		work, join->join.joinqual,
		hwc_join_candidates(work, join->join.jointype, join->join.joinqual, outer_rows));
}

void
hwc_predict_loop_join(HwcWork *work)
{
	const HwcLoopJoinPlan *data = work->data;
	Plan *inner = innerPlan(work->plan);
	bool merges = data->merge.comparators != NIL;
	double reads = merges ? work->request.loops : hwc_predict_rebuilds(work, inner);
	HwcSearchFigures figures = {
		.outer_rows = hwc_predict_streaming_child(work),
		.inner_rows = hwc_predict_child(
			work, inner, hwc_request(work, reads, merges ? work->request.fraction : 1)),
		.reads = reads,
		.outer_width = outerPlan(work->plan)->plan_width,
		.inner_width = inner->plan_width,
		.inner_columns = list_length(inner->targetlist),
		.indexes = list_length(hwc_find_arms(data->conditions, data->takes_risk)),
		.merges = merges,
		.memory = HWC_HASH_MEM_BYTES};
	double pairs = figures.outer_rows * figures.inner_rows / Max(reads, 1);

	if (work->actual || figures.indexes > 0)
		pairs = hwc_join_candidates(work, data->type, data->conditions, figures.outer_rows);
	hwc_cost_search_join(work->formula, &figures);
	hwc_predict_pairs(work, data->conditions, pairs);
}
