/*
 * exec.c
 *	  HwcLoopJoin: the node, and its choice of how to join the next outer rows.
 *
 * It has two ways, and believes no estimate.
 *
 * A *sweep* keeps a chunk of outer rows, and reads the inner rows past it.  Every scan starts that
 * way, which reads the inner child only as far as core would, and costs one pass if the outer side
 * proves small.  Sweeps go on while the inner rows do not fit in memory.  A Merge Join, and any
 * join that returns unmatched inner rows, only sweeps.
 *
 * Once all inner rows are known, and further outer rows arrive, the inner rows are kept instead and
 * each outer batch *probes* them.
 *
 *	 terms.c	finds the conditions that an index can search for
 *	 matcher.c	keeps either side's rows, indexes them when that pays, and finds their matches
 *	 inner.c	spools the inner rows
 *	 sweep.c	the first way, with the rules of the join type
 *	 probe.c	the second
 *	 pairs.c	makes batches of joined rows
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "inspect/inspect.h"
#include "ops/loop_join/state.h"

/* Indexing a row costs as much as sweeping past it about so many times. */
#define SWEEPS_PER_INDEX 8

/* Inner rows that have been swept so often are likely to be needed again. */
#define SWEEPS_BEFORE_PROBING 2

/* For a consumer that may stop, one outer row is joined ahead for so many that it has needed. */
#define NEEDED_PER_SPARE 4

static void
choose_rules(HwcLoopJoin *join, bool reads_inner)
{
	const HwcLoopJoinPlan *plan = hwc_loop_join_plan(&join->node);
	JoinType type = plan->type;
	bool single_match = plan->inner_unique || type == JOIN_SEMI || type == JOIN_ANTI;
	bool emits_matches = type != JOIN_ANTI && !HWC_IS_RIGHT_ANTI(type);
	bool emits_pairs = emits_matches && (reads_inner || !single_match);

	join->conditions.single_match = single_match;
	join->keeps_pairs_in_order = plan->keeps_order && emits_pairs;
	join->rules = (HwcLoopRules){
		.emit_pairs = emits_pairs,
		.emit_matched_outer = emits_matches && !emits_pairs,
		.fill_outer = type == JOIN_LEFT || type == JOIN_FULL || type == JOIN_ANTI,
		.fill_inner = type == JOIN_RIGHT || type == JOIN_FULL || HWC_IS_RIGHT_ANTI(type)};
}

/* Core stops within an outer row's candidates, so conditions that can raise need its order too. */
static HwcSearchOrder
order_of_candidates(const HwcLoopJoin *join)
{
	bool may_stop = join->conditions.single_match || join->node.common.demand != HWC_DEMAND_ALL;

	return join->keeps_pairs_in_order || (may_stop && !join->may_match_ahead)
			   ? HWC_SEARCH_AS_KEPT
			   : HWC_SEARCH_ANY_ORDER;
}

static void
begin(HwcNode *node, int eflags)
{
	HwcLoopJoin *join = (HwcLoopJoin *) node;
	const HwcLoopJoinPlan *plan = hwc_loop_join_plan(node);
	Node *outputs = (Node *) hwc_node_output_exprs(node);
	Node *exprs = (Node *) list_make2(outputs, plan->conditions);
	HwcProgram *program;

	outerPlanState(node) = hwc_input_init_child(node, outerPlan(hwc_node_plan(node)), eflags);
	innerPlanState(node) = hwc_input_init_child(node, innerPlan(hwc_node_plan(node)), eflags);
	hwc_loop_side_init(&join->sides[HWC_OUTER], node, HWC_OUTER,
					   hwc_attributes_of(exprs, OUTER_VAR));
	hwc_loop_side_init(&join->sides[HWC_INNER], node, HWC_INNER,
					   hwc_attributes_of(exprs, INNER_VAR));
	join->sides[HWC_OUTER].input.harmless = plan->outer_harmless;
	join->sides[HWC_INNER].input.harmless = plan->inner_harmless;

	program = hwc_node_program(node, ExecGetResultType(outerPlanState(node)),
							   ExecGetResultType(innerPlanState(node)));
	hwc_loop_conditions_init(&join->conditions, join->sides, program, plan->conditions,
							 plan->takes_risk);
	hwc_node_init_output(node, program, NULL);
	hwc_pairs_init(&join->result, join->sides);

	choose_rules(join, hwc_attributes_of(outputs, INNER_VAR) != NULL);
	join->may_match_ahead = plan->takes_risk || join->conditions.others.nconditions == 0;
	join->memory_limit = get_hash_memory_limit();
	hwc_inner_init(&join->inner, &join->sides[HWC_INNER], HWC_LOOP_SPOOL_MEMORY(join),
				   plan->merge.comparators != NIL);
	hwc_loop_probe_init(join, order_of_candidates(join));
	hwc_loop_sweep_init(join);
}

