/*
 * exec.c
 *	  Joins each row of a child with the rows of its sets.
 *
 * The input's batches have the carried columns and then the calls' inputs.  A node without a child
 * computes one such row itself.  The node's own batches have the sets' columns and then the carried
 * ones.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "node/explain.h"
#include "node/input.h"
#include "ops/expand/expand.h"
#include "ops/expand/expander.h"
#include "ops/substitute.h"
#include "vector/key_filter.h"

/* In place of a result of the expander, for a row that has no match */
#define NO_RESULT HWC_BATCH_ROWS

/* A batch of matches may be interleaved with a batch of unmatched rows. */
#define MAX_READY (2 * HWC_BATCH_ROWS)

/* Rows of the input and results of the expander, side by side. */
typedef struct Pairs
{
	HwcBatch batch;
	struct ExpandNode *node;
	const HwcRowNumber *owners;
	const HwcRowNumber *results; /* NULL if they are all of the expander's */
	HwcScratch scratch;
} Pairs;

typedef struct LeftJoin
{
	HwcStage condition;
	int unsettled; /* the input's rows before this have been listed as ready */
	bool is_matching;

	/* Joined rows, of which those from "returned" on are still to be returned */
	HwcRowNumber owners[MAX_READY];
	HwcRowNumber results[MAX_READY];
	int nready;
	int returned;
	Pairs joined;
} LeftJoin;

typedef struct ExpandNode
{
	HwcNode node;
	HwcInput input;		/* without a child, just its stage */
	HwcBatch empty_row; /* which that stage then gets */
	const HwcBatch *outer;
	int ncarried;
	int ncolumns;
	HwcExpander expander;
	Pairs pairs;
	LeftJoin *left;
} ExpandNode;

static HwcColumn
gather_results(Pairs *pairs, int c)
{
	HwcExpander *expander = &pairs->node->expander;
	int n = pairs->batch.nrows;
	HwcRowNumber *rows = hwc_scratch_array(&pairs->scratch, HwcRowNumber, n);
	bool *nulls = hwc_scratch_array(&pairs->scratch, bool, n);
	HwcColumn column;

	if (expander->count == 0)
		return hwc_null_column;
	for (int i = 0; i < n; i++)
		rows[i] = pairs->results[i] == NO_RESULT ? 0 : pairs->results[i];
	column = hwc_expander_column(expander, c);
	column = hwc_column_gather(&column, rows, n, &pairs->scratch);
	for (int i = 0; i < n; i++)
		nulls[i] = pairs->results[i] == NO_RESULT || hwc_is_null(&column, i);
	column.nulls = nulls;
	return column;
}

static void
load_column(HwcBatch *batch, int c, const HwcRowNumber *rows, int n)
{
	Pairs *pairs = (Pairs *) batch;
	ExpandNode *node = pairs->node;
	int carried = c - node->expander.ncolumns;

	if (hwc_column_is_set(&batch->columns[c]))
		return;
	if (carried >= 0)
		batch->columns[c] = hwc_column_gather(&node->outer->columns[carried], pairs->owners,
											  batch->nrows, &pairs->scratch);
	else if (pairs->results != NULL)
		batch->columns[c] = gather_results(pairs, c);
	else
		batch->columns[c] = hwc_expander_column(&node->expander, c);
}

static void
init_pairs(Pairs *pairs, ExpandNode *node)
{
	*pairs = (Pairs){
		.batch = {.columns = palloc(sizeof(HwcColumn) * node->ncolumns), .load = load_column},
		.node = node};
	hwc_scratch_init(&pairs->scratch);
}

static HwcBatch *
set_pairs(Pairs *pairs, const HwcRowNumber *owners, const HwcRowNumber *results, int n)
{
	hwc_scratch_reset(&pairs->scratch);
	memset(pairs->batch.columns, 0, sizeof(HwcColumn) * pairs->node->ncolumns);
	pairs->batch.nrows = n;
	pairs->owners = owners;
	pairs->results = results;
	return &pairs->batch;
}

static List *
column_exprs(const HwcNode *node)
{
	return list_concat_copy(hwc_expand_plan(node)->columns, hwc_expand_plan(node)->carried);
}

/* A scan's Vars already name the right columns, and stay as EXPLAIN needs them in subplans. */
static Node *
name_columns(Node *expr, HwcNode *node)
{
	List *columns = column_exprs(node);
	List *vars = NIL;
	ListCell *cell;

	if (outerPlanState(node) == NULL)
		return expr;
	foreach(cell, columns)
		vars = lappend(vars, makeVar(OUTER_VAR, (AttrNumber) (foreach_current_index(cell) + 1),
									 exprType(lfirst(cell)), exprTypmod(lfirst(cell)),
									 exprCollation(lfirst(cell)), 0));
	return hwc_substitute(expr, columns, vars);
}

