/*
 * plan.c
 *	  Decides whether a SetOp becomes an HwcSetOp.
 *
 * HwcSetOp always hashes.  It takes the place of a sorted SetOp only if the operands had to be
 * sorted for that, and then drops those sorts.  Rows that come in order anyway are better merged,
 * which takes no memory and ends with the outer operand.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "utils/typcache.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "model/groups.h"
#include "ops/replace.h"
#include "ops/set_op/set_op.h"
#include "settings.h"
#include "store/hash/group_table.h"
#include "types/type.h"

/* Hashing takes time for each column, and sorting only for those that break ties. */
#define FEW_COLUMNS 8

typedef struct Operands
{
	Plan *outer;
	Plan *inner;
} Operands;

/* A set operation compares its first columns by their types' default operators. */
static Node *
key_of(const SetOp *operation, int k)
{
	return (Node *) list_nth_node(TargetEntry, operation->plan.targetlist, k)->expr;
}

static const TypeCacheEntry *
operators_of(const Node *key)
{
	return lookup_type_cache(exprType(key), TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR);
}

static bool
can_hash(const SetOp *operation)
{
	for (int k = 0; k < operation->numCols; k++)
		if (!hwc_can_hash(operators_of(key_of(operation, k))->eq_opr,
						  exprType(key_of(operation, k))))
			return false;
	return operation->numCols > 0 && operation->numCols <= HWC_MAX_GROUP_KEYS;
}

static Plan *
without_sort(const SetOp *operation, Plan *child)
{
	return operation->strategy == SETOP_SORTED && IsA(child, Sort) && child->initPlan == NIL
			   ? outerPlan(child)
			   : child;
}

/* Before PostgreSQL 18 they are the members of an Append.  Both are NULL for any other shape. */
static Operands
operands_of(const SetOp *operation)
{
	Plan *child = without_sort(operation, outerPlan(operation));
	const Append *both = (const Append *) child;

	if (innerPlan(operation) != NULL)
		return (Operands){child, without_sort(operation, innerPlan(operation))};
	if (!IsA(child, Append) || child->initPlan != NIL || list_length(both->appendplans) != 2)
		return (Operands){0};
	return (Operands){linitial(both->appendplans), lsecond(both->appendplans)};
}

/* Has the plan sorted all its rows before it returns one, and can nothing fail after that? */
static bool
is_sorted_first(Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	switch (nodeTag(plan))
	{
		case T_Sort:
			return true;
		case T_Agg:
		case T_GatherMerge:
		case T_Group:
		case T_MergeAppend:
		case T_SetOp:
		case T_SubqueryScan:
		case T_Unique:
			foreach(cell, hwc_plan_children(plan))
				if (!is_sorted_first(*(Plan **) lfirst(cell)))
					return false;
			return hwc_node_is_harmless(plan);
		default:
			return false;
	}
}

static bool
promises_order(const SetOp *operation, const HwcPlace *place)
{
	return operation->strategy == SETOP_SORTED && !place->ignores_order && !place->is_reordered;
}

static const char *
sorted_refusal(const SetOp *operation, Operands operands, const HwcPlace *place)
{
	bool reads_outer_whole =
		!promises_order(operation, place) && !place->lazy && !hwc_may_be_stopped(place);

	if (!enable_hashagg)
		return "enable_hashagg is off";
	if ((!reads_outer_whole && !is_sorted_first(outerPlan(operation))) ||
		(innerPlan(operation) != NULL && !is_sorted_first(innerPlan(operation))))
		return "it merges rows that are in order anyway";
	if (!hwc_force && operation->numCols > FEW_COLUMNS &&
		hwc_estimate_groups(place->survey, operands.outer, bms_make_singleton(1)) >
			operands.outer->plan_rows / 2)
		return "sorting by its first column is faster than hashing them all";
	return NULL;
}

/* An estimate of a few rows means little if it takes long to find them once. */
static bool
may_repay_start(const Plan *plan, Operands operands, const HwcPlace *place)
{
	if (hwc_rows_repay_setup(operands.outer->plan_rows + operands.inner->plan_rows))
		return !hwc_loops_may_be_brief(place->survey, plan);
	return hwc_surveyed_loops(place->survey, plan) <= 1 && hwc_dwarfs_setup(plan, place);
}

static const char *
refusal_of(const SetOp *operation, const HwcPlace *place)
{
	Operands operands = operands_of(operation);

	if (!hwc_agg_enabled)
		return "hwc.enable_agg is off";
	if (operands.outer == NULL || !can_hash(operation))
		return "it has a column that cannot be hashed, or too many";
	if (!hwc_force && !may_repay_start(&operation->plan, operands, place))
		return "it may have too few rows to gain";
	return operation->strategy == SETOP_SORTED ? sorted_refusal(operation, operands, place) : NULL;
}