static inline bool
merges(const HwcLoopJoin *join)
{
	return join->sweep.nmerge_keys > 0;
}

/* Fetches the next outer batch if the last one is used up. */
static bool
has_outer_rows(HwcLoopJoin *join, bool eager)
{
	if (join->outer != NULL && join->next_outer < join->outer->nrows)
		return true;

	/* A Merge Join leaves its outer side when the inner one ends. */
	if (merges(join) && !join->rules.fill_outer && join->outer_rows < HWC_LOOP_LAZY_ROWS)
		eager = false;
	join->next_outer = 0;
	join->outer =
		join->outer_is_finished ? NULL : hwc_input_next(&join->sides[HWC_OUTER].input, eager);
	join->outer_is_finished = join->outer == NULL;
	return join->outer != NULL;
}

static void
take_outer_rows(HwcLoopJoin *join, int n)
{
	join->next_outer += n;
	join->outer_rows += n;
	join->node.stats.sums[HWC_LOOP_STAT_OUTER_ROWS] += n;
}

/* Adds what the spool has written since the last call to the statistics. */
static void
count_spool(HwcLoopJoin *join)
{
	int64 written = join->inner.spool.disk_bytes;

	if (written <= join->counted_bytes)
		return;
	join->node.stats.spills += join->counted_bytes == 0;
	join->node.stats.disk_bytes += written - join->counted_bytes;
	join->counted_bytes = written;
}

static void
clear_spool(HwcLoopJoin *join)
{
	count_spool(join);
	join->counted_bytes = 0;
	hwc_spool_clear(&join->inner.spool);
}

/* Reads the children in a Hash Join's order, which may leave either of them unread. */
static HwcLoopPhase
start(HwcLoopJoin *join)
{
	HwcInnerTiming timing = hwc_loop_join_plan(&join->node)->inner_timing;
	bool checks_outer =
		timing == HWC_INNER_AFTER_FIRST_ROW && (join->rules.fill_outer || !join->had_outer_rows);

	if (timing == HWC_INNER_ON_DEMAND || join->inner.is_complete)
		return HWC_LOOP_CHOOSE;
	if (checks_outer && !(join->had_outer_rows = has_outer_rows(join, false)))
		return HWC_LOOP_DONE;
	while (hwc_inner_next(&join->inner, true) != NULL)
		CHECK_FOR_INTERRUPTS();
	return HWC_LOOP_CHOOSE;
}

/* Loads the inner rows once that is possible and pays. */
static bool
can_probe(HwcLoopJoin *join, bool eager)
{
	if (join->probe.is_loaded)
		return true;
	if (!join->inner.is_complete || join->inner_is_too_large || merges(join) ||
		join->rules.fill_inner)
		return false;
	if (eager && !join->keeps_pairs_in_order && join->nsweeps < SWEEPS_BEFORE_PROBING &&
		join->inner.nrows > (int64) SWEEPS_PER_INDEX * HWC_BATCH_ROWS)
		return false;

	join->inner_is_too_large = !hwc_loop_probe_load(join);
	join->node.stats.maxima[HWC_LOOP_STAT_INNER_TOO_LARGE] |= join->inner_is_too_large;
	if (!join->inner_is_too_large)
		clear_spool(join);
	return !join->inner_is_too_large;
}

