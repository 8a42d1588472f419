/*
 * plan.c
 *	  Decides whether a Nested Loop over an index scan becomes an HwcIndexJoin.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "utils/lsyscache.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "inspect/operands.h"
#include "inspect/parameters.h"
#include "model/walk.h"
#include "ops/divide_join.h"
#include "ops/index_join/plan.h"
#include "ops/scan/scan.h"
#include "settings.h"

/* A pass over so few pages costs no more than a few hundred look-ups. */
#define SMALL_TABLE_PAGES 32

/* The set-up takes a few percent of this much, by the model or by the planner. */
#define INSURED_NS 300000
#define INSURED_COST 500

static const NestLoopParam *
parameter_of(const NestLoop *loop, const Node *node)
{
	ListCell *cell;

	if (!IsA(node, Param) || ((const Param *) node)->paramkind != PARAM_EXEC)
		return NULL;
	foreach(cell, loop->nestParams)
		if (lfirst_node(NestLoopParam, cell)->paramno == ((const Param *) node)->paramid)
			return lfirst(cell);
	return NULL;
}

bool
hwc_uses_loop_parameters(Node *node, NestLoop *loop)
{
	if (node == NULL)
		return false;
	return parameter_of(loop, node) || expression_tree_walker(node, hwc_uses_loop_parameters, loop);
}

Node *
hwc_lift(Node *node, HwcLifting *lifting)
{
	List **targetlist = lifting->inner_targetlist;
	ListCell *cell;

	if (node == NULL)
		return NULL;
	if (parameter_of(lifting->loop, node))
		return (Node *) parameter_of(lifting->loop, node)->paramval;
	if (!IsA(node, Var))
		return expression_tree_mutator(node, hwc_lift, lifting);

	foreach(cell, *targetlist)
		if (equal(lfirst_node(TargetEntry, cell)->expr, node))
			return (Node *) makeVarFromTargetEntry(INNER_VAR, lfirst(cell));
	*targetlist = lappend(
		*targetlist,
		makeTargetEntry((Expr *) node, (AttrNumber) (list_length(*targetlist) + 1), NULL, false));
	return (Node *) makeVarFromTargetEntry(INNER_VAR, llast(*targetlist));
}

/* Only the index's keys get the parameters, so no subplan may read them by itself. */
static bool
is_read_by_subplan(const Bitmapset *parameters, const PlannedStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->subplans)
		if (lfirst(cell) && bms_overlap(((Plan *) lfirst(cell))->extParam, parameters))
			return true;
	return false;
}

static bool
reads_variable_length(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return get_typlen(((Var *) node)->vartype) < 0;
	return expression_tree_walker(node, reads_variable_length, context);
}

/* Does finding and filtering a key's row again cost no more than a hit in core's Memoize? */
static bool
is_as_cheap_as_cache(const HwcIndexAccess *access, const Bitmapset *parameters)
{
	Node *filter = (Node *) access->scan.plan.qual;

	return access->finds_one && hwc_expr_is_harmless_given(filter, parameters) &&
		   (hwc_force || (access->direct && hwc_runs_in_batches(filter) &&
						  !reads_variable_length(filter, NULL)));
}

/*
 * Does the pass take the place of core's Memoize?  It does if it soon keeps a whole small table, or
 * if a backlog's scan can look up each distinct key once.
 */
static bool
pass_serves_as_cache(const HwcPassPlan *pass, const HwcIndexAccess *access, const HwcPlace *place)
{
	ListCell *cell;

	if (pass->scan == NULL || !hwc_runs_in_batches((Node *) pass->conditions))
		return false;
	if (hwc_table_size(place->survey, access->scan.scanrelid).pages <= SMALL_TABLE_PAGES)
		return !pass->needs_eager || !hwc_may_be_stopped(place);
	foreach(cell, access->shown)
		if (!IsA(lfirst(cell), OpExpr) || !hwc_term_is_key(lfirst(cell)))
			return false;
	return !hwc_may_be_stopped(place) && access->is_plain_prefix &&
		   ((HwcScanPlan *) hwc_operator_data(pass->scan))->may_look_up;
}