static Plan *
sort_result(SetOp *operation, const HwcPlace *place)
{
	Plan *child = &operation->plan;
	Sort *sort = makeNode(Sort);
	int count = operation->numCols;

	sort->plan = hwc_plan_above(child, T_Sort);
	sort->numCols = count;
	sort->sortColIdx = palloc(sizeof(AttrNumber) * count);
	sort->sortOperators = palloc(sizeof(Oid) * count);
	sort->collations = palloc(sizeof(Oid) * count);
	sort->nullsFirst = palloc0(sizeof(bool) * count);
	for (int k = 0; k < count; k++)
	{
		sort->sortColIdx[k] = (AttrNumber) (k + 1);
		sort->sortOperators[k] = operators_of(key_of(operation, k))->lt_opr;
		sort->collations[k] = exprCollation(key_of(operation, k));
	}
	hwc_survey_insert(place->survey, &sort->plan, child);
	return &sort->plan;
}

/* Has the result sorted in place of the operands.  A cursor could scroll a Sort, but no SetOp. */
static Plan *
prepare(Plan *plan, const HwcPlace *place)
{
	SetOp *operation = (SetOp *) plan;

	if (!IsA(plan, SetOp) || !promises_order(operation, place) ||
		(place->cursor_reaches && place->may_scroll) || refusal_of(operation, place) != NULL)
		return plan;
	return sort_result(operation, place);
}

static Plan *
replace(Plan *plan, const HwcPlace *place)
{
	SetOp *operation = (SetOp *) plan;
	const char *refusal = refusal_of(operation, place);
	HwcSetOpPlan data = {.command = operation->cmd, .groups = (double) operation->numGroups};
	Operands operands = operands_of(operation);
	CustomScan *node;

	if (refusal != NULL)
		return hwc_refuse(plan, refusal);
	if (promises_order(operation, place))
		return hwc_refuse(plan, "its rows have to stay in order");

	for (int k = 0; k < operation->numCols; k++)
	{
		data.operators = lappend_oid(data.operators, operators_of(key_of(operation, k))->eq_opr);
		data.collations = lappend_oid(data.collations, exprCollation(key_of(operation, k)));
	}
	node = hwc_make_node(plan, &hwc_set_op_operator, &data, place);
	outerPlan(node) = operands.outer;
	innerPlan(node) = operands.inner;
	return operation->strategy == SETOP_SORTED ? &node->scan.plan
											   : hwc_if_faster(plan, node, place);
}

static bool
has_trait(const Plan *plan, HwcTrait trait)
{
	switch (trait)
	{
		case HWC_MAY_GIVE_BATCHES:
		case HWC_READS_ALL_INPUT:
		case HWC_IGNORES_INPUT_ORDER:
			return ((const SetOp *) plan)->strategy == SETOP_HASHED;
		case HWC_LEAVES_ROWS_PACKED:
			/*
			 * A table's tuples are copied as they are, where rows of a batch must be formed anew.
			 */
			return ((const SetOp *) plan)->numCols > HWC_MAX_GROUP_KEYS;
		case HWC_MAY_STOP_EARLY:
		case HWC_RESTARTS_SLOWLY:
			return true;
		default:
			return false;
	}
}

static void
place_child(Plan *parent, const Plan *child, const HwcPlace *above, HwcPlace *place)
{
	if (!place->feeds_batches)
		return;
	place->demand = HWC_DEMAND_ALL;
	place->is_reordered = true;
	place->ignores_order = above->effects.calls == 0;
}

static const HwcPlanField fields[] = {
	HWC_SCALAR_FIELD(HwcSetOpPlan, command),
	HWC_NODE_FIELD(HwcSetOpPlan, operators),
	HWC_NODE_FIELD(HwcSetOpPlan, collations),
	HWC_SCALAR_FIELD(HwcSetOpPlan, groups),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_set_op_operator = {
	.custom_scan = {"HwcSetOp", hwc_node_create},
	.totals = "agg",
	.methods = &hwc_set_op_methods,
	.fields = fields,
	.data_size = sizeof(HwcSetOpPlan),
	.replaces = {T_SetOp},
	.replace = replace,
	.has_trait = has_trait,
	.predict_core = hwc_predict_core_set_op,
	.place_child = place_child,
	.prepare = prepare,
	.divide = hwc_divide_set_op,
	.predict = hwc_predict_set_op,
};
