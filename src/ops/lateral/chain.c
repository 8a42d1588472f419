/*
 * chain.c
 *	  Takes the plan below a correlated aggregate apart, and joins its scans to the outer rows.
 *
 * Sorts and projections disappear, and leave an order and expressions for the aggregates.  The
 * sides of a nested loop become links of their own.  Any other node is joined as it is.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "expr/shape.h"
#include "inspect/parameters.h"
#include "ops/lateral/chain.h"

typedef struct Translation
{
	HwcChain *chain;
	List *outer;
	List *inner;
	Plan *scan; /* if set, Vars are its table's, and are added to its target list */
} Translation;

typedef struct Resolution
{
	HwcChain *chain;
	int link;
} Resolution;

static NestLoopParam *
find_parameter(const HwcChain *chain, int number)
{
	ListCell *cell;

	foreach(cell, chain->parameters)
		if (lfirst_node(NestLoopParam, cell)->paramno == number)
			return lfirst(cell);
	return NULL;
}

/* The varno for the columns of the link that is to be added next. */
static int
next_varno(const HwcChain *chain)
{
	return list_length(chain->links) + 1;
}

static Node *
translate(Node *node, Translation *translation)
{
	HwcChain *chain = translation->chain;
	const Var *column = (const Var *) node;
	const NestLoopParam *parameter;
	List *outputs;

	if (node == NULL)
		return NULL;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC &&
		(parameter = find_parameter(chain, ((Param *) node)->paramid)) != NULL)
		return (Node *) copyObject(parameter->paramval);
	if (!IsA(node, Var))
		return expression_tree_mutator(node, translate, translation);
	if (translation->scan)
		return (Node *) hwc_column_for(node, &translation->scan->targetlist, next_varno(chain));
	outputs = column->varno == INNER_VAR ? translation->inner : translation->outer;
	chain->has_failed |= column->varattno <= 0;
	return chain->has_failed || outputs == NIL
			   ? node
			   : copyObject(list_nth(outputs, column->varattno - 1));
}

Node *
hwc_chain_translate(HwcChain *chain, Node *expr, List *outer, List *inner)
{
	return translate(expr, &(Translation){.chain = chain, .outer = outer, .inner = inner});
}

List *
hwc_chain_outputs(HwcChain *chain, const Plan *plan, List *outer, List *inner)
{
	return (List *) hwc_chain_translate(chain, (Node *) get_tlist_exprs(plan->targetlist, true),
										outer, inner);
}

/* Makes an expression one of the link's. */
static Node *
resolve(Node *node, Resolution *resolution)
{
	int link = resolution->link;
	Var *column;

	if (node == NULL)
		return NULL;
	if (!IsA(node, Var))
		return expression_tree_mutator(node, resolve, resolution);

	column = copyObject((Var *) node);
	if (column->varno == link + 1)
	{
		column->varno = link == 0 ? OUTER_VAR : INNER_VAR;
		return (Node *) column;
	}
	node = resolve(node, &(Resolution){.chain = resolution->chain, .link = link - 1});

	/* The row's number is the first output of link 0. */
	if (link == 1 && equal(column, resolution->chain->row_number))
		return (Node *) makeVar(OUTER_VAR, 1, INT8OID, -1, InvalidOid, 0);
	return (Node *) hwc_column_for(
		node, &((Plan *) list_nth(resolution->chain->links, link - 1))->targetlist, OUTER_VAR);
}

Node *
hwc_chain_resolve(HwcChain *chain, Node *expr)
{
	return resolve(expr, &(Resolution){.chain = chain, .link = list_length(chain->links)});
}

static List *
columns_of(const HwcChain *chain, const Plan *plan)
{
	return get_tlist_exprs(hwc_references_to(plan->targetlist, next_varno(chain)), true);
}

static void
add_link(HwcChain *chain, Plan *link, Plan *outer)
{
	*link = (Plan){.type = link->type,
				   .startup_cost = outer->startup_cost,
				   .total_cost = chain->links ? chain->model->total_cost : outer->total_cost,
				   .plan_rows = outer->plan_rows,
				   .plan_width = outer->plan_width,
				   .parallel_safe = chain->model->parallel_safe,
				   .lefttree = outer,
				   .extParam = chain->model->allParam,
				   .allParam = chain->model->allParam};
	chain->links = lappend(chain->links, link);
}