/* The expressions, with NULL in place of those whose columns are not used. */
static List *
used_among(List *exprs, int first_column, const Bitmapset *used)
{
	ListCell *cell;

	exprs = list_copy(exprs);
	foreach(cell, exprs)
		if (!bms_is_member(first_column + foreach_current_index(cell), used))
			lfirst(cell) = NULL;
	return exprs;
}

static void
init_input(ExpandNode *expand, const Bitmapset *used)
{
	HwcNode *node = &expand->node;
	const HwcExpandPlan *plan = hwc_expand_plan(node);
	List *outputs = list_concat(used_among(plan->carried, expand->expander.ncolumns, used),
								expand->expander.input_exprs);

	if (outerPlanState(node) == NULL)
	{
		expand->empty_row.nrows = 1;
		hwc_stage_init(&expand->input.stage, hwc_node_program(node, NULL, NULL), NIL, outputs);
		hwc_stage_feed(&expand->input.stage, &expand->empty_row);
		return;
	}
	hwc_input_init(&expand->input, node, outerPlanState(node), NIL, outputs);
	hwc_stage_keep_forms(&expand->input.stage, NULL);
	expand->input.harmless = plan->outer_harmless;
}

static void
begin(HwcNode *node, int eflags)
{
	ExpandNode *expand = (ExpandNode *) node;
	const HwcExpandPlan *plan = hwc_expand_plan(node);
	Plan *child = outerPlan(hwc_node_plan(node));
	HwcProgram *program = hwc_node_program(node, ExecTypeFromExprList(column_exprs(node)), NULL);
	List *conditions;
	Bitmapset *used;

	if (child != NULL)
		outerPlanState(node) = hwc_input_init_child(node, child, eflags);
	conditions = (List *) name_columns((Node *) plan->conditions, node);
	hwc_node_init_output(node, program, name_columns);
	used = bms_join(hwc_stage_columns(&node->output),
					hwc_program_columns(program, (Node *) conditions));

	hwc_expander_init(&expand->expander, plan->calls, plan->has_ordinality, used,
					  node->css.ss.ps.state);
	if (plan->has_cache)
		expand->expander.cache =
			hwc_set_cache_create(expand->expander.input_exprs, used_among(plan->columns, 0, used),
								 plan->replaces_memoize);
	init_input(expand, used);
	expand->ncarried = list_length(plan->carried);
	expand->ncolumns = expand->expander.ncolumns + expand->ncarried;
	init_pairs(&expand->pairs, expand);
	if (plan->type != JOIN_LEFT)
		return;
	expand->left = palloc0(sizeof(LeftJoin));
	hwc_stage_init(&expand->left->condition, program, conditions, NIL);
	init_pairs(&expand->left->joined, expand);
}

static bool
fetch_outer(ExpandNode *expand, bool eager)
{
	expand->outer = outerPlanState(expand) ? hwc_input_next(&expand->input, eager)
										   : hwc_stage_next(&expand->input.stage, true);
	if (expand->outer == NULL)
	{
		hwc_expander_stop(&expand->expander);
		return false;
	}
	hwc_expander_feed(&expand->expander, expand->outer->columns + expand->ncarried,
					  expand->outer->nrows);
	if (expand->left)
		expand->left->unsettled = 0;
	return true;
}

/* The next rows of the sets, which may be none.  NULL at the end. */
static HwcBatch *
next_pairs(ExpandNode *expand, bool eager)
{
	HwcExpander *expander = &expand->expander;
	int n;

	CHECK_FOR_INTERRUPTS();
	if (hwc_expander_is_done(expander) && !fetch_outer(expand, eager))
		return NULL;
	n = hwc_expander_next(expander, eager);
	expand->node.stats.sums[HWC_EXPAND_STAT_COMPUTED_SETS] = expander->computed_sets;
	if (expander->cache)
		hwc_node_note_memory(&expand->node, hwc_set_cache_memory(expander->cache));
	return set_pairs(&expand->pairs, expander->owners, NULL, n);
}

static inline void
add_ready(LeftJoin *left, int owner, int result)
{
	left->owners[left->nready] = (HwcRowNumber) owner;
	left->results[left->nready++] = (HwcRowNumber) result;
	left->unsettled = owner + 1;
}

/* The rows before "end" will find no further match. */
static inline void
settle_rows(LeftJoin *left, int end)
{
	while (left->unsettled < end)
		add_ready(left, left->unsettled, NO_RESULT);
}

/*
 * Takes one step: lists the next pairs that pass the conditions, or the rows that are left without
 * any, or fetches more pairs.  Returns false at the end.
 */
