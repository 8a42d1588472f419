/*
 * explain.c
 *	  What EXPLAIN shows of an HwcLoopJoin.
 */
#include "postgres.h"

#include "node/explain.h"
#include "ops/loop_join/state.h"

void
hwc_loop_explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	const HwcLoopJoinPlan *plan = hwc_loop_join_plan(node);
	int nclauses = list_length(plan->merge.comparators);

	hwc_explain_join_type(plan->type, es);
	if (es->format != EXPLAIN_FORMAT_TEXT || (es->verbose && plan->inner_unique))
		ExplainPropertyBool("Inner Unique", plan->inner_unique, es);
	hwc_explain_conditions(node, "Merge Cond", list_truncate(list_copy(plan->conditions), nclauses),
						   ancestors, es);
	hwc_explain_conditions(node, "Join Filter", list_copy_tail(plan->conditions, nclauses),
						   ancestors, es);
}

static const char *
choice_of(const HwcLoopJoin *join, const HwcNodeStats *stats)
{
	long long inner_rows = stats->maxima[HWC_LOOP_STAT_INNER_ROWS];
	long long outer_rows = stats->sums[HWC_LOOP_STAT_OUTER_ROWS];
	long long sweeps = stats->sums[HWC_LOOP_STAT_SWEEPS];

	if (stats->maxima[HWC_LOOP_STAT_INNER_TOO_LARGE])
		return psprintf("%lld passes over %lld inner rows, which do not fit in memory", sweeps,
						inner_rows);
	if (stats->sums[HWC_LOOP_STAT_INNER_INDEXES] > 0)
		return psprintf("an index of %lld inner rows, as %lld outer rows arrived", inner_rows,
						outer_rows);
	if (stats->sums[HWC_LOOP_STAT_OUTER_INDEXES] > 0)
		return psprintf("an index of %lld outer rows, with no need to keep %lld inner rows",
						outer_rows, inner_rows);
	return psprintf("no index for %lld outer and %lld inner rows, as %s", outer_rows, inner_rows,
					join->conditions.arms == NIL ? "no condition can be searched for"
												 : "comparing them costs less");
}

void
hwc_loop_explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	const HwcLoopJoin *join = (const HwcLoopJoin *) node;

	if (hwc_loop_join_plan(node)->conditions != NIL)
	{
		hwc_explain_removed(node, "Rows Removed by Join Filter",
							(double) stats->sums[HWC_LOOP_STAT_REMOVED], es);
		if (join->sweep.nmerge_keys == 0)
			ExplainPropertyText("Run-Time Choice", choice_of(join, stats), es);
	}
	hwc_explain_resources(stats, es);
}
