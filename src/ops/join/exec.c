/*
 * exec.c
 *	  HwcRadixJoin: the node and its state machine.
 *
 * A join runs as a series of passes.  Each builds a table from inner rows, probes
 * it with outer rows, and for right and full joins then returns the inner rows
 * that found no match.  Usually there is one pass, over the children.
 *
 *	 side.c	  reduces a child's rows to keys and payload, and hashes them
 *	 table.c	  chooses between a direct, a single and a partitioned table
 *	 probe.c	  matches one batch, by the rules of the join type
 *	 pass.c	  spills what does not fit, and schedules the further passes
 *	 filter.c	  lets the outer child drop rows that cannot match
 *	 relay.c	  passes the filters of joins above on to the children
 *	 swap.c	  builds on the outer side instead, if that proves far smaller
 *	 parallel.c  shares the table among a query's processes
 *	 exchanged.c gives each of them whole partitions of both sides instead
 *	 memory.c	  adds up what the join uses
 *	 explain.c	  shows the plan and what happened
 *
 * Against a partitioned table the outer rows are partitioned too, here.  They
 * collect in one buffer per partition, and a buffer is probed when it is full,
 * while its slice of the table is in the cache.  That reads far ahead, so it is
 * done only for a consumer that will read everything.  For such a consumer, the
 * small batches that a selective filter leaves are likewise collected in one buffer.
 *
 * Unless the plan says that the join may skip work, which child is read first and when the other
 * is not read at all follows core exactly: otherwise we could raise an error from a row that core
 * never sees.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"

#include "expr/functions/functions.h"
#include "machine/cpu_caches.h"
#include "ops/join/state.h"

/* The first outer rows are probed at once, since their misses decide whether to build a filter. */
#define UNPARTITIONED_PROBES ((uint64) 2 * HWC_BATCH_ROWS)

/* With smaller buffers, a slice of the table is fetched for too few rows. */
#define MIN_PARTITION_BUFFER ((Size) 16 << 10)

/* Batches with fewer rows are collected, since each would cost more than its rows in every node
 * above. */
#define SMALL_BATCH_ROWS 48
#define COLLECTED_BYTES ((Size) 32 << 10)

HwcJoinRules
hwc_join_planned_rules(const HwcJoin *join)
{
	JoinType type = hwc_join_plan(&join->node)->type;
	bool inner_unique = hwc_join_plan(&join->node)->inner_unique;
	bool right_semi = HWC_IS_RIGHT_SEMI(type);
	bool right_anti = HWC_IS_RIGHT_ANTI(type);

	return (HwcJoinRules){.single_match = (inner_unique && !right_semi) || type == JOIN_SEMI ||
										  type == JOIN_ANTI,
						  .emit_matches = type != JOIN_ANTI && !right_anti,
						  .emit_inner_once = right_semi,
						  .fill_outer = type == JOIN_LEFT || type == JOIN_FULL || type == JOIN_ANTI,
						  .fill_inner = type == JOIN_RIGHT || type == JOIN_FULL || right_anti};
}

static void
init_sides(HwcJoin *join, const HwcProgram *program)
{
	HwcNode *node = &join->node;
	List *clauses = hwc_join_plan(node)->clauses;
	Bitmapset *columns = hwc_program_columns(
		program, (Node *) list_make2(hwc_node_output_exprs(node), hwc_join_plan(node)->conditions));
	Bitmapset *outer = NULL;
	Bitmapset *inner = NULL;
	ListCell *cell;

	for (int c = -1; (c = bms_next_member(columns, c)) >= 0;)
	{
		if (c < program->first_columns)
			outer = bms_add_member(outer, c);
		else
			inner = bms_add_member(inner, c - program->first_columns);
	}
	foreach(cell, clauses)
		hwc_function_check_rights(((OpExpr *) lfirst(cell))->opfuncid, GetUserId());

	join->outer = &join->sides[0];
	join->inner = &join->sides[1];
	hwc_join_side_init(join->outer, node, outerPlanState(node), clauses, outer,
					   join->rules.fill_outer);
	hwc_join_side_init(join->inner, node, innerPlanState(node), clauses, inner,
					   join->rules.fill_inner);
	join->outer->input.harmless = hwc_join_plan(node)->outer_harmless;
}