static void
add_parameters(HwcChain *chain, const NestLoop *loop, List *outer)
{
	ListCell *cell;

	foreach(cell, loop->nestParams)
	{
		NestLoopParam *parameter = copyObject(lfirst(cell));

		parameter->paramval =
			(Var *) hwc_chain_translate(chain, (Node *) parameter->paramval, outer, NIL);
		chain->has_failed |= !IsA(parameter->paramval, Var);
		chain->parameters = lappend(chain->parameters, parameter);
	}
}

List *
hwc_chain_begin(HwcChain *chain, const NestLoop *loop)
{
	WindowAgg *window = makeNode(WindowAgg);
	WindowFunc *number = makeNode(WindowFunc);
	List *columns;

	*chain = (HwcChain){.model = &loop->join.plan,
						.row_number = makeVar(1, InvalidAttrNumber, INT8OID, -1, InvalidOid, 0)};
	columns = columns_of(chain, outerPlan(loop));
	add_parameters(chain, loop, columns);

	number->winfnoid = F_ROW_NUMBER;
	number->wintype = INT8OID;
	number->winref = window->winref = 1;
	number->location = -1;
	window->frameOptions = FRAMEOPTION_NONDEFAULT | FRAMEOPTION_ROWS |
						   FRAMEOPTION_START_UNBOUNDED_PRECEDING | FRAMEOPTION_END_CURRENT_ROW;
	window->topWindow = true;
	hwc_name_window(window, "outer_rows");
	add_link(chain, &window->plan, outerPlan(loop));
	window->plan.targetlist = list_make1(makeTargetEntry((Expr *) number, 1, NULL, false));
	return columns;
}

/* NIL for any other node than a scan through an index. */
static List *
index_conditions(const Plan *plan)
{
	if (IsA(plan, IndexScan))
		return ((const IndexScan *) plan)->indexqualorig;
	if (IsA(plan, IndexOnlyScan))
		return ((const IndexOnlyScan *) plan)->recheckqual;
	return IsA(plan, BitmapHeapScan) ? ((const BitmapHeapScan *) plan)->bitmapqualorig : NIL;
}

/* Only a look-up is quick for a row that merely stands in for an outer one. */
static bool
starts_with_look_up(const Plan *plan)
{
	while (plan != NULL && index_conditions(plan) == NIL)
		plan = IsA(plan, SubqueryScan) ? ((const SubqueryScan *) plan)->subplan : outerPlan(plan);
	return plan != NULL;
}

/* Makes the plan return a column that is never NULL, and returns its entry.  NULL if it cannot. */
static TargetEntry *
add_witness(Plan *plan)
{
	Node *value = makeBoolConst(true, false);
	TargetEntry *entry;
	ListCell *cell;

	if (IsA(plan, Limit) || IsA(plan, Sort) || IsA(plan, IncrementalSort) || IsA(plan, Memoize))
	{
		if ((entry = add_witness(outerPlan(plan))) == NULL)
			return NULL;
		plan->targetlist = hwc_references_to(outerPlan(plan)->targetlist, OUTER_VAR);
		return list_nth(plan->targetlist, entry->resno - 1);
	}
	if (!is_projection_capable_plan(plan) || IsA(plan, Gather) || IsA(plan, GatherMerge))
		return NULL;

	/* HwcLateralJoin wants nothing but columns. */
	foreach(cell, index_conditions(plan))
	{
		const OpExpr *condition = lfirst(cell);

		if (IsA(condition, OpExpr) && op_strict(condition->opno) &&
			IsA(hwc_strip_relabel(linitial(condition->args)), Var))
			value = (Node *) hwc_strip_relabel(linitial(condition->args));
	}
	return get_tle_by_resno(plan->targetlist,
							hwc_column_for(value, &plan->targetlist, OUTER_VAR)->varattno);
}