static inline int64
paced_rows(const HwcLoopJoin *join)
{
	return 1 + join->outer_rows / NEEDED_PER_SPARE;
}

static void
begin_probe(HwcLoopJoin *join, bool eager)
{
	/* Such a row is returned only after the pairs of later rows have been evaluated. */
	bool delays_rows = join->conditions.single_match || join->rules.fill_outer;
	int n = join->outer->nrows - join->next_outer;

	if (!eager)
		n = delays_rows && !join->may_match_ahead ? 1 : (int) Min(n, paced_rows(join));
	hwc_loop_probe_begin(join, join->next_outer, n);
	take_outer_rows(join, n);
}

/* How many outer rows the next sweep should take, if they fit. */
static int64
chunk_rows(const HwcLoopJoin *join, bool eager)
{
	const HwcInnerRows *inner = &join->inner;
	int64 most = merges(join) ? HWC_BATCH_ROWS : PG_INT64_MAX;

	if (!eager)
		return join->may_match_ahead &&
					   (inner->is_complete || hwc_loop_join_plan(&join->node)->inner_harmless)
				   ? Min(paced_rows(join), most)
				   : 1;
	if (merges(join) || join->inner_is_too_large)
		return most;

	/* One row needs no sorter, and is enough to read all inner rows. */
	if (join->keeps_pairs_in_order && !join->conditions.single_match)
		return 1;
	if (inner->is_complete && !join->rules.fill_inner)
		return Max(inner->nrows / SWEEPS_PER_INDEX, HWC_BATCH_ROWS);
	return Max(join->outer_rows * SWEEPS_PER_INDEX, HWC_BATCH_ROWS);
}

static void
begin_sweep(HwcLoopJoin *join, bool eager)
{
	HwcMatcher *chunk = &join->sweep.matcher;
	bool reads_ahead = eager || hwc_loop_join_plan(&join->node)->outer_harmless;
	int64 wanted = chunk_rows(join, eager);

	while (join->outer != NULL && wanted > 0)
	{
		int offered = (int) Min(join->outer->nrows - join->next_outer, wanted);
		int taken = hwc_matcher_add(chunk, join->outer->columns, join->next_outer,
									join->next_outer + offered, HWC_LOOP_CHUNK_MEMORY(join));

		take_outer_rows(join, taken);
		wanted -= taken;

		/* It pays to know that no chunk will follow, since the inner rows then need no spool. */
		if (taken < offered || !reads_ahead || (wanted == 0 && !eager) ||
			!has_outer_rows(join, eager))
			break;
	}
	join->nsweeps += join->nsweeps < SWEEPS_BEFORE_PROBING;
	join->node.stats.sums[HWC_LOOP_STAT_SWEEPS]++;
	hwc_loop_sweep_begin(join);
}

static HwcLoopPhase
choose(HwcLoopJoin *join, bool eager)
{
	const HwcInnerRows *inner = &join->inner;
	bool inner_is_spent = inner->is_complete && inner->nretired == inner->nrows;

	if (inner_is_spent && !join->rules.fill_outer)
		return HWC_LOOP_DONE;
	if (!has_outer_rows(join, eager) && (inner_is_spent || !join->rules.fill_inner))
		return HWC_LOOP_DONE;
	if (join->outer != NULL && can_probe(join, eager))
	{
		begin_probe(join, eager);
		return HWC_LOOP_PROBE;
	}
	begin_sweep(join, eager);
	return HWC_LOOP_SWEEP;
}

