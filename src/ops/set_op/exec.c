/*
 * exec.c
 *	  HwcSetOp: INTERSECT and EXCEPT by counting each side's rows in a table of groups.
 *
 * The outer operand's rows form the groups.  The inner operand's only look theirs up, so they take
 * no memory.  Each row has a last column that names its side, since the grouper may spill it and
 * bring it back in a later pass.  The counts of a pass say how often each of its groups is
 * returned.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "expr/functions/functions.h"
#include "machine/phase.h"
#include "node/explain.h"
#include "node/input.h"
#include "ops/agg/grouper.h"
#include "ops/set_op/set_op.h"

enum
{
	OUTER_SIDE,
	INNER_SIDE,
	SIDES
};

typedef struct SetOpNode
{
	HwcNode node;
	HwcInput inputs[SIDES];
	int nkeys;

	/* A group's state has an int64 for each side with ALL, and otherwise just a bool. */
	bool counts_rows;
	HwcGrouper grouper;
	HwcColumn *columns; /* room for the grouper's input */

	bool filled;   /* have the operands been read since the last restart? */
	bool reusable; /* are all groups in memory, for a rescan to return again? */
	uint32 next_group;
	int64 copies_returned; /* of that group */

	Bitmapset *used_keys;
	HwcBatch batch;
	HwcScratch scratch;
} SetOpNode;

static inline char *
state_of(const HwcGroupTable *table, uint32 group)
{
	return table->records->data + group * table->record_size + table->state_offset;
}

static void
count_rows(void *arg, HwcGroupedRows *rows)
{
	SetOpNode *set_op = arg;
	HwcGroupTable *table = &set_op->grouper.table;
	HwcColumn sides = rows->columns[set_op->nkeys];
	HwcRowNumber found[HWC_BATCH_ROWS];
	int nfound = 0;

	hwc_scratch_reset(&set_op->scratch);
	hwc_column_flatten(&sides, rows->n, &set_op->scratch);
	for (int i = 0; i < rows->n; i++)
	{
		found[nfound] = i;
		nfound += rows->groups[i] != HWC_NO_GROUP;
	}
	for (int i = 0; i < nfound; i++)
	{
		char *state = state_of(table, rows->groups[found[i]]);

		if (set_op->counts_rows)
			((int64 *) state)[sides.values[found[i]]]++;
		else
			((bool *) state)[sides.values[found[i]]] = true;
	}
}

static inline int64
copies_of(SetOpCmd command, const char *state)
{
	const int64 *counts = (const int64 *) state;
	const bool *seen = (const bool *) state;

	switch (command)
	{
		case SETOPCMD_INTERSECT:
			return seen[OUTER_SIDE] & seen[INNER_SIDE];
		case SETOPCMD_EXCEPT:
			return seen[OUTER_SIDE] & !seen[INNER_SIDE];
		case SETOPCMD_INTERSECT_ALL:
			return Min(counts[OUTER_SIDE], counts[INNER_SIDE]);
		case SETOPCMD_EXCEPT_ALL:
			return Max(counts[OUTER_SIDE] - counts[INNER_SIDE], 0);
	}
	pg_unreachable();
}

static void
init_input(SetOpNode *set_op, int side, PlanState *child)
{
	List *keys = NIL;

	for (int k = 0; k < set_op->nkeys; k++)
		keys = lappend(keys, makeVarFromTargetEntry(side == OUTER_SIDE ? OUTER_VAR : INNER_VAR,
													list_nth(child->plan->targetlist, k)));
	hwc_input_init(&set_op->inputs[side], &set_op->node, child, NIL, keys);
	hwc_stage_keep_forms(&set_op->inputs[side].stage, NULL);
}

