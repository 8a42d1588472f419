/*
 * exec.c
 *	  HwcRecursiveUnion: runs the outer child once, and then the inner until it gives no new row.
 *
 * Each batch is returned as it comes, and is also stored for the next iteration.  For an eager
 * consumer, small batches are collected first, from as many iterations as it takes.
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
#include "ops/recursion/work_table.h"
#include "store/hash/group_table.h"

/* A smaller table of groups is far from the most that one can hold. */
#define LARGE_TABLE_BYTES ((Size) 1 << 30)

/* Indexes into HwcNodeStats.sums */
enum
{
	STAT_ITERATIONS
};

typedef struct Recursion
{
	HwcNode node;
	HwcInput start;
	HwcInput step;
	HwcInput *input; /* the one that is being read; NULL at the end */
	HwcIteration iteration;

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
	recursion->input = &recursion->start;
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

/* Makes the new rows the working table, and starts the inner child over.  False if there are none.
 */
static bool
begin_iteration(Recursion *recursion)
{
	HwcIteration *iteration = &recursion->iteration;
	HwcWorkTable *spent = iteration->working;
	PlanState *step = recursion->step.child;

	note_resources(recursion);
	hwc_work_table_clear(spent);

	/* The inner child runs at least once, since it may have rows that come from elsewhere. */
	if (recursion->input == &recursion->step && hwc_work_table_is_empty(iteration->next))
		return false;
	iteration->working = iteration->next;
	iteration->next = spent;
	step->chgParam = bms_add_member(step->chgParam, plan_of(recursion)->param);
	hwc_input_rescan(&recursion->step);
	recursion->node.stats.sums[STAT_ITERATIONS]++;
	return true;
}

static HwcBatch *
next_rows(Recursion *recursion, bool eager)
{
	while (recursion->input != NULL)
	{
		HwcBatch *rows = hwc_input_next(recursion->input, eager);

		CHECK_FOR_INTERRUPTS();
		if (rows == NULL)
			recursion->input = begin_iteration(recursion) ? &recursion->step : NULL;
		else if (recursion->seen == NULL || (rows = drop_seen_rows(recursion, rows)) != NULL)
		{
			hwc_work_table_add(recursion->iteration.next, rows);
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
	if (recursion->seen)
		hwc_groups_clear(recursion->seen);
}

static void
rescan(HwcNode *node)
{
	Recursion *recursion = (Recursion *) node;

	forget_rows(node);
	recursion->held = NULL;
	recursion->returned = 0;
	recursion->input = &recursion->start;
	hwc_input_rescan(&recursion->start);
}

static void
explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	ExplainPropertyInteger("Iterations", NULL, stats->sums[STAT_ITERATIONS], es);
	hwc_explain_resources(stats, es);
}

const HwcNodeMethods hwc_recursive_union_methods = {
	.size = sizeof(Recursion),
	.begin = begin,
	.produce = produce,
	.rescan = rescan,
	.end = forget_rows,
	.explain_run = explain_run,
};