static const char *
join_refusal(NestLoop *loop, const HwcIndexAccess *access, const HwcPlace *place)
{
	const Plan *inner = &access->scan.plan;
	JoinType type = loop->join.jointype;
	Node *outputs = (Node *) list_make2(loop->join.plan.targetlist, loop->join.plan.qual);

	if (inner->initPlan != NIL || innerPlan(loop)->initPlan != NIL ||
		(contain_subplans((Node *) list_make4(inner->targetlist, inner->qual, access->shown,
											  hwc_plan_expressions(innerPlan(loop)))) &&
		 is_read_by_subplan(hwc_loop_parameters(loop), place->statement)) ||
		hwc_uses_loop_parameters((Node *) inner->targetlist, loop) ||
		!hwc_uses_loop_parameters((Node *) list_make2(access->keys, access->more_keys), loop))
		return "more than the inner scan's keys and filter depends on the outer row";
	if (hwc_uses_special_columns((Node *) hwc_plan_expressions(&loop->join.plan)) ||
		(type == JOIN_SEMI && hwc_attributes_of(outputs, INNER_VAR) != NULL))
		return "it reads a system column, the whole row, or a semi join's match";

	/* To keep the outer rows' order, the join would have to try one entry at a time. */
	if (loop->join.inner_unique && (type == JOIN_INNER || type == JOIN_LEFT) &&
		!access->finds_one && (inner->qual != NIL || loop->join.joinqual != NIL))
		return "it stops at a key's only match, which the index alone does not find";
	if (!hwc_force && place->lazy &&
		!(hwc_streams_batches(outerPlan(loop)) &&
		  hwc_runs_in_batches((Node *) list_make3(inner->qual, loop->join.joinqual, outputs))))
		return "its rows would come one at a time";
	return NULL;
}

/* The stable operands that depend on no row, and so keep their values for the whole statement. */
static List *
lasting_operands(List *conditions, const HwcPlace *place)
{
	List *operands = place->effects.calls == 0 ? hwc_stable_operands(conditions) : NIL;
	ListCell *cell;

	foreach(cell, operands)
		if (hwc_expr_parameters(lfirst(cell), place->statement) != NULL)
			operands = foreach_delete_current(operands, cell);
	return operands;
}

/* Could looking up a batch of rows raise an error that core's loop would not? */
static bool
is_risky(NestLoop *loop, const HwcIndexAccess *access, List *evaluated)
{
	const Plan *inner = &access->scan.plan;
	Bitmapset *parameters = hwc_loop_parameters(loop);
	bool reads_all_pairs =
		loop->join.jointype == JOIN_INNER && (!loop->join.inner_unique || access->finds_one);

	return !hwc_expr_is_harmless_after((Node *) list_make2(access->shown, inner->targetlist),
									   parameters, evaluated) ||
		   (!reads_all_pairs &&
			!hwc_expr_is_harmless_given((Node *) list_make2(inner->qual, loop->join.joinqual),
										parameters));
}

/* The join takes over the filter from where it needs the outer row, which keeps its order. */
static List *
take_conditions(NestLoop *loop, HwcIndexAccess *access, HwcLifting *lifting)
{
	List *filter = access->scan.plan.qual;
	int own = 0;

	while (own < list_length(filter) && !hwc_uses_loop_parameters(list_nth(filter, own), loop))
		own++;
	access->scan.plan.qual = list_truncate(list_copy(filter), own);
	return list_concat((List *) hwc_lift((Node *) list_copy_tail(filter, own), lifting),
					   loop->join.joinqual);
}

static List *
parameters_of_keys(const NestLoop *loop, const HwcIndexAccess *access)
{
	List *parameters = NIL;
	ListCell *cell;

	foreach(cell, loop->nestParams)
		if (hwc_uses_loop_parameters((Node *) list_make2(access->keys, access->more_keys),
									 &(NestLoop){.nestParams = list_make1(lfirst(cell))}))
			parameters = lappend(parameters, lfirst(cell));
	return parameters;
}

static const char *
describe_inner(const NestLoop *loop, Plan *inner, const HwcPlace *place, HwcIndexAccess *access)
{
	if (IsA(inner, BitmapHeapScan))
		return hwc_describe_bitmap_access((BitmapHeapScan *) inner, hwc_loop_parameters(loop),
										  place, access);
	if (IsA(inner, IndexScan) || IsA(inner, IndexOnlyScan))
		return hwc_describe_index_access(inner, place, access);
	return "its inner side is no index scan";
}

