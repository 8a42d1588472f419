/*
 * exec.c
 *	  HwcRecursiveUnion: runs the outer child once, and then the inner until it gives no new row.
 *
 * Each batch is returned as it comes, and is also stored for the next iteration.  For an eager
 * consumer, small batches are collected first, from as many iterations as it takes.
 *
 * Iterations that have too few rows to gain from batches are left to row_step.c.
 *
 * UNION remembers all rows in a table of groups.  As in core, that stays in memory whatever its
 * size: any iteration may have to look at any part of it.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"

#include "expr/functions/functions.h"
#include "node/explain.h"
#include "node/input.h"
#include "node/pace.h"
#include "ops/recursion/recursion.h"
#include "ops/recursion/row_step.h"
#include "store/hash/group_table.h"

/* A smaller table of groups is far from the most that one can hold. */
#define LARGE_TABLE_BYTES ((Size) 1 << 30)

/* An iteration that starts with at most so many rows is faster in core's nodes. */
#define MAX_NARROW_ROWS 3

/*
 * Core's nodes may have a hash table to build first, which a short tail would not repay.  They take
 * over after so many narrow iterations, and one more for so many rows that have gained from
 * batches.
 */
#define MIN_NARROW_ITERATIONS 8
#define ROWS_PER_NARROW_ITERATION 32

/*
 * A recursion that goes both ways builds its hash tables twice.  So batches wait until the time
 * that rows have saved, or are about to save, is that of reading so many rows for hwc's tables.
 */
#define HASHED_PER_PAST_ROW 3
#define HASHED_PER_COMING_ROW 8

/* Indexes into HwcNodeStats.sums */
enum
{
	STAT_ITERATIONS,
	STAT_ROW_ITERATIONS
};

typedef enum Phase
{
	STARTING,
	STEPPING_BY_BATCH,
	STEPPING_BY_ROW,
	FINISHED
} Phase;

typedef struct Recursion
{
	HwcNode node;
	HwcInput start;
	HwcInput step;
	HwcRowStep *row_step; /* NULL if the plan has none */
	Phase phase;
	HwcIteration iteration;
	int64 new_rows; /* of this iteration so far */

	/* Of all scans */
	int64 narrow_iterations;
	int64 wide_rows;
	bool repays_batches;

	/* For UNION */
	HwcGroupTable *seen;
	HwcBatch unseen;
	HwcScratch scratch;

	HwcCollector collected;
	HwcBatch *held; /* a large batch, which waits until the collected rows are returned */
	int64 returned; /* rows since the last restart */
} Recursion;

static const HwcRecursionPlan *
plan_of(const Recursion *recursion)
{
	return recursion->node.data;
}

static void
init_input(HwcInput *input, HwcNode *node, PlanState *child, int varno)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, child->plan->targetlist)
		columns = lappend(columns, makeVarFromTargetEntry(varno, lfirst(cell)));
	hwc_input_init(input, node, child, NIL, columns);
	hwc_stage_keep_forms(&input->stage, NULL);
}

static void
init_seen(Recursion *recursion, TupleDesc desc, const HwcStorage *types)
{
	HwcKey *keys = palloc(sizeof(HwcKey) * desc->natts);

	for (int k = 0; k < desc->natts; k++)
	{
		Oid equality = list_nth_oid(plan_of(recursion)->operators, k);

		hwc_function_check_rights(get_opcode(equality), GetUserId());
		hwc_key_init(&keys[k], equality, list_nth_oid(plan_of(recursion)->collations, k),
					 TupleDescAttr(desc, k)->atttypid, false);
	}
	recursion->seen = palloc(sizeof(HwcGroupTable));
	hwc_groups_init(recursion->seen, keys, desc->natts, types, desc->natts, 0);
	recursion->unseen.columns = palloc(sizeof(HwcColumn) * desc->natts);
	hwc_scratch_init(&recursion->scratch);
}

static void
begin(HwcNode *node, int eflags)
{
	Recursion *recursion = (Recursion *) node;
	PlanState *state = &node->css.ss.ps;
	TupleDesc desc = ExecGetResultType(state);
	HwcStorage *types = palloc(sizeof(HwcStorage) * desc->natts);

	for (int c = 0; c < desc->natts; c++)
		types[c] = hwc_storage_of(TupleDescAttr(desc, c)->atttypid);
	recursion->iteration = (HwcIteration){.desc = desc,
										  .working = hwc_work_table_create(types, desc->natts),
										  .next = hwc_work_table_create(types, desc->natts)};
	state->state->es_param_exec_vals[plan_of(recursion)->param].value =
		PointerGetDatum(&recursion->iteration);
	hwc_collector_init(&recursion->collected, types, desc->natts);
	if (plan_of(recursion)->operators != NIL)
		init_seen(recursion, desc, types);

	outerPlanState(node) = hwc_input_init_child(node, outerPlan(state->plan), eflags);
	innerPlanState(node) = hwc_input_init_child(node, innerPlan(state->plan), eflags);
	init_input(&recursion->start, node, outerPlanState(node), OUTER_VAR);
	init_input(&recursion->step, node, innerPlanState(node), INNER_VAR);
	if (plan_of(recursion)->row_step != NULL)
		recursion->row_step = hwc_row_step_create(
			plan_of(recursion)->row_step, &recursion->iteration, types, state->state, eflags);
	hwc_node_init_output(node, hwc_node_program(node, desc, NULL), NULL);
}