static void
begin(HwcNode *node, int eflags)
{
	HwcJoin *join = (HwcJoin *) node;
	Plan *plan = node->css.ss.ps.plan;
	HwcProgram *program;

	join->rules = hwc_join_planned_rules(join);
	outerPlanState(node) = hwc_input_init_child(node, outerPlan(plan), eflags);
	innerPlanState(node) = hwc_input_init_child(node, innerPlan(plan), eflags);
	program = hwc_node_program(node, ExecGetResultType(outerPlanState(node)),
							   ExecGetResultType(innerPlanState(node)));

	init_sides(join, program);
	hwc_table_init(&join->table, join->inner,
				   join->rules.fill_inner || join->rules.emit_inner_once);
	hwc_probe_init(&join->probe, join->rules, join->outer, &join->table, program,
				   hwc_join_plan(node)->conditions);
	hwc_node_init_output(node, program, NULL);

	join->memory_limit = Min(get_hash_memory_limit(), HWC_MAX_TABLE_BYTES);
	join->table_limit = join->memory_limit - hwc_spill_memory(join->memory_limit) -
						HWC_KEY_FILTER_MEMORY(join->memory_limit) -
						hwc_layout_memory_limit(&join->inner->layout) -
						hwc_layout_memory_limit(&join->outer->layout);
	join->inner_is_fresh = true;
	join->spill_memory = hwc_buffer_create();
	join->partition_memory = hwc_buffer_create();
	hwc_spill_reader_init(&join->inner_reader, &join->inner->layout);
	hwc_spill_reader_init(&join->outer_reader, &join->outer->layout);
	hwc_scratch_init(&join->resident_scratch);
	hwc_scratch_init(&join->run_scratch);
	hwc_join_filter_push(join, hwc_join_plan(node)->is_steady);
}

/*
 * Is an outer row fetched before the table is built, to see if the build can be skipped?  Under
 * SERIALIZABLE, merely reading rows that core would not can cause an error.
 */
static bool
checks_outer_first(const HwcJoin *join)
{
	if (join->rules.fill_inner ||
		(hwc_join_plan(&join->node)->builds_first && !IsolationIsSerializable()))
		return false;
	return join->rules.fill_outer ||
		   (hwc_join_plan(&join->node)->outer_first && !join->outer_had_rows);
}

static HwcJoinPhase
start(HwcJoin *join, bool eager)
{
	const HwcJoinPlan *plan = hwc_join_plan(&join->node);

	join->depth = 0;
	if (!join->node.output.feeds_stage)
		hwc_join_side_expect_flat_reads(join->inner);
	join->parallel = join->node.runs_alone ? NULL : join->sharing;
	if (join->parallel && plan->builds_on_outer)
		hwc_join_swap_as_planned(join);
	if (join->parallel)
		return hwc_join_parallel_build(join);

	if (!join->reusable)
	{
		if (checks_outer_first(join) &&
			!(join->outer_had_rows = hwc_input_has_rows(&join->outer->input)))
			return HWC_JOIN_DONE;
		join->inner_is_fresh = false;
		hwc_join_begin_first_pass(join, plan->may_skip && (eager || plan->is_read_through));
		join->reusable = join->spills == NIL && (!join->rules.is_swapped || join->keeps_outer);
		if (join->spills == NIL && join->table.contents.size.rows == 0 && !join->rules.fill_outer)
			return HWC_JOIN_DONE;
	}
	else if (join->table.matched)
		memset(join->table.matched, 0, join->table.contents.size.rows);

	join->outer_had_rows = false;
	join->outer_finished = false;
	return HWC_JOIN_PROBING;
}

/*
 * Makes the probes' buffers as large as the table, or this process's share of it, if memory allows.
 */
static void
begin_partitioning(HwcJoin *join)
{
	HwcJoinTable *table = &join->table;
	int npartitions = 1 << table->shape.first_bits;
	Size table_bytes = hwc_table_bytes(table);
	Size used = join->parallel && join->depth == 0 ? hwc_join_share_of_table(join) : table_bytes;
	Size bytes = Min(used, join->table_limit - Min(used + used / 32, join->table_limit));
	HwcBuffer *memory = join->partition_memory;

	if (bytes < npartitions * MIN_PARTITION_BUFFER)
	{
		if (hwc_join_strategy != HWC_JOIN_RADIX)
			return;
		bytes = Max(bytes, (Size) npartitions * 16 * HWC_CACHE_LINE);
	}

	/* If the table has moved its rows, reuse the buffer that collected them: it is paged in. */
	if (table->rows == table->partitioned->data)
		memory = table->collected;
	join->partitioner = hwc_partitioner_create(&join->outer->layout, npartitions, memory, bytes);
	hwc_join_note_memory(join);
}