/*
 * Where much work is expected to leave few rows, there are often a hundred times as many.  The node
 * is then worth its set-up, although the estimate does not repay that.
 */
static bool
is_worth_insuring(Plan *plan, const HwcPlace *place)
{
	int processes = place->under_gather ? max_parallel_workers_per_gather + 1 : 1;

	return outerPlan(plan)->plan_rows < HWC_BATCH_ROWS &&
		   hwc_surveyed_loops(place->survey, plan) <= processes &&
		   (hwc_surveyed_ns(place->survey, plan) > INSURED_NS ||
			(plan->total_cost > INSURED_COST && !hwc_may_be_stopped(place)));
}

static Plan *
replace(Plan *plan, const HwcPlace *place)
{
	NestLoop copy = *(NestLoop *) plan;
	NestLoop *loop = &copy;
	const Memoize *cache = IsA(innerPlan(plan), Memoize) ? (Memoize *) innerPlan(plan) : NULL;
	Plan *inner = cache ? outerPlan(cache) : innerPlan(plan);
	HwcPlace below = *place;
	HwcIndexAccess access;
	HwcLifting lifting = {loop, &access.scan.plan.targetlist};
	HwcIndexJoinPlan data = {.type = loop->join.jointype, .inner_unique = loop->join.inner_unique};
	const char *refusal;
	List *shown;
	List *evaluated;
	bool takes_risk;
	CustomScan *node;

	if (loop->nestParams == NIL)
		return NULL;
	if (!hwc_index_enabled || !hwc_join_enabled)
		return hwc_refuse(plan, "hwc.enable_index or hwc.enable_join is off");
	below.cursor_reaches = false;
	if ((refusal = describe_inner(loop, inner, &below, &access)) != NULL ||
		(refusal = join_refusal(loop, &access, place)) != NULL)
		return hwc_refuse(plan, refusal);
	shown = access.shown;
	data.computed_keys = hwc_extract_computed_keys(loop, &access, place->statement);

	/* Core's first look-up evaluates the keys' operands too, and a pass comes only after that. */
	evaluated = lasting_operands(access.keys, place);
	if ((takes_risk = is_risky(loop, &access, evaluated)) && !place->risk->is_allowed)
		return hwc_refuse(plan, "working ahead could raise an error that core would not");

	access.scan.plan.targetlist = list_copy(access.scan.plan.targetlist);
	if (takes_risk || place->risk->is_taken)
		evaluated = list_concat(evaluated, lasting_operands(access.scan.plan.qual, place));
	data.pass = hwc_plan_pass(loop, &access, evaluated, &lifting, &below);
	data.pass.needs_eager = !takes_risk && !hwc_expr_is_harmless((Node *) list_make3(
											   data.pass.conditions, plan->qual, plan->targetlist));
	data.pass.keys_repeat = cache && pass_serves_as_cache(&data.pass, &access, place);
	if (data.pass.keys_repeat)
		data.distinct_keys = Max(cache->est_entries, 1);
	else if (cache && !is_as_cheap_as_cache(&access, hwc_loop_parameters(loop)))
		return hwc_refuse(plan, "its inner side is cached");

	data.outer_harmless = hwc_plan_is_harmless(outerPlan(plan));
	data.conditions = take_conditions(loop, &access, &lifting);
	data.shown = (List *) hwc_lift((Node *) shown, &lifting);
	below.all_used = false;
	below.used = hwc_attributes_of(
		(Node *) list_make3(plan->targetlist, plan->qual, data.conditions), INNER_VAR);
	node = hwc_make_node(plan, &hwc_index_join_operator, &data, place);
	innerPlan(node) =
		&hwc_make_index_scan(&access, &below, parameters_of_keys(loop, &access))->scan.plan;
	if (!is_worth_insuring(plan, place) && hwc_if_faster(plan, node, place) == NULL)
		return NULL;
	if (takes_risk)
		hwc_take_risk(place);
	return &node->scan.plan;
}