/* The rows that have not come before, or NULL if there are none. */
static HwcBatch *
drop_seen_rows(Recursion *recursion, const HwcBatch *rows)
{
	HwcGroupTable *seen = recursion->seen;
	HwcBatch *unseen = &recursion->unseen;
	uint32 before = seen->ngroups;
	uint32 groups[HWC_BATCH_ROWS];
	HwcRowNumber new_rows[HWC_BATCH_ROWS];
	HwcGroupKeys keys;

	if (hwc_groups_memory(seen) > LARGE_TABLE_BYTES &&
		hwc_groups_room(seen, MaxAllocHugeSize) < (uint32) rows->nrows)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("recursive query has too many distinct rows")));

	hwc_scratch_reset(&recursion->scratch);
	memcpy(unseen->columns, rows->columns, sizeof(HwcColumn) * seen->nkeys);
	hwc_groups_prepare(seen, unseen->columns, rows->nrows, NULL, &recursion->scratch, &keys);
	hwc_groups_find(seen, &keys, rows->nrows, groups, new_rows);

	unseen->nrows = (int) (seen->ngroups - before);
	for (int c = 0; c < seen->nkeys; c++)
		unseen->columns[c] = unseen->nrows == rows->nrows
								 ? rows->columns[c]
								 : hwc_column_gather(&rows->columns[c], new_rows, unseen->nrows,
													 &recursion->scratch);
	return unseen->nrows > 0 ? unseen : NULL;
}

static void
note_resources(Recursion *recursion)
{
	const HwcSpool *filled = &recursion->iteration.next->spool;
	HwcNodeStats *stats = &recursion->node.stats;

	stats->spills += filled->disk_bytes > 0;
	stats->disk_bytes += filled->disk_bytes;
	hwc_node_note_memory(&recursion->node,
						 filled->peak_memory + recursion->iteration.working->spool.peak_memory +
							 (recursion->seen ? hwc_groups_memory(recursion->seen) : 0));
}

static bool
prefers_rows(Recursion *recursion)
{
	int64 rows = recursion->new_rows;

	if (recursion->row_step == NULL)
		return false;
	if (rows > MAX_NARROW_ROWS)
	{
		recursion->repays_batches |=
			(double) (HASHED_PER_PAST_ROW * recursion->wide_rows + HASHED_PER_COMING_ROW * rows) >=
			plan_of(recursion)->hashed_rows;
		recursion->wide_rows += rows;
		return !recursion->repays_batches;
	}
	return recursion->node.stats.sums[STAT_ROW_ITERATIONS] > 0 ||
		   ++recursion->narrow_iterations >
			   MIN_NARROW_ITERATIONS + recursion->wide_rows / ROWS_PER_NARROW_ITERATION;
}

static Phase
step_by_row(Recursion *recursion)
{
	if (recursion->phase != STEPPING_BY_ROW)
		hwc_row_step_take_rows(recursion->row_step, recursion->iteration.next);
	hwc_row_step_restart(recursion->row_step, plan_of(recursion)->param);
	recursion->node.stats.sums[STAT_ROW_ITERATIONS]++;
	return STEPPING_BY_ROW;
}

static Phase
step_by_batch(Recursion *recursion)
{
	HwcIteration *iteration = &recursion->iteration;
	HwcWorkTable *spent = iteration->working;
	PlanState *step = recursion->step.child;

	if (recursion->phase == STEPPING_BY_ROW)
		hwc_row_step_give_rows(recursion->row_step, iteration->next);
	iteration->working = iteration->next;
	iteration->next = spent;
	step->chgParam = bms_add_member(step->chgParam, plan_of(recursion)->param);
	hwc_input_rescan(&recursion->step);
	return STEPPING_BY_BATCH;
}