static void
end_partitioning(HwcJoin *join)
{
	if (join->partitioner)
		hwc_partitioner_free(join->partitioner);
	join->partitioner = NULL;
	join->run = (HwcRun){0};
	join->pass_probes = 0;
	join->drains = false;
	hwc_buffer_release(join->partition_memory);
}

/* Puts a small batch into the one buffer.  A large one only follows those that wait there. */
static bool
collect_batch(HwcJoin *join, const HwcHashedBatch *batch)
{
	bool is_small = batch->nrows < SMALL_BATCH_ROWS;

	if (is_small && join->partitioner == NULL &&
		hwc_table_bytes(&join->table) + COLLECTED_BYTES <= join->table_limit)
	{
		join->partitioner = hwc_partitioner_create(&join->outer->layout, 1, join->partition_memory,
												   COLLECTED_BYTES);
		hwc_join_note_memory(join);
	}
	if (join->partitioner == NULL || (!is_small && join->partitioner->used[0] == 0))
		return false;
	join->drains = !is_small;
	hwc_partitioner_feed(join->partitioner, batch, hwc_all_rows, batch->nrows);
	return true;
}

/* Puts the batch into the buffers of its partitions.  False if it is to be probed as it is. */
static bool
partition_batch(HwcJoin *join, const HwcHashedBatch *batch, bool eager)
{
	int shift = 32 - join->table.shape.first_bits;
	bool sampled = join->pass_probes >= UNPARTITIONED_PROBES;

	join->pass_probes += batch->nrows;
	if (join->pieces.active || !eager || !sampled)
		return false;
	if (join->table.shape.strategy != HWC_JOIN_RADIX)
		return collect_batch(join, batch);
	if (join->partitioner == NULL)
		begin_partitioning(join);
	if (join->partitioner == NULL)
		return false;

	for (int i = 0, n = batch->nrows; i < n; i++)
		join->partitioner->targets[i] = batch->hashes[i] >> shift;
	hwc_partitioner_feed(join->partitioner, batch, hwc_all_rows, batch->nrows);
	return true;
}

/* Finds a partition's worth of outer rows, if there is one. */
static bool
next_run(HwcJoin *join)
{
	const HwcTableShape *shape = &join->table.shape;
	HwcPartitionSize sizes[1 << HWC_MAX_PASS_BITS];
	int partition;

	if (join->partitioner == NULL)
		return false;
	partition = hwc_partitioner_absorb(join->partitioner, &join->run);
	if (partition < 0 && (join->outer_finished || join->drains))
		partition = hwc_partitioner_drain(join->partitioner, &join->run);
	if (partition < 0)
		return false;
	if (shape->second_bits > 0)
		hwc_run_partition(hwc_radix(&join->outer->layout, shape->first_bits, shape->second_bits),
						  join->run, sizes, join->table.second_pass);
	else if (shape->strategy == HWC_JOIN_RADIX)
		hwc_table_prefetch(&join->table, partition);
	return true;
}

/* Starts the probe on the pass's next batch.  False if there is none. */
static bool
feed_probe(HwcJoin *join, bool eager)
{
	const HwcJoinTable *table = &join->table;
	bool is_large = hwc_table_bytes(table) > 2 * hwc_cache_sizes()->l2;

	for (;;)
	{
		HwcHashedBatch *batch =
			hwc_hashed_decode(&join->outer->layout, &join->run, &join->run_scratch);

		CHECK_FOR_INTERRUPTS();
		if (batch)
		{
			hwc_join_start_probe(
				join, batch,
				is_large && !(table->shape.move_rows && table->shape.strategy == HWC_JOIN_RADIX));
			return true;
		}
		if (next_run(join))
			continue;
		if (join->outer_finished)
			return false;

		batch = hwc_join_read_outer(join, eager);
		if (batch && !partition_batch(join, batch, eager))
		{
			hwc_join_start_probe(join, batch, is_large);
			return true;
		}
	}
}

static HwcJoinPhase
end_probe(HwcJoin *join)
{
	/* Of the processes that share a table, only the last knows which rows found no match. */
	bool last = join->parallel == NULL || join->depth > 0 || hwc_join_parallel_end_probe(join);

	end_partitioning(join);
	join->next_unmatched = 0;
	return join->rules.fill_inner && last ? HWC_JOIN_FILLING_INNER : HWC_JOIN_BETWEEN_PASSES;
}