static void
init_grouper(SetOpNode *set_op, TupleDesc desc)
{
	const HwcSetOpPlan *data = hwc_set_op_plan(&set_op->node);
	const Plan *plan = set_op->node.css.ss.ps.plan;
	HwcGrouper *grouper = &set_op->grouper;
	int nkeys = set_op->nkeys;
	HwcStorage *types = palloc(sizeof(HwcStorage) * (nkeys + 1));
	HwcKey *keys = palloc(sizeof(HwcKey) * nkeys);

	for (int k = 0; k < nkeys; k++)
	{
		Oid equality = list_nth_oid(data->operators, k);
		Oid type = TupleDescAttr(desc, k)->atttypid;

		hwc_function_check_rights(get_opcode(equality), GetUserId());
		hwc_key_init(&keys[k], equality, list_nth_oid(data->collations, k), type, false);
		types[k] = hwc_storage_of(type);
	}
	types[nkeys] = hwc_storage_of(BOOLOID);
	hwc_grouper_init(grouper, keys, nkeys, nkeys, types, nkeys + 1,
					 SIDES * (set_op->counts_rows ? sizeof(int64) : sizeof(bool)), count_rows,
					 set_op);
	grouper->limit = get_hash_memory_limit();
	grouper->expected_rows = outerPlan(plan)->plan_rows + innerPlan(plan)->plan_rows;
	grouper->expected_rows /= Max(set_op->node.common.partitions, 1);
	grouper->expected_groups = data->groups / Max(set_op->node.common.partitions, 1);
	grouper->by_partition = set_op->node.common.partitions > 0;
	grouper->stats = &set_op->node.stats;
}

static void
begin(HwcNode *node, int eflags)
{
	SetOpNode *set_op = (SetOpNode *) node;
	const HwcSetOpPlan *data = hwc_set_op_plan(node);
	Plan *plan = node->css.ss.ps.plan;
	HwcProgram *program;
	TupleDesc desc;

	outerPlanState(node) = hwc_input_init_child(node, outerPlan(plan), eflags);
	innerPlanState(node) = hwc_input_init_child(node, innerPlan(plan), eflags);
	desc = ExecGetResultType(outerPlanState(node));

	set_op->nkeys = list_length(data->operators);
	set_op->counts_rows =
		data->command == SETOPCMD_INTERSECT_ALL || data->command == SETOPCMD_EXCEPT_ALL;
	set_op->columns = palloc(sizeof(HwcColumn) * (set_op->nkeys + 1));
	init_input(set_op, OUTER_SIDE, outerPlanState(node));
	init_input(set_op, INNER_SIDE, innerPlanState(node));
	init_grouper(set_op, desc);

	/* Before PostgreSQL 18 a flag follows the keys, which no parent looks at. */
	set_op->batch.columns = palloc(sizeof(HwcColumn) * desc->natts);
	for (int c = 0; c < desc->natts; c++)
		set_op->batch.columns[c] = hwc_null_column;
	program = hwc_node_program(node, desc, NULL);
	set_op->used_keys = bms_del_member(
		hwc_program_columns(program, (Node *) hwc_node_output_exprs(node)), set_op->nkeys);
	hwc_node_init_output(node, program, NULL);
	hwc_scratch_init(&set_op->scratch);
}

/* Returns whether the operand had any row. */
static bool
read_operand(SetOpNode *set_op, int side)
{
	Datum sides[HWC_BATCH_ROWS];
	int nsides = 0;
	const HwcBatch *batch;

	while ((batch = hwc_input_next(&set_op->inputs[side], true)) != NULL)
	{
		while (nsides < batch->nrows)
			sides[nsides++] = side;
		memcpy(set_op->columns, batch->columns, sizeof(HwcColumn) * set_op->nkeys);
		set_op->columns[set_op->nkeys] = (HwcColumn){sides};
		hwc_grouper_add(&set_op->grouper, set_op->columns, batch->nrows);
	}
	return nsides > 0;
}

static void
fill(SetOpNode *set_op)
{
	if (read_operand(set_op, OUTER_SIDE))
	{
		hwc_grouper_close(&set_op->grouper);
		read_operand(set_op, INNER_SIDE);
	}
	hwc_grouper_finish(&set_op->grouper);
	set_op->filled = true;
	set_op->reusable = set_op->grouper.pending == NIL;
}

