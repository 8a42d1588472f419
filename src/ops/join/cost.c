/*
 * cost.c
 *	  The figures of Hash, Hash Join and HwcRadixJoin.
 */
#include "postgres.h"

#include "cost/joins.h"
#include "inspect/inspect.h"
#include "model/walk.h"
#include "node/input.h"
#include "ops/join/join.h"

/* The share of rows without a match that a key filter lets through. */
#define FALSE_POSITIVES 0.02

/* "inner" returns the table's rows, and "shared" says that all processes fill one table. */
static HwcBuildFigures
build_figures(const HwcWork *work, const Plan *inner, double rows, double builds, bool shared)
{
	return (HwcBuildFigures){.rows = rows,
							 .builds = builds,
							 .sharers = shared ? work->request.processes : 1,
							 .tables = shared ? 1 : work->request.processes,
							 .width = inner->plan_width,
							 .columns = list_length(inner->targetlist),
							 .memory = HWC_HASH_MEM_BYTES};
}

/* The other processes wait for the one that reads it. */
static HwcBuildFigures
predict_undivided_side(HwcWork *work)
{
	Plan *inner = innerPlan(work->plan);
	double builds = hwc_predict_rebuilds(work, inner);
	HwcRequest request = hwc_request(work, builds / work->request.processes, 1);

	request.processes = request.cores = 1;
	return build_figures(work, inner, hwc_predict_child(work, inner, request), builds, true);
}

static HwcBuildFigures
predict_build_side(HwcWork *work, bool shared)
{
	Plan *inner = innerPlan(work->plan);
	double builds = hwc_predict_rebuilds(work, inner);

	return build_figures(work, inner, hwc_predict_child(work, inner, hwc_request(work, builds, 1)),
						 builds, shared);
}

/* "kept" is the share of the outer rows that a key filter lets through. */
static HwcProbeFigures
predict_probe_side(HwcWork *work, List *clauses, double kept)
{
	Plan *outer = outerPlan(work->plan);
	HwcRequest request = hwc_request(work, work->request.loops, work->request.fraction);
	const Expr *key = linitial(linitial_node(OpExpr, clauses)->args);

	request.kept = kept;
	if (kept < 1)
		request.filtered_columns = hwc_attributes_of((Node *) clauses, OUTER_VAR);
	return (HwcProbeFigures){.rows = hwc_predict_child(work, outer, request),
							 .in_order = hwc_column_order(work->predictor, work->plan, key),
							 .width = outer->plan_width,
							 .columns = list_length(outer->targetlist)};
}

static void
predict_hash(HwcWork *work)
{
	HwcBuildFigures inner = build_figures(work, work->plan, hwc_predict_streaming_child(work),
										  work->request.loops, work->plan->parallel_aware);

	hwc_cost_hash(work->formula, &inner);
}

static void
predict_hash_join(HwcWork *work)
{
	const HashJoin *join = (const HashJoin *) work->plan;
	HwcBuildFigures inner = predict_build_side(work, innerPlan(join)->parallel_aware);
	HwcProbeFigures outer = predict_probe_side(work, join->hashclauses, 1);

	outer.pairs = hwc_join_candidates(work, join->join.jointype, join->join.joinqual, outer.rows);
	hwc_predict_join_keys(work, join->hashclauses, outer.rows + outer.pairs, inner.rows);
	hwc_cost_hash_join(work->formula, &inner, &outer);
	hwc_predict_pairs(work, join->join.joinqual, outer.pairs);
}

void
hwc_predict_core_join(HwcWork *work)
{
	if (IsA(work->plan, Hash))
		predict_hash(work);
	else
		predict_hash_join(work);
}

/* Would the node drop the rows that a join's key filter rejects? */
static bool
takes_key_filter(const Plan *plan)
{
	const HwcOperator *op = hwc_operator_of(plan);

	if (IsA(plan, Append) && ((const Append *) plan)->appendplans != NIL)
		return takes_key_filter(llast(((const Append *) plan)->appendplans));
	return op != NULL ? op->takes_key_filter : hwc_plan_is_source(plan);
}

/* A scan below the join drops most rows without a match before it takes them apart. */
static double
share_past_key_filter(const Plan *join, JoinType type)
{
	if (!takes_key_filter(outerPlan(join)) || type == JOIN_LEFT || type == JOIN_FULL ||
		type == JOIN_ANTI)
		return 1;
	return Min(hwc_share(join->plan_rows, outerPlan(join)->plan_rows) + FALSE_POSITIVES, 1);
}

static void
swap_figures(HwcWork *work, HwcBuildFigures *inner, HwcProbeFigures *outer)
{
	HwcProbeFigures probes = {.rows = inner->rows,
							  .pairs = outer->pairs,
							  .width = inner->width,
							  .columns = inner->columns};

	*inner = build_figures(work, outerPlan(work->plan), outer->rows, inner->builds, true);
	*outer = probes;
}

void
hwc_predict_join(HwcWork *work)
{
	const HwcJoinPlan *data = work->data;
	HwcBuildFigures inner = data->one_reads_inner
								? predict_undivided_side(work)
								: predict_build_side(work, work->plan->parallel_aware);
	HwcProbeFigures outer = predict_probe_side(
		work, data->clauses,
		data->builds_on_outer ? 1 : share_past_key_filter(work->plan, data->type));

	outer.pairs = hwc_join_candidates(work, data->type, data->conditions, outer.rows);
	if (data->builds_on_outer)
		swap_figures(work, &inner, &outer);
	inner.is_exchanged = data->exchanges;
	inner.pool = HWC_JOIN_POOL_MEMORY(inner.memory) * inner.sharers;
	hwc_cost_batch_join(work->formula, &inner, &outer);
	hwc_predict_join_keys(work, data->clauses, outer.rows + outer.pairs, inner.rows);
	hwc_predict_pairs(work, data->conditions, outer.pairs);
}