static void
collect_counts(HwcJoin *join)
{
	int64 *sums = join->node.stats.sums;

	sums[HWC_JOIN_STAT_CONDITION_REMOVED] += join->probe.condition.removed;
	sums[HWC_JOIN_STAT_FILTER_REMOVED] += hwc_join_filter_take_removed(join);
	join->probe.condition.removed = 0;
}

/*
 * Steps through the phases until one yields a batch.  STARTING builds the first table, or keeps
 * that of the previous scan.  PROBING returns the pairs of one outer batch after another.  A right
 * or full join then goes through FILLING_INNER, for the inner rows without a match.
 * BETWEEN_PASSES builds the table of the next spilled partition, and goes back to PROBING.
 */
static HwcBatch *
produce(HwcNode *node, bool eager)
{
	HwcJoin *join = (HwcJoin *) node;
	MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);
	HwcBatch *batch = NULL;

	while (batch == NULL && join->phase != HWC_JOIN_DONE)
	{
		if (join->phase == HWC_JOIN_STARTING)
			join->phase = start(join, eager);
		else if (join->phase == HWC_JOIN_PROBING)
		{
			if ((batch = hwc_probe_next(&join->probe, eager)) == NULL && !feed_probe(join, eager))
				join->phase = end_probe(join);
		}
		else if (join->phase == HWC_JOIN_FILLING_INNER)
		{
			if ((batch = hwc_probe_unmatched(&join->probe, &join->next_unmatched)) == NULL)
				join->phase = HWC_JOIN_BETWEEN_PASSES;
		}
		else
			join->phase = hwc_join_next_pass(join) ? HWC_JOIN_PROBING : HWC_JOIN_DONE;
	}
	if (batch == NULL)
	{
		hwc_probe_reset(&join->probe);
		hwc_join_drop_held(join);
		if (join->parallel)
			hwc_join_parallel_finish(join);
		if (!join->reusable)
			hwc_table_clear(&join->table, true);
	}
	collect_counts(join);
	MemoryContextSwitchTo(caller);
	return batch;
}

static bool
table_is_stale(HwcJoin *join)
{
	PlanState *state = &join->node.css.ss.ps;

	if (join->keeps_outer)
		return outerPlanState(state)->chgParam != NULL;
	return innerPlanState(state)->chgParam != NULL ||
		   bms_overlap_list(state->chgParam, hwc_join_plan(&join->node)->build_params);
}

static void
rescan(HwcNode *node)
{
	HwcJoin *join = (HwcJoin *) node;
	bool is_stale = table_is_stale(join);

	if (outerPlanState(node)->chgParam != NULL)
		join->outer_repeats = 0;
	else if (hwc_join_plan(node)->may_keep_outer && join->reusable && is_stale &&
			 join->outer_finished)
		join->outer_repeats++;

	hwc_probe_reset(&join->probe);
	end_partitioning(join);
	hwc_join_drop_passes(join);
	if (join->parallel)
		hwc_join_parallel_forget(join);
	hwc_join_drop_held(join);

	/* Scans that all have the same inner rows are better off sharing a table of those. */
	if (join->rules.is_swapped && (is_stale || !join->keeps_outer))
		hwc_join_swap_back(join, !is_stale);

	if (!join->reusable || is_stale)
	{
		join->reusable = join->outer->skips_hashes = false;
		hwc_join_filter_drop(join);
		hwc_table_clear(&join->table, true);
		if (!join->inner_is_fresh)
			hwc_input_rescan(&join->inner->input);
		join->inner_is_fresh = true;
	}
	hwc_input_rescan(&join->outer->input);
	join->phase = HWC_JOIN_STARTING;
}

static void
end(HwcNode *node)
{
	HwcJoin *join = (HwcJoin *) node;

	hwc_join_drop_passes(join);
	hwc_join_shared_detach(node);
}

const HwcNodeMethods hwc_join_methods = {
	.size = sizeof(HwcJoin),
	.begin = begin,
	.produce = produce,
	.pass_filter_on = hwc_join_pass_filter_on,
	.rescan = rescan,
	.end = end,
	.explain_plan = hwc_join_explain_plan,
	.explain_run = hwc_join_explain_run,
	.shared_size = hwc_join_shared_size,
	.shared_init = hwc_join_shared_init,
	.shared_reset = hwc_join_shared_reset,
	.shared_attach = hwc_join_shared_attach,
	.shared_detach = hwc_join_shared_detach,
};
