/*
 * explain.c
 *	  What EXPLAIN shows of an HwcRadixJoin.
 */
#include "postgres.h"

#include "node/explain.h"
#include "ops/join/state.h"

void
hwc_join_explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	bool shared = hwc_node_plan(node)->scan.plan.parallel_aware;
	bool unique = hwc_join_plan(node)->inner_unique;
	bool text = es->format == EXPLAIN_FORMAT_TEXT;

	hwc_explain_join_type(hwc_join_plan(node)->type, es);
	if (!text || (es->verbose && unique))
		ExplainPropertyBool("Inner Unique", unique, es);
	if (!text || shared)
		ExplainPropertyBool("Shared Build", shared, es);
	if (hwc_join_plan(node)->builds_on_outer)
		ExplainPropertyText("Build Side", "outer", es);
	hwc_explain_conditions(node, "Hash Cond", hwc_join_plan(node)->clauses, ancestors, es);
	hwc_explain_conditions(node, "Join Filter", hwc_join_plan(node)->conditions, ancestors, es);
}

static void
explain_swap(int64 stat, ExplainState *es)
{
	int inner_rows = HWC_SWAP_INNER_ROWS(stat);
	const char *when = inner_rows > 0 ? psprintf("when the inner side had given %d", inner_rows)
									  : "before the inner side had started";

	ExplainPropertyText("Run-Time Choice",
						psprintf("built on the outer side, which ended after %d rows %s",
								 HWC_SWAP_OUTER_ROWS(stat), when),
						es);
}

void
hwc_join_explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	static const char *const strategies[] = {[HWC_JOIN_AUTO] = "none",
											 [HWC_JOIN_RADIX] = "radix",
											 [HWC_JOIN_SINGLE] = "single",
											 [HWC_JOIN_DIRECT] = "direct"};
	static const char *const filters[] = {[HWC_NO_FILTER] = "none",
										  [HWC_RANGE_FILTER] = "range",
										  [HWC_BITMAP_FILTER] = "bitmap",
										  [HWC_BLOOM_FILTER] = "bloom"};
	const int64 *maxima = stats->maxima;
	bool all = es->format != EXPLAIN_FORMAT_TEXT;

	if (hwc_join_plan(node)->conditions != NIL)
		hwc_explain_removed(node, "Rows Removed by Join Filter",
							(double) stats->sums[HWC_JOIN_STAT_CONDITION_REMOVED], es);

	if (maxima[HWC_JOIN_STAT_SWAP] > 0)
		explain_swap(maxima[HWC_JOIN_STAT_SWAP], es);

	/* "Strategy" alone would be taken for an aggregate's by programs that read plans. */
	ExplainPropertyText("Join Strategy", strategies[(uint8) maxima[HWC_JOIN_STAT_STRATEGY]], es);
	ExplainPropertyInteger("Radix Bits", NULL, maxima[HWC_JOIN_STAT_BITS], es);
	if (all || maxima[HWC_JOIN_STAT_BITS] > 0)
		ExplainPropertyInteger("Radix Passes", NULL, maxima[HWC_JOIN_STAT_PASSES], es);
	if (maxima[HWC_JOIN_STAT_EXCHANGED] > 0)
		ExplainPropertyInteger("Exchanged Partitions", NULL, maxima[HWC_JOIN_STAT_EXCHANGED], es);
	if (stats->sums[HWC_JOIN_STAT_LOCAL_PARTITIONS] > 0)
		ExplainPropertyInteger("Local Partitions", NULL,
							   stats->sums[HWC_JOIN_STAT_LOCAL_PARTITIONS], es);
	if (all || es->verbose)
	{
		ExplainPropertyInteger("Build Rows", NULL, stats->sums[HWC_JOIN_STAT_BUILD_ROWS], es);
		ExplainPropertyInteger("Probe Rows", NULL, stats->sums[HWC_JOIN_STAT_PROBE_ROWS], es);
	}

	if (all || maxima[HWC_JOIN_STAT_FILTER] > 0)
		ExplainPropertyText("Key Filter", filters[maxima[HWC_JOIN_STAT_FILTER]], es);
	hwc_explain_removed(node, "Rows Removed by Key Filter",
						(double) stats->sums[HWC_JOIN_STAT_FILTER_REMOVED], es);

	hwc_explain_resources(stats, es);
	if (all || stats->spills > 0)
	{
		ExplainPropertyInteger("Spill Partitions", NULL, maxima[HWC_JOIN_STAT_FANOUT], es);
		ExplainPropertyInteger("Spill Depth", NULL, maxima[HWC_JOIN_STAT_DEPTH], es);
	}
}