/* Makes the new rows the working table, and starts the recursive term over. */
static Phase
begin_iteration(Recursion *recursion)
{
	/* The term runs at least once, since it may have rows that come from elsewhere. */
	bool is_finished = recursion->new_rows == 0 && recursion->phase != STARTING;

	if (recursion->phase != STEPPING_BY_ROW || is_finished)
	{
		note_resources(recursion);
		hwc_work_table_clear(recursion->iteration.working);
	}
	if (is_finished)
		return FINISHED;
	recursion->node.stats.sums[STAT_ITERATIONS]++;
	return prefers_rows(recursion) ? step_by_row(recursion) : step_by_batch(recursion);
}

static HwcBatch *
read_term(Recursion *recursion, bool eager)
{
	if (recursion->phase == STEPPING_BY_ROW)
		return hwc_row_step_next(recursion->row_step);
	return hwc_input_next(recursion->phase == STARTING ? &recursion->start : &recursion->step,
						  eager);
}

static HwcBatch *
next_rows(Recursion *recursion, bool eager)
{
	while (recursion->phase != FINISHED)
	{
		HwcBatch *rows = read_term(recursion, eager);

		CHECK_FOR_INTERRUPTS();
		if (rows == NULL)
		{
			recursion->phase = begin_iteration(recursion);
			recursion->new_rows = 0;
		}
		else if (recursion->seen == NULL || (rows = drop_seen_rows(recursion, rows)) != NULL)
		{
			if (recursion->phase == STEPPING_BY_ROW)
				hwc_row_step_keep(recursion->row_step);
			else
				hwc_work_table_add(recursion->iteration.next, rows);
			recursion->new_rows += rows->nrows;
			return rows;
		}
	}
	return NULL;
}

/*
 * The planner may have made the requests eager for a consumer that then stops, and an iteration can
 * take long.  So only a small share of the rows so far is collected.
 */
static HwcBatch *
collect_rows(Recursion *recursion)
{
	HwcCollector *collected = &recursion->collected;
	HwcBatch *rows;

	hwc_collector_clear(collected);
	do
	{
		if ((rows = next_rows(recursion, true)) == NULL)
			break;
		if (rows->nrows > HWC_MAX_COLLECTED_ROWS)
		{
			if (collected->batch.nrows == 0)
				return rows;
			recursion->held = rows;
			break;
		}
		hwc_collector_add(collected, rows);
	} while (!hwc_collector_is_full(collected) &&
			 collected->batch.nrows < recursion->returned / HWC_NEEDED_PER_SPARE);
	return collected->batch.nrows > 0 ? &collected->batch : NULL;
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	Recursion *recursion = (Recursion *) node;
	MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);
	HwcBatch *rows = recursion->held;

	recursion->held = NULL;
	if (rows == NULL)
		rows = eager ? collect_rows(recursion) : next_rows(recursion, false);
	recursion->returned += rows ? rows->nrows : 0;
	MemoryContextSwitchTo(caller);
	return rows;
}

static void
forget_rows(HwcNode *node)
{
	Recursion *recursion = (Recursion *) node;

	hwc_work_table_clear(recursion->iteration.working);
	hwc_work_table_clear(recursion->iteration.next);
	if (recursion->row_step)
		hwc_row_step_clear(recursion->row_step);
	if (recursion->seen)
		hwc_groups_clear(recursion->seen);
}

static void
rescan(HwcNode *node)
{
	Recursion *recursion = (Recursion *) node;

	forget_rows(node);
	recursion->held = NULL;
	recursion->returned = recursion->new_rows = 0;
	recursion->phase = STARTING;
	hwc_input_rescan(&recursion->start);

	/* The executor does not know of core's nodes here, so what it does for children is up to us. */
	if (recursion->row_step && node->css.ss.ps.chgParam != NULL)
		UpdateChangedParamSet(recursion->row_step->plan, node->css.ss.ps.chgParam);
}

static void
shut_down(HwcNode *node)
{
	if (((Recursion *) node)->row_step)
		ExecShutdownNode(((Recursion *) node)->row_step->plan);
}

static void
end(HwcNode *node)
{
	forget_rows(node);
	if (((Recursion *) node)->row_step)
		ExecEndNode(((Recursion *) node)->row_step->plan);
}

static void
explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	ExplainPropertyInteger("Iterations", NULL, stats->sums[STAT_ITERATIONS], es);
	if (stats->sums[STAT_ROW_ITERATIONS] > 0)
		ExplainPropertyInteger("Row-by-Row Iterations", NULL, stats->sums[STAT_ROW_ITERATIONS], es);
	hwc_explain_resources(stats, es);
}

const HwcNodeMethods hwc_recursive_union_methods = {
	.size = sizeof(Recursion),
	.begin = begin,
	.produce = produce,
	.rescan = rescan,
	.end = end,
	.shared_detach = shut_down,
	.explain_run = explain_run,
};
