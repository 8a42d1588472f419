/*
 * exec.c
 *	  HwcSubquery: runs core's plan for each call, until one pass for all keys is the better buy.
 *
 * Core's SubPlan calls it by setting the parameters, rescanning it and reading its rows.  At
 * first those are the rows of core's plan.  After the pass it gets one row or none, from which it
 * concludes what all of them would have shown.  An expression of hwc's asks for a batch of calls
 * instead.
 *
 * Calls are charged by the model and by the pages and rows that they read, never by the clock, so
 * the same data always lead to the same choice.  The answers last until a parameter changes that is
 * not one of the call's.  Everything lives in the query's memory context.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "inspect/inspect.h"
#include "machine/figures.h"
#include "node/explain.h"
#include "ops/subquery/answers.h"

/* The calls that the planner still expects are believed up to this many times those so far. */
#define CREDIT 3

/* A call through an index is taken to cost at most this many times what its pages and rows show. */
#define UNSEEN_WORK 3

/* Indexes into the node's sums */
enum
{
	PASSES,
	CALLS_BEFORE_PASSES,
	CALLS_TO_CORE
};

typedef struct SubqueryNode
{
	HwcNode node;
	HwcSubquery methods;
	List *inputs; /* the Params of a call: what it seeks if that is passed, and its arguments */
	Bitmapset *parameters;
	HwcStorage *input_types;

	HwcInput pass;
	bool pass_was_read;
	HwcAnswers *answers;
	HwcReadiness readiness;

	/* What core's plan has done since the answers were last dropped */
	int64 calls;
	int64 pages;
	int64 rows;
	bool has_finished_call;

	/* The current call from core's SubPlan */
	enum
	{
		CALL_IS_NEW,
		CALL_IS_FORWARDED,
		CALL_IS_ANSWERED
	} call;
	bool knows_inputs; /* an ANY may not have said what it seeks */
	HwcScratch scratch;
} SubqueryNode;

static bool
is_hashed(const HwcNode *node)
{
	return innerPlan(hwc_node_plan(node)) == NULL;
}

static double
average_call_ns(const SubqueryNode *subquery)
{
	const HwcSubqueryPlan *plan = hwc_subquery_plan(&subquery->node);
	const double *figures = hwc_figures()->values;
	double seen_ns =
		figures[HWC_FIG_INDEX_SEARCH] +
		((double) subquery->pages * (figures[HWC_FIG_BUFFER] + figures[HWC_FIG_MEMORY_LATENCY]) +
		 (double) subquery->rows * figures[HWC_FIG_STORE_ROW]) /
			(double) Max(subquery->calls, 1);

	return Max(seen_ns,
			   plan->is_indexed ? Min(plan->call_ns, UNSEEN_WORK * seen_ns) : plan->call_ns);
}

static bool
pass_pays(const SubqueryNode *subquery)
{
	const HwcSubqueryPlan *plan = hwc_subquery_plan(&subquery->node);
	double calls = (double) subquery->calls + 1;

	if (is_hashed(&subquery->node))
		return true;

	/* Reading rows that no call needs could make a transaction fail that would have committed. */
	if (IsolationIsSerializable() && !(plan->call_reads_all && subquery->has_finished_call))
		return false;
	if (plan->may_be_endless && !subquery->has_finished_call)
		return false;
	return Max(calls, Min(plan->expected_calls, CREDIT * calls)) * average_call_ns(subquery) >=
		   plan->pass_ns;
}

static void
restart_pass(SubqueryNode *subquery)
{
	if (subquery->pass_was_read)
		hwc_input_rescan(&subquery->pass);
	subquery->pass_was_read = false;
}

static void
run_pass(SubqueryNode *subquery)
{
	HwcNode *node = &subquery->node;
	MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);

	restart_pass(subquery);
	subquery->pass_was_read = true;
	subquery->readiness = hwc_answers_fill(subquery->answers, &subquery->pass);
	node->stats.sums[PASSES]++;
	node->stats.sums[CALLS_BEFORE_PASSES] += subquery->calls;
	MemoryContextSwitchTo(caller);
}

static SubqueryNode *
node_of_methods(HwcSubquery *methods)
{
	return (SubqueryNode *) ((char *) methods - offsetof(SubqueryNode, methods));
}

/* These two do for a batch of calls what ExecProcNode() and the node layer do for a row. */
static void
enter_node(HwcNode *node)
{
	node->stats.executions = 1;
	if (node->css.ss.ps.instrument)
		InstrStartNode(node->css.ss.ps.instrument);
	if (node->observer)
		node->observer(node, true);
}

static void
leave_node(HwcNode *node, int rows)
{
	node->stats.rows += rows;
	if (node->observer)
		node->observer(node, false);
	if (node->css.ss.ps.instrument)
		InstrStopNode(node->css.ss.ps.instrument, rows);
}