static bool
find_matches(ExpandNode *expand, bool eager)
{
	LeftJoin *left = expand->left;
	HwcStage *condition = &left->condition;
	HwcBatch *pairs;

	if (!left->is_matching)
	{
		if ((pairs = next_pairs(expand, eager)) == NULL)
			return false;
		hwc_stage_feed(condition, pairs);
		left->is_matching = true;
	}
	if (hwc_stage_next(condition, eager))
		for (int i = 0; i < condition->result.nrows; i++)
		{
			int result = condition->result_rows[i];

			settle_rows(left, expand->expander.owners[result]);
			add_ready(left, expand->expander.owners[result], result);
		}
	else
	{
		settle_rows(left, expand->expander.row);
		left->is_matching = false;
	}
	expand->node.stats.sums[HWC_EXPAND_STAT_CONDITION_REMOVED] += condition->removed;
	condition->removed = 0;
	return true;
}

static HwcBatch *
produce_left_join(ExpandNode *expand, bool eager)
{
	LeftJoin *left = expand->left;
	int first;

	while (left->returned == left->nready)
	{
		left->returned = left->nready = 0;
		if (!find_matches(expand, eager))
			return NULL;
	}
	first = left->returned;
	left->returned = Min(left->nready, first + HWC_BATCH_ROWS);
	return set_pairs(&left->joined, left->owners + first, left->results + first,
					 left->returned - first);
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	ExpandNode *expand = (ExpandNode *) node;
	HwcBatch *pairs;

	if (expand->left)
		return produce_left_join(expand, eager);
	do
		pairs = next_pairs(expand, eager);
	while (pairs != NULL && pairs->nrows == 0);
	return pairs;
}

static bool
pass_filter_on(HwcNode *node, HwcKeyFilter *filter, List *keys)
{
	ExpandNode *expand = (ExpandNode *) node;
	List *child_keys = NIL;
	ListCell *cell;

	foreach(cell, keys)
	{
		int carried = lfirst_node(Var, cell)->varattno - 1 - expand->expander.ncolumns;

		if (carried < 0 || !IsA(list_nth(hwc_expand_plan(node)->carried, carried), Var))
			return false;
		child_keys = lappend(child_keys, list_nth(hwc_expand_plan(node)->carried, carried));
	}
	hwc_input_pass_filter(&expand->input, filter, child_keys);
	return true;
}

static void
rescan(HwcNode *node)
{
	ExpandNode *expand = (ExpandNode *) node;

	hwc_expander_stop(&expand->expander);
	if (expand->left)
	{
		hwc_stage_reset(&expand->left->condition);
		expand->left->returned = expand->left->nready = 0;
		expand->left->is_matching = false;
	}
	if (outerPlanState(node))
		hwc_input_rescan(&expand->input);
	else
	{
		hwc_stage_reset(&expand->input.stage);
		hwc_stage_feed(&expand->input.stage, &expand->empty_row);
	}
}

static void
end(HwcNode *node)
{
	hwc_expander_stop(&((ExpandNode *) node)->expander);
}

static void
explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	const HwcExpandPlan *plan = hwc_expand_plan(node);
	List *functions = NIL;
	ListCell *cell;

	if (node->op == &hwc_function_join_operator)
		hwc_explain_join_type(plan->type, es);
	foreach(cell, plan->calls)
	{
		Node *call = lfirst(cell);

		if (!IsA(call, List))
			functions =
				lappend(functions,
						IsA(call, RangeTblFunction) ? ((RangeTblFunction *) call)->funcexpr : call);
	}
	if (functions != NIL)
		ExplainPropertyText("Function Call",
							hwc_explain_deparse(node, (Node *) functions, ancestors, es), es);
	else
		ExplainPropertyInteger("Values Rows", NULL, list_length(linitial(plan->calls)), es);
	hwc_explain_conditions(node, "Join Filter", plan->conditions, ancestors, es);
}

static void
explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	if (hwc_expand_plan(node)->conditions != NIL)
		hwc_explain_removed(node, "Rows Removed by Join Filter",
							(double) stats->sums[HWC_EXPAND_STAT_CONDITION_REMOVED], es);
	if (!hwc_expand_plan(node)->has_cache)
		return;
	ExplainPropertyInteger("Computed Sets", NULL, stats->sums[HWC_EXPAND_STAT_COMPUTED_SETS], es);
	hwc_explain_resources(stats, es);
}

const HwcNodeMethods hwc_expand_methods = {
	.size = sizeof(ExpandNode),
	.begin = begin,
	.produce = produce,
	.pass_filter_on = pass_filter_on,
	.rescan = rescan,
	.end = end,
	.explain_plan = explain_plan,
	.explain_run = explain_run,
};