static void
add_guard(HwcChain *chain, Plan *plan)
{
	TargetEntry *witness = add_witness(plan);
	NullTest *test = makeNode(NullTest);

	if ((chain->has_failed |= witness == NULL))
		return;
	test->arg = (Expr *) makeVarFromTargetEntry(next_varno(chain), witness);
	test->nulltesttype = IS_NOT_NULL;
	test->location = -1;
	chain->guards = lappend(chain->guards, test);
}

static void
add_order_key(HwcChain *chain, Expr *value, Oid operator, Oid collation, bool nulls_first)
{
	HwcOrderKey *key = palloc(sizeof(HwcOrderKey));

	*key = (HwcOrderKey){
		.value = value, .operator= operator, .collation = collation, .nulls_first = nulls_first};
	chain->order = lappend(chain->order, key);
}

static bool
fixes_column(const List *conditions, Relation index, int k)
{
	const ListCell *cell;

	foreach(cell, conditions)
	{
		const OpExpr *condition = lfirst(cell);
		const Var *column =
			IsA(condition, OpExpr) ? (Var *) hwc_strip_relabel(linitial(condition->args)) : NULL;

		if (column && IsA(column, Var) && column->varattno == k + 1 &&
			get_op_opfamily_strategy(condition->opno, index->rd_opfamily[k]) ==
				BTEqualStrategyNumber)
			return true;
	}
	return false;
}

/*
 * A subquery's ORDER BY leaves no trace where an index gives that order, and HwcIndexJoin does not
 * promise to keep it.  So the index's further columns are taken for one.
 */
static void
add_index_order(HwcChain *chain, Plan *scan, Oid index_id, List *conditions, bool backward)
{
	Relation index = index_open(index_id, AccessShareLock);
	bool is_index_only = IsA(scan, IndexOnlyScan);

	chain->has_failed |= index->rd_rel->relam != BTREE_AM_OID;
	for (int k = 0; k < IndexRelationGetNumberOfKeyAttributes(index) && !chain->has_failed; k++)
	{
		AttrNumber attribute = index->rd_index->indkey.values[k];
		bool descends = ((index->rd_indoption[k] & INDOPTION_DESC) != 0) != backward;
		Var *column;

		if (fixes_column(conditions, index, k) || (chain->has_failed = attribute <= 0))
			continue;
		column = is_index_only ? makeVar(INDEX_VAR, (AttrNumber) (k + 1), 0, 0, 0, 0)
							   : makeVar((int) ((Scan *) scan)->scanrelid, attribute, 0, 0, 0, 0);
		get_atttypetypmodcoll(index->rd_index->indrelid, attribute, &column->vartype,
							  &column->vartypmod, &column->varcollid);
		add_order_key(
			chain, (Expr *) hwc_column_for((Node *) column, &scan->targetlist, next_varno(chain)),
			get_opfamily_member(index->rd_opfamily[k], index->rd_opcintype[k],
								index->rd_opcintype[k],
								descends ? BTGreaterStrategyNumber : BTLessStrategyNumber),
			index->rd_indcollation[k],
			((index->rd_indoption[k] & INDOPTION_NULLS_FIRST) != 0) != backward);
	}
	index_close(index, NoLock);
}

/* Leaves a scan only plain columns, so that the rest is computed in batches above the joins. */
static List *
take_outputs(HwcChain *chain, Plan *plan)
{
	List *outputs = get_tlist_exprs(plan->targetlist, true);

	if (index_conditions(plan) == NIL)
		return columns_of(chain, plan);
	plan->targetlist = NIL;
	return (List *) translate((Node *) outputs, &(Translation){.chain = chain, .scan = plan});
}

/* Two loops that set the same parameter could disturb each other, once one of them reads ahead. */
static List *
take_parameters(HwcChain *chain, const Plan *plan)
{
	List *parameters = NIL;
	ListCell *cell;

	foreach(cell, chain->parameters)
	{
		NestLoopParam *parameter = copyObject(lfirst(cell));

		if (!bms_is_member(parameter->paramno, plan->extParam))
			continue;
		chain->has_failed |= bms_is_member(parameter->paramno, chain->passed);
		chain->passed = bms_add_member(chain->passed, parameter->paramno);
		parameter->paramval = (Var *) hwc_chain_resolve(chain, (Node *) parameter->paramval);
		parameters = lappend(parameters, parameter);
	}
	chain->has_failed |= parameters == NIL;
	return parameters;
}