static HwcReadiness
prepare(HwcSubquery *methods, bool speculative)
{
	SubqueryNode *subquery = node_of_methods(methods);
	PlanState *state = &subquery->node.css.ss.ps;

	if (state->chgParam != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(state->state->es_query_cxt);

		ExecReScan(state);
		MemoryContextSwitchTo(caller);
	}
	if (subquery->readiness == HWC_SUBQUERY_UNREADY && !speculative && pass_pays(subquery))
	{
		enter_node(&subquery->node);
		run_pass(subquery);
		leave_node(&subquery->node, 0);
	}
	return subquery->readiness;
}

static int
answer(HwcSubquery *methods, HwcColumn *inputs, int n, bool speculative, HwcScratch *scratch,
	   HwcColumn *result, HwcRowNumber *left)
{
	SubqueryNode *subquery = node_of_methods(methods);
	int nleft;

	enter_node(&subquery->node);
	nleft = hwc_answers_find(subquery->answers, inputs, n, speculative, scratch, result, left);
	leave_node(&subquery->node, n - nleft);
	return nleft;
}

HwcSubquery *
hwc_subquery_of(PlanState *top)
{
	HwcNode *node = top ? hwc_node_of(top) : NULL;

	return node && node->op == &hwc_subquery_operator ? &((SubqueryNode *) node)->methods : NULL;
}

static void
init_pass(SubqueryNode *subquery)
{
	HwcNode *node = &subquery->node;
	PlanState *pass = is_hashed(node) ? outerPlanState(node) : innerPlanState(node);
	Bitmapset *used = hwc_attributes_of((Node *) hwc_subquery_plan(node)->columns, OUTER_VAR);
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, pass->plan->targetlist)
		columns =
			lappend(columns, is_hashed(node) || bms_is_member(foreach_current_index(cell) + 1, used)
								 ? makeVarFromTargetEntry(is_hashed(node) ? OUTER_VAR : INNER_VAR,
														  lfirst(cell))
								 : NULL);
	hwc_input_init(&subquery->pass, node, pass, NIL, columns);
	hwc_stage_keep_forms(&subquery->pass.stage, NULL);

	/* Core's own hash table has no limit either, and one on disk would be slower than that. */
	subquery->answers = hwc_answers_create(node, ExecGetResultType(pass),
										   is_hashed(node) ? SIZE_MAX : get_hash_memory_limit());
}

static void
begin(HwcNode *node, int eflags)
{
	SubqueryNode *subquery = (SubqueryNode *) node;
	Plan *plan = node->css.ss.ps.plan;
	const HwcSubqueryPlan *data = hwc_subquery_plan(node);
	ListCell *cell;

	subquery->methods = (HwcSubquery){.prepare = prepare, .answer = answer};
	subquery->inputs = list_concat(data->sought ? list_make1(data->sought) : NIL, data->parameters);
	subquery->input_types = palloc(sizeof(HwcStorage) * list_length(subquery->inputs));
	foreach(cell, subquery->inputs)
	{
		const Param *input = lfirst(cell);

		subquery->parameters = bms_add_member(subquery->parameters, input->paramid);
		subquery->input_types[foreach_current_index(cell)] = hwc_storage_of(input->paramtype);
	}
	hwc_scratch_init(&subquery->scratch);

	outerPlanState(node) = ExecInitNode(outerPlan(plan), node->css.ss.ps.state, eflags);
	innerPlanState(node) = hwc_input_init_child(node, innerPlan(plan), eflags);
	init_pass(subquery);
	if (is_hashed(node))
		hwc_node_init_output(
			node, hwc_node_program(node, ExecGetResultType(outerPlanState(node)), NULL), NULL);
	node->before_batches = !is_hashed(node);
}

/* Core's SubPlan fills its own hash table from here. */
static HwcBatch *
produce(HwcNode *node, bool eager)
{
	SubqueryNode *subquery = (SubqueryNode *) node;

	if (!is_hashed(node))
		return NULL;
	subquery->pass_was_read = true;
	return hwc_input_next(&subquery->pass, eager);
}

static HwcColumn *
read_inputs(SubqueryNode *subquery)
{
	const ParamExecData *values = subquery->node.css.ss.ps.state->es_param_exec_vals;
	HwcScratch *scratch = &subquery->scratch;
	HwcColumn *inputs = hwc_scratch_array(scratch, HwcColumn, list_length(subquery->inputs));

	for (int i = 0; i < list_length(subquery->inputs); i++)
	{
		const ParamExecData *input = &values[list_nth_node(Param, subquery->inputs, i)->paramid];
		Datum value = input->isnull
						  ? (Datum) 0
						  : hwc_value_import(input->value, subquery->input_types[i], scratch);

		inputs[i] = hwc_column_repeat(value, input->isnull, 1, scratch);
	}
	return inputs;
}

/*
 * Stores the row from which core's SubPlan concludes the result, if that takes one.  For an ANY or
 * an ALL it is the sought value if there is a match, and a NULL if the result is unknown.
 */
static void
store_evidence(HwcNode *node, const HwcColumn *inputs, const HwcColumn *result)
{
	SubLinkType type = hwc_subquery_plan(node)->type;
	bool isnull = hwc_is_null(result, 0);

	if (type != EXPR_SUBLINK && !isnull && DatumGetBool(result->values[0]) == (type == ALL_SUBLINK))
		return;
	ExecStoreAllNullTuple(node->slot);
	if (type == EXISTS_SUBLINK || isnull)
		return;
	node->slot->tts_values[0] = (type == EXPR_SUBLINK ? result : inputs)->values[0];
	node->slot->tts_isnull[0] = false;
}