static HwcBatch *
next_batch(HwcLoopJoin *join, bool eager)
{
	HwcBatch *batch;

	for (;;)
		switch (join->phase)
		{
			case HWC_LOOP_START:
				join->phase = start(join);
				break;
			case HWC_LOOP_CHOOSE:
				CHECK_FOR_INTERRUPTS();
				join->phase = choose(join, eager);
				break;
			case HWC_LOOP_PROBE:
				if ((batch = hwc_loop_probe_next(join, eager)) != NULL)
					return batch;
				join->phase = HWC_LOOP_CHOOSE;
				break;
			case HWC_LOOP_SWEEP:
				if ((batch = hwc_loop_sweep_next(join, eager)) != NULL)
					return batch;
				hwc_loop_sweep_end(join);
				join->phase = HWC_LOOP_CHOOSE;
				break;
			case HWC_LOOP_DONE:
				return NULL;
		}
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	HwcLoopJoin *join = (HwcLoopJoin *) node;
	MemoryContext caller = MemoryContextSwitchTo(join->conditions.context);
	HwcBatch *batch = next_batch(join, eager);
	int64 *inner_rows = &node->stats.maxima[HWC_LOOP_STAT_INNER_ROWS];

	MemoryContextSwitchTo(caller);
	node->stats.sums[HWC_LOOP_STAT_REMOVED] = join->conditions.removed;
	node->stats.sums[HWC_LOOP_STAT_OUTER_INDEXES] = join->sweep.matcher.nindexes;
	node->stats.sums[HWC_LOOP_STAT_INNER_INDEXES] = join->probe.matcher.nindexes;
	*inner_rows = Max(*inner_rows, join->inner.nrows);
	count_spool(join);
	if (batch == NULL)
	{
		hwc_loop_conditions_reset(&join->conditions);
		hwc_scratch_release(&join->result.scratch);
	}
	return batch;
}

static bool
pass_filter_on(HwcNode *node, struct HwcKeyFilter *filter, List *keys)
{
	HwcLoopJoin *join = (HwcLoopJoin *) node;

	if (join->rules.fill_inner || !hwc_keys_are_outer(keys))
		return false;
	hwc_input_pass_filter(&join->sides[HWC_OUTER].input, filter, keys);
	return true;
}

static void
rescan(HwcNode *node)
{
	HwcLoopJoin *join = (HwcLoopJoin *) node;
	HwcLoopProbe *probe = &join->probe;

	hwc_loop_sweep_end(join);
	hwc_loop_conditions_reset(&join->conditions);
	hwc_input_rescan(&join->sides[HWC_OUTER].input);
	if (join->inner.nrows > 0)
		join->had_outer_rows = join->outer_rows > 0;
	join->outer = NULL;
	join->outer_is_finished = false;
	join->outer_rows = 0;
	join->phase = HWC_LOOP_START;
	join->was_rescanned = true;

	if (innerPlanState(node)->chgParam != NULL || join->inner.discards || merges(join) ||
		join->rules.fill_inner)
	{
		clear_spool(join);
		hwc_inner_restart(&join->inner);
		hwc_matcher_clear(&probe->matcher);
		probe->is_loaded = join->inner_is_too_large = false;
		join->nsweeps = 0;
	}
	else if (probe->is_loaded && node->css.ss.ps.chgParam != NULL &&
			 !join->conditions.keys[HWC_INNER].are_columns)
		hwc_matcher_drop_index(&probe->matcher);
}

static void
end(HwcNode *node)
{
	hwc_loop_sweep_end((HwcLoopJoin *) node);
	clear_spool((HwcLoopJoin *) node);
}

const HwcNodeMethods hwc_loop_join_methods = {
	.size = sizeof(HwcLoopJoin),
	.begin = begin,
	.produce = produce,
	.pass_filter_on = pass_filter_on,
	.rescan = rescan,
	.end = end,
	.explain_plan = hwc_loop_explain_plan,
	.explain_run = hwc_loop_explain_run,
};