/* "loop" is the one whose inner side the plan was, with the outputs of its outer side; or NULL. */
static List *
join_plan(HwcChain *chain, Plan *plan, const NestLoop *loop, List *outer)
{
	NestLoop *link = makeNode(NestLoop);
	Plan *before = llast(chain->links);
	List *outputs;
	Node *conditions;

	if ((chain->has_failed |= !starts_with_look_up(plan)))
		return NIL;
	outputs = take_outputs(chain, plan);
	if (loop == NULL || loop->join.jointype == JOIN_INNER)
		add_guard(chain, plan);
	if (loop == NULL && chain->order == NIL && IsA(plan, IndexScan))
		add_index_order(chain, plan, ((IndexScan *) plan)->indexid, ((IndexScan *) plan)->indexqual,
						ScanDirectionIsBackward(((IndexScan *) plan)->indexorderdir));
	if (loop == NULL && chain->order == NIL && IsA(plan, IndexOnlyScan))
		add_index_order(chain, plan, ((IndexOnlyScan *) plan)->indexid,
						((IndexOnlyScan *) plan)->indexqual,
						ScanDirectionIsBackward(((IndexOnlyScan *) plan)->indexorderdir));
	conditions =
		loop ? hwc_chain_translate(chain, (Node *) loop->join.joinqual, outer, outputs) : NULL;
	if (chain->has_failed)
		return NIL;

	link->nestParams = take_parameters(chain, plan);
	link->join.jointype = JOIN_LEFT;
	link->join.inner_unique = loop && loop->join.inner_unique;
	link->join.joinqual = (List *) hwc_chain_resolve(chain, conditions);
	add_link(chain, &link->join.plan, before);
	link->join.plan.righttree = plan;
	link->join.plan.plan_rows = clamp_row_est(before->plan_rows * Max(plan->plan_rows, 1));
	link->join.plan.plan_width += plan->plan_width;
	return outputs;
}

static List *
add_sort(HwcChain *chain, Sort *sort)
{
	List *outputs = hwc_chain_add(chain, outerPlan(sort));

	chain->order = NIL;
	for (int k = 0; k < sort->numCols && outputs != NIL && !chain->has_failed; k++)
		add_order_key(chain, list_nth(outputs, sort->sortColIdx[k] - 1), sort->sortOperators[k],
					  sort->collations[k], sort->nullsFirst[k]);
	return outputs;
}

static List *
add_loop(HwcChain *chain, NestLoop *loop)
{
	List *outer = hwc_chain_add(chain, outerPlan(loop));
	List *inner;

	add_parameters(chain, loop, outer);
	inner = chain->has_failed ? NIL : join_plan(chain, innerPlan(loop), loop, outer);
	return hwc_chain_outputs(chain, &loop->join.plan, outer, inner);
}

List *
hwc_chain_add(HwcChain *chain, Plan *plan)
{
	const NestLoop *loop = (const NestLoop *) plan;

	check_stack_depth();
	if ((chain->has_failed |= plan->initPlan != NIL))
		return NIL;
	if (IsA(plan, Sort) || IsA(plan, IncrementalSort))
		return add_sort(chain, (Sort *) plan);
	if (IsA(plan, SubqueryScan) && plan->qual == NIL)
		return hwc_chain_outputs(chain, plan,
								 hwc_chain_add(chain, ((SubqueryScan *) plan)->subplan), NIL);
	if (IsA(plan, NestLoop) && plan->qual == NIL && loop->nestParams != NIL &&
		(loop->join.jointype == JOIN_INNER || loop->join.jointype == JOIN_LEFT))
		return add_loop(chain, (NestLoop *) plan);
	return join_plan(chain, plan, NULL, NIL);
}