/* Looks the current call up.  False if it has to go to core's plan. */
static bool
answer_call(SubqueryNode *subquery)
{
	HwcScratch *scratch = &subquery->scratch;
	HwcColumn *inputs;
	HwcColumn result;
	HwcRowNumber left;

	if (!subquery->knows_inputs)
		return false;
	if (subquery->readiness == HWC_SUBQUERY_UNREADY && pass_pays(subquery))
		run_pass(subquery);
	if (subquery->readiness == HWC_SUBQUERY_UNREADY)
		return false;

	hwc_scratch_reset(scratch);
	inputs = read_inputs(subquery);
	if (hwc_answers_find(subquery->answers, inputs, 1, false, scratch, &result, &left) > 0)
		return false;
	hwc_column_flatten(&result, 1, scratch);
	store_evidence(&subquery->node, inputs, &result);
	return true;
}

static int64
pages_so_far(void)
{
	return pgBufferUsage.shared_blks_hit + pgBufferUsage.shared_blks_read +
		   pgBufferUsage.local_blks_hit + pgBufferUsage.local_blks_read;
}

static bool
forward_row(SubqueryNode *subquery)
{
	TupleTableSlot *slot = subquery->node.slot;
	int64 pages = pages_so_far();
	TupleTableSlot *row = ExecProcNode(outerPlanState(subquery));

	subquery->pages += pages_so_far() - pages;
	subquery->has_finished_call |= TupIsNull(row);
	if (TupIsNull(row))
		return false;
	subquery->rows++;
	slot_getallattrs(row);
	for (int c = 0; c < slot->tts_tupleDescriptor->natts; c++)
	{
		slot->tts_values[c] = row->tts_values[c];
		slot->tts_isnull[c] = row->tts_isnull[c];
	}
	ExecStoreVirtualTuple(slot);
	return true;
}

static bool
produce_row(HwcNode *node)
{
	SubqueryNode *subquery = (SubqueryNode *) node;

	if (subquery->call != CALL_IS_NEW)
		return subquery->call == CALL_IS_FORWARDED && forward_row(subquery);
	if (answer_call(subquery))
	{
		subquery->call = CALL_IS_ANSWERED;
		return !TTS_EMPTY(node->slot);
	}

	subquery->call = CALL_IS_FORWARDED;
	subquery->calls++;
	node->stats.sums[CALLS_TO_CORE]++;
	ExecReScan(outerPlanState(node));
	return forward_row(subquery);
}

static void
rescan(HwcNode *node)
{
	SubqueryNode *subquery = (SubqueryNode *) node;
	const HwcSubqueryPlan *plan = hwc_subquery_plan(node);
	const Bitmapset *changed = node->css.ss.ps.chgParam;

	subquery->call = CALL_IS_NEW;
	subquery->knows_inputs = plan->sought
								 ? bms_is_member(plan->sought->paramid, changed)
								 : plan->type == EXPR_SUBLINK || plan->type == EXISTS_SUBLINK;
	node->before_batches = !is_hashed(node);
	if (is_hashed(node))
		restart_pass(subquery);
	if (bms_is_subset(changed, subquery->parameters))
		return;
	if (subquery->readiness != HWC_SUBQUERY_UNREADY)
		hwc_answers_clear(subquery->answers);
	subquery->readiness = HWC_SUBQUERY_UNREADY;
	subquery->calls = subquery->pages = subquery->rows = 0;
	subquery->has_finished_call = false;
}

static void
end(HwcNode *node)
{
	hwc_answers_clear(((SubqueryNode *) node)->answers);
}

static char *
count_of(int64 count, const char *one, const char *many)
{
	return psprintf("%lld %s", (long long) count, count == 1 ? one : many);
}

static const char *
describe_choice(const HwcNodeStats *stats)
{
	char *passes =
		stats->sums[PASSES] == 1 ? "one pass" : count_of(stats->sums[PASSES], "", "passes");

	if (stats->sums[PASSES] == 0)
		return psprintf("%s, too few to repay a pass for all keys",
						count_of(stats->sums[CALLS_TO_CORE], "call", "calls"));
	if (stats->sums[CALLS_BEFORE_PASSES] == 0)
		return psprintf("%s for all keys, since the first calls would have cost as much", passes);
	return psprintf("%s for all keys, after %s had shown that to be cheaper", passes,
					count_of(stats->sums[CALLS_BEFORE_PASSES], "call", "calls"));
}

static void
explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	if (!is_hashed(node))
		ExplainPropertyText("Run-Time Choice", describe_choice(stats), es);
	if (stats->sums[PASSES] > 0)
		hwc_explain_resources(stats, es);
}

const HwcNodeMethods hwc_subquery_methods = {
	.size = sizeof(SubqueryNode),
	.begin = begin,
	.produce = produce,
	.produce_row = produce_row,
	.rescan = rescan,
	.end = end,
	.explain_run = explain_run,
};