/* Lists each of the next groups as often as it is returned, counting from the first of them. */
static int
list_copies(SetOpNode *set_op, HwcRowNumber *rows)
{
	const HwcGroupTable *table = &set_op->grouper.table;
	SetOpCmd command = hwc_set_op_plan(&set_op->node)->command;
	uint32 first = set_op->next_group;
	int ngroups = (int) Min(table->ngroups - first, HWC_BATCH_ROWS);
	int64 returned = set_op->copies_returned;
	int group;
	int n = 0;

	for (group = 0; group < ngroups && n < HWC_BATCH_ROWS; group++)
	{
		int64 copies = copies_of(command, state_of(table, first + group)) - returned;

		if (copies > HWC_BATCH_ROWS - n)
		{
			for (; n < HWC_BATCH_ROWS; returned++)
				rows[n++] = group;
			break;
		}
		rows[n] = group;
		for (int i = 1; i < copies; i++)
			rows[n + i] = group;
		n += (int) copies;
		returned = 0;
	}
	set_op->next_group = first + group;
	set_op->copies_returned = returned;
	return n;
}

/* NULL if none of the next groups is returned. */
static HwcBatch *
next_groups(SetOpNode *set_op)
{
	HwcRowNumber rows[HWC_BATCH_ROWS];
	uint32 first = set_op->next_group;
	int n = list_copies(set_op, rows);

	if (n == 0)
		return NULL;
	hwc_mark_phase(HWC_PHASE_OUTPUT);
	hwc_scratch_reset(&set_op->scratch);
	for (int k = -1; (k = bms_next_member(set_op->used_keys, k)) >= 0;)
	{
		HwcColumn keys =
			hwc_groups_column(&set_op->grouper.table, k, first, rows[n - 1] + 1, &set_op->scratch);

		set_op->batch.columns[k] = hwc_column_gather(&keys, rows, n, &set_op->scratch);
	}
	set_op->batch.nrows = n;
	return &set_op->batch;
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	SetOpNode *set_op = (SetOpNode *) node;
	MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);
	HwcBatch *batch = NULL;

	if (!set_op->filled)
		fill(set_op);
	while (batch == NULL)
	{
		CHECK_FOR_INTERRUPTS();
		if (set_op->next_group < set_op->grouper.table.ngroups)
			batch = next_groups(set_op);
		else if (hwc_grouper_next_pass(&set_op->grouper))
			set_op->next_group = 0;
		else
			break;
	}
	hwc_node_note_memory(node, set_op->grouper.peak_memory);
	MemoryContextSwitchTo(caller);
	return batch;
}

static void
rescan(HwcNode *node)
{
	SetOpNode *set_op = (SetOpNode *) node;

	set_op->next_group = 0;
	set_op->copies_returned = 0;
	if (!set_op->filled || (set_op->reusable && outerPlanState(node)->chgParam == NULL &&
							innerPlanState(node)->chgParam == NULL))
		return;
	hwc_grouper_reset(&set_op->grouper);
	set_op->filled = false;
	for (int side = 0; side < SIDES; side++)
		hwc_input_rescan(&set_op->inputs[side]);
}

static void
end(HwcNode *node)
{
	hwc_grouper_reset(&((SetOpNode *) node)->grouper);
}

static void
explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	static const char *const commands[] = {[SETOPCMD_INTERSECT] = "Intersect",
										   [SETOPCMD_INTERSECT_ALL] = "Intersect All",
										   [SETOPCMD_EXCEPT] = "Except",
										   [SETOPCMD_EXCEPT_ALL] = "Except All"};

	ExplainPropertyText("Command", commands[hwc_set_op_plan(node)->command], es);
}

static void
explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	hwc_explain_resources(stats, es);
}

const HwcNodeMethods hwc_set_op_methods = {
	.size = sizeof(SetOpNode),
	.begin = begin,
	.produce = produce,
	.rescan = rescan,
	.end = end,
	.explain_plan = explain_plan,
	.explain_run = explain_run,
};
