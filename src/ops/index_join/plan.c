/*
 * plan.c
 *	  Decides whether a Nested Loop over an index scan becomes an HwcIndexJoin.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "model/walk.h"
#include "ops/index_join/index_join.h"
#include "ops/index_scan/plan.h"
#include "settings.h"

/* Rewrites the inner scan's conditions for the join. */
typedef struct Lifting
{
	const NestLoop *loop;
	List **inner_targetlist;
} Lifting;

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

static bool
uses_parameters(Node *node, NestLoop *loop)
{
	if (node == NULL)
		return false;
	return parameter_of(loop, node) || expression_tree_walker(node, uses_parameters, loop);
}

static Node *
lift(Node *node, Lifting *lifting)
{
	List **targetlist = lifting->inner_targetlist;
	ListCell *cell;

	if (node == NULL)
		return NULL;
	if (parameter_of(lifting->loop, node))
		return (Node *) parameter_of(lifting->loop, node)->paramval;
	if (!IsA(node, Var))
		return expression_tree_mutator(node, lift, lifting);

	foreach(cell, *targetlist)
		if (equal(lfirst_node(TargetEntry, cell)->expr, node))
			return (Node *) makeVarFromTargetEntry(INNER_VAR, lfirst(cell));
	*targetlist = lappend(
		*targetlist,
		makeTargetEntry((Expr *) node, (AttrNumber) (list_length(*targetlist) + 1), NULL, false));
	return (Node *) makeVarFromTargetEntry(INNER_VAR, llast(*targetlist));
}

static Bitmapset *
parameters_of(const NestLoop *loop)
{
	Bitmapset *parameters = NULL;
	ListCell *cell;

	foreach(cell, loop->nestParams)
		parameters = bms_add_member(parameters, lfirst_node(NestLoopParam, cell)->paramno);
	return parameters;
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

static const char *
join_refusal(NestLoop *loop, const HwcIndexAccess *access, const HwcPlace *place)
{
	const Plan *inner = &access->scan.plan;
	Bitmapset *parameters = parameters_of(loop);
	JoinType type = loop->join.jointype;
	bool reads_all_pairs = type == JOIN_INNER && (!loop->join.inner_unique || access->finds_one);
	Node *outputs = (Node *) list_make2(loop->join.plan.targetlist, loop->join.plan.qual);

	if (inner->initPlan != NIL || innerPlan(loop)->initPlan != NIL ||
		is_read_by_subplan(parameters, place->statement) ||
		uses_parameters((Node *) inner->targetlist, loop) ||
		!uses_parameters((Node *) access->keys, loop))
		return "more than the inner scan's keys and filter depends on the outer row";
	if (hwc_uses_special_columns((Node *) hwc_plan_expressions(&loop->join.plan)) ||
		(type == JOIN_SEMI && hwc_attributes_of(outputs, INNER_VAR) != NULL))
		return "it reads a system column, the whole row, or a semi join's match";
	if (!hwc_expr_is_harmless_given((Node *) list_make2(access->shown, inner->targetlist),
									parameters) ||
		(!reads_all_pairs &&
		 !hwc_expr_is_harmless_given((Node *) list_make2(inner->qual, loop->join.joinqual),
									 parameters)))
		return "working ahead could raise an error that core would not";

	/* To keep the outer rows' order, the join would have to try one entry at a time. */
	if (loop->join.inner_unique && (type == JOIN_INNER || type == JOIN_LEFT) &&
		!access->finds_one && (inner->qual != NIL || loop->join.joinqual != NIL))
		return "it stops at a key's only match, which the index alone does not find";
	if (IsA(innerPlan(loop), Memoize) && !is_as_cheap_as_cache(access, parameters))
		return "its inner side is cached";
	if (!hwc_force && place->lazy &&
		!(hwc_streams_batches(outerPlan(loop)) &&
		  hwc_runs_in_batches((Node *) list_make3(inner->qual, loop->join.joinqual, outputs))))
		return "its rows would come one at a time";
	return NULL;
}

static Plan *
replace(Plan *plan, const HwcPlace *place)
{
	NestLoop *loop = (NestLoop *) plan;
	Plan *inner = IsA(innerPlan(plan), Memoize) ? outerPlan(innerPlan(plan)) : innerPlan(plan);
	HwcPlace below = *place;
	HwcIndexAccess access;
	Lifting lifting = {loop, &access.scan.plan.targetlist};
	const char *refusal;
	List *filter;
	List *conditions;
	HwcIndexJoinPlan data;
	CustomScan *node;
	int own = 0;

	if (!hwc_index_enabled || !hwc_join_enabled)
		return hwc_refuse(plan, "hwc.enable_index or hwc.enable_join is off");
	if (!IsA(inner, IndexScan) && !IsA(inner, IndexOnlyScan))
		return hwc_refuse(plan, "its inner side is no index scan");
	below.cursor_reaches = false;
	if ((refusal = hwc_describe_index_access(inner, &below, &access)) != NULL ||
		(refusal = join_refusal(loop, &access, place)) != NULL)
		return hwc_refuse(plan, refusal);

	/* The join takes over the filter from where it needs the outer row, which keeps its order. */
	filter = access.scan.plan.qual;
	while (own < list_length(filter) && !uses_parameters(list_nth(filter, own), loop))
		own++;
	access.scan.plan.qual = list_truncate(list_copy(filter), own);
	access.scan.plan.targetlist = list_copy(access.scan.plan.targetlist);
	conditions = (List *) lift((Node *) list_copy_tail(filter, own), &lifting);
	conditions = list_concat(conditions, loop->join.joinqual);
	data = (HwcIndexJoinPlan){.type = loop->join.jointype,
							  .inner_unique = loop->join.inner_unique,
							  .outer_harmless = hwc_plan_is_harmless(outerPlan(plan)),
							  .shown = (List *) lift((Node *) access.shown, &lifting),
							  .conditions = conditions};

	below.all_used = false;
	below.used =
		hwc_attributes_of((Node *) list_make3(plan->targetlist, plan->qual, conditions), INNER_VAR);
	node = hwc_make_node(plan, &hwc_index_join_operator, &data, place);
	innerPlan(node) = &hwc_make_index_scan(&access, &below, loop->nestParams)->scan.plan;
	return hwc_if_faster(plan, node, place);
}

static bool
has_trait(const Plan *plan, HwcTrait trait)
{
	if (trait == HWC_MAY_GIVE_BATCHES)
		return ((const NestLoop *) plan)->nestParams != NIL;
	return trait == HWC_LEAVES_ROWS_PACKED && hwc_join_returns_wide_rows(plan);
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

static const HwcPlanField fields[] = {
	HWC_SCALAR_FIELD(HwcIndexJoinPlan, type),
	HWC_SCALAR_FIELD(HwcIndexJoinPlan, inner_unique),
	HWC_SCALAR_FIELD(HwcIndexJoinPlan, outer_harmless),
	HWC_EXPR_FIELD(HwcIndexJoinPlan, shown),
	HWC_EXPR_FIELD(HwcIndexJoinPlan, conditions),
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
	.predict = hwc_predict_index_join,
	.makes_inner_child = true,
};