static bool
has_trait(const Plan *plan, HwcTrait trait)
{
	return trait == HWC_MAY_GIVE_BATCHES ||
		   (trait == HWC_LEAVES_ROWS_PACKED && hwc_join_returns_wide_rows(plan));
}

static void
place_child(Plan *parent, const Plan *child, const HwcPlace *above, HwcPlace *place)
{
	ListCell *cell;

	if (child != outerPlan(parent))
	{
		hwc_find_used_columns(parent, INNER_VAR, place);
		return;
	}
	place->demand = above->demand;
	hwc_find_used_columns(parent, OUTER_VAR, place);
	foreach(cell, ((NestLoop *) parent)->nestParams)
		place->used =
			bms_add_member(place->used, lfirst_node(NestLoopParam, cell)->paramval->varattno);
	place->all_used = bms_is_member(0, place->used);
}

static Plan *
divide(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	const HwcIndexJoinPlan *data = hwc_is_batched(plan) ? hwc_operator_data(plan) : NULL;

	if (data != NULL && data->pass.may_sweep && split->in_order)
		return NULL;
	return hwc_divide_outer_side(plan, data ? data->type : ((const Join *) plan)->jointype, split,
								 division);
}

static const HwcPlanField pass_fields[] = {
	HWC_NODE_FIELD(HwcPassPlan, scan),			HWC_NODE_FIELD(HwcPassPlan, conditions),
	HWC_NODE_FIELD(HwcPassPlan, terms),			HWC_NODE_FIELD(HwcPassPlan, arms),
	HWC_NODE_FIELD(HwcPassPlan, tested),		HWC_SCALAR_FIELD(HwcPassPlan, filter_ns),
	HWC_SCALAR_FIELD(HwcPassPlan, width),		HWC_SCALAR_FIELD(HwcPassPlan, is_sorted),
	HWC_SCALAR_FIELD(HwcPassPlan, needs_eager), HWC_SCALAR_FIELD(HwcPassPlan, keys_repeat),
	HWC_SCALAR_FIELD(HwcPassPlan, may_sweep),	HWC_END_OF_FIELDS,
};

static void
add_actuals(const HwcNodeStats *stats, HwcActual *actual)
{
	actual->rejected_pairs = (double) stats->sums[HWC_INDEX_JOIN_STAT_CONDITION_REMOVED];
	actual->look_ups = (double) stats->sums[HWC_INDEX_JOIN_STAT_LOOK_UPS];
	actual->searches = (double) stats->sums[HWC_INDEX_JOIN_STAT_OUTER_ROWS] - actual->look_ups;
	actual->passes = (double) (stats->sums[HWC_INDEX_JOIN_STAT_WHOLE_PASSES] +
							   stats->sums[HWC_INDEX_JOIN_STAT_BACKLOG_PASSES] +
							   stats->sums[HWC_INDEX_JOIN_STAT_FAILED_PASSES] +
							   stats->sums[HWC_INDEX_JOIN_STAT_SWEEPS]);
}

static const HwcPlanField fields[] = {
	HWC_SCALAR_FIELD(HwcIndexJoinPlan, type),
	HWC_SCALAR_FIELD(HwcIndexJoinPlan, inner_unique),
	HWC_SCALAR_FIELD(HwcIndexJoinPlan, outer_harmless),
	HWC_EXPR_FIELD(HwcIndexJoinPlan, shown),
	HWC_EXPR_FIELD(HwcIndexJoinPlan, conditions),
	HWC_EXPR_FIELD(HwcIndexJoinPlan, computed_keys),
	HWC_SCALAR_FIELD(HwcIndexJoinPlan, distinct_keys),
	HWC_STRUCT_FIELD(HwcIndexJoinPlan, pass, pass_fields),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_index_join_operator = {
	.custom_scan = {"HwcIndexJoin", hwc_node_create},
	.totals = "join",
	.methods = &hwc_index_join_methods,
	.fields = fields,
	.data_size = sizeof(HwcIndexJoinPlan),
	.replaces = {T_NestLoop},
	.replace = replace,
	.has_trait = has_trait,
	.predict_core = hwc_predict_nested_loop,
	.place_child = place_child,
	.divide = divide,
	.predict = hwc_predict_index_join,
	.add_actuals = add_actuals,
	.makes_inner_child = true,
};
