/*
 * cost.c
 *	  The figures of Nested Loop and HwcIndexJoin.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "cost/joins.h"
#include "cost/ways.h"
#include "model/walk.h"
#include "ops/index_join/index_join.h"
#include "ops/index_scan/index_scan.h"

/* What the loop asks of its inner side.  "keys" are the outer columns that this depends on. */
static HwcRequest
request_inner(HwcWork *work, double outer_rows, JoinType type, bool inner_unique, List *keys)
{
	HwcRequest request = hwc_request(work, outer_rows, 1);
	ListCell *cell;

	if (type == JOIN_SEMI || type == JOIN_ANTI || inner_unique)
	{
		double returned = hwc_share(work->rows, outer_rows);

		request.fraction = hwc_share_until_match(type == JOIN_ANTI ? 1 - returned : returned,
												 innerPlan(work->plan)->plan_rows, keys != NIL);
	}

	request.looks_up = work->batched;
	request.keys_in_order = 0;
	foreach(cell, keys)
	{
		double order = hwc_column_order(work->predictor, work->plan, lfirst(cell));

		request.keys_in_order = Max(request.keys_in_order, order);
	}
	return request;
}

void
hwc_predict_nested_loop(HwcWork *work)
{
	const NestLoop *loop = (const NestLoop *) work->plan;
	double outer_rows = hwc_predict_streaming_child(work);
	List *keys = NIL;
	HwcRequest request;
	ListCell *cell;

	foreach(cell, loop->nestParams)
		keys = lappend(keys, lfirst_node(NestLoopParam, cell)->paramval);
	request = request_inner(work, outer_rows, loop->join.jointype, loop->join.inner_unique, keys);
	foreach(cell, loop->nestParams)
		work->predictor->changes[lfirst_node(NestLoopParam, cell)->paramno] = request.loops;
	hwc_cost_loop(work->formula, outer_rows, false);
	hwc_predict_pairs(work, loop->join.joinqual,
					  hwc_predict_child(work, innerPlan(work->plan), request));
}

/*
 * The passes over the inner table that the join has chosen to make.  Their scan is not among its
 * children and has no actual counts, so it is estimated.
 */
static void
predict_passes(HwcWork *work, const HwcPassPlan *pass, double pairs)
{
	const HwcActual *actual = work->actual;
	HwcPrediction given = *work->predictor->prediction;
	HwcPredictor estimator = {.statement = work->predictor->statement, .prediction = &given};
	HwcRequest request = hwc_request(work, actual->passes, 1);
	double tuples =
		actual->passes * hwc_table_size(work->predictor, ((Scan *) pass->scan)->scanrelid).tuples;

	given.actuals = NULL;
	given.nodes = NULL;
	given.links = NULL;
	estimator.skips_initplans = true;
	request.cores = request.processes = 1;
	request.feeds_batches = true;
	hwc_predict_with_subplans(&estimator, pass->scan, request);
	hwc_formula_add(work->formula, actual->passes, "passes", estimator.elapsed_ns / actual->passes,
					HWC_CAUSE_EXECUTING);
	hwc_formula_add(work->formula, tuples, "keys filtered",
					HWC_KEY_FILTER_STEPS * work->formula->figures[HWC_FIG_BATCH_COLUMN],
					HWC_CAUSE_EXECUTING);
	hwc_formula_execute(work->formula, Min(pairs, tuples), "rows kept", HWC_FIG_BATCH_BUILD_ROW);
	hwc_formula_add(work->formula, actual->searches, "searches in memory",
					hwc_price_probe(pairs / Max(actual->searches, 1)), HWC_CAUSE_EXECUTING);
}

void
hwc_predict_index_join(HwcWork *work)
{
	const HwcIndexJoinPlan *data = work->data;
	const HwcIndexScanPlan *scan = hwc_operator_data(innerPlan(work->plan));
	List *columns = outerPlan(work->plan)->targetlist;
	double outer_rows = hwc_predict_streaming_child(work);
	List *keys = NIL;
	HwcRequest request;
	double repeats = 1;
	double pairs;
	ListCell *cell;

	hwc_predict_expression(work, (Node *) data->computed_keys, outer_rows);
	foreach(cell, scan->sources)
		if (lfirst_int(cell) < list_length(columns))
			keys = lappend(keys,
						   makeVarFromTargetEntry(OUTER_VAR, list_nth(columns, lfirst_int(cell))));
	request = request_inner(work, outer_rows, data->type, false, keys);

	/*
	 * In place of a Memoize, each distinct key's rows are fetched once, and then found in memory.
	 */
	if (work->actual == NULL && data->distinct_keys > 0 && data->distinct_keys < request.loops)
	{
		repeats = request.loops / data->distinct_keys;
		request.loops = data->distinct_keys;
		hwc_formula_add(work->formula, outer_rows, "searches in memory", hwc_price_probe(1),
						HWC_CAUSE_EXECUTING);
	}
	hwc_cost_loop(work->formula, outer_rows, true);
	pairs = repeats * hwc_predict_child(work, innerPlan(work->plan), request);
	if (work->actual)
	{
		if (work->actual->passes > 0)
			predict_passes(work, &data->pass,
						   Max(work->actual->examined + work->actual->rejected_pairs - pairs, 0));
		pairs = work->actual->examined;
	}
	hwc_predict_pairs(work, data->conditions, pairs);
}
