/*
 * pushdown.c
 *	  Moves expressions that the cache can keep from a node into the scan right below it.
 *
 * Core's planner leaves the arguments of aggregates and the keys of a hash join to those nodes, so
 * the scan would never see the doc->>'price' of sum((doc->>'price')::numeric).  An expression is
 * moved only if its node evaluates it for every row, so the plan does the same work as before.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "cache/derivation.h"
#include "cache/key.h"
#include "cache/reader.h"
#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "ops/replace.h"
#include "ops/scan/scan.h"
#include "settings.h"

typedef struct Pushdown
{
	const HwcPlace *place;
	Plan **child;
	int varno;		/* by which the expressions name the child */
	bool may_raise; /* does the node read and evaluate all the child's rows? */
} Pushdown;

/* A scan by an index may get a pass beside it: see ops/adaptive_scan/. */
static bool
reads_tuples(const Plan *plan)
{
	return IsA(plan, SeqScan) || IsA(plan, BitmapHeapScan) || IsA(plan, IndexScan);
}

/* Where the children are whose rows a node returns as they are. */
static List *
members_of(Plan *plan)
{
	return IsA(plan, Append) || IsA(plan, Hash) ? hwc_plan_children(plan) : NIL;
}

/* Is this column of a plan's result a column of tables that can be cached, in all its rows? */
static bool
comes_from_tables(Plan *plan, AttrNumber column, const HwcPlace *place)
{
	const Var *var = (Var *) get_tle_by_resno(plan->targetlist, column)->expr;
	Relation table;
	bool can_be_cached;
	ListCell *cell;

	if (!IsA(var, Var) || var->varattno <= 0)
		return false;
	foreach(cell, members_of(plan))
	{
		Plan *member = *(Plan **) lfirst(cell);

		if (list_length(member->targetlist) != list_length(plan->targetlist) ||
			!comes_from_tables(member, var->varattno, place))
			return false;
	}
	if (!reads_tuples(plan))
		return members_of(plan) != NIL;

	table = table_open(rt_fetch(var->varno, place->statement->rtable)->relid, NoLock);
	can_be_cached = hwc_cache_refusal(table) == NULL;
	table_close(table, NoLock);
	return can_be_cached;
}

static Node *
replace_column(Node *node, void *replacement)
{
	if (node == NULL)
		return NULL;
	return IsA(node, Var) ? copyObject((Node *) replacement)
						  : expression_tree_mutator(node, replace_column, replacement);
}

static Var *
column_at(const Plan *plan, AttrNumber column)
{
	return castNode(Var, get_tle_by_resno(plan->targetlist, column)->expr);
}

/* Is an output the expression on one of the plan's columns, in the rows of every member? */
static bool
computes(Plan *plan, AttrNumber output, Expr *expr, AttrNumber column)
{
	Expr *found = get_tle_by_resno(plan->targetlist, output)->expr;
	Var *var = column_at(plan, column);
	ListCell *cell;

	if (reads_tuples(plan))
		return equal(found, replace_column((Node *) expr, var));
	foreach(cell, members_of(plan))
		if (!IsA(found, Var) ||
			!computes(*(Plan **) lfirst(cell), ((Var *) found)->varattno, expr, var->varattno))
			return false;
	return true;
}

/* Members have as many outputs as their parent, so all get the new one at the same position. */
static TargetEntry *
add_output(Plan **place, Expr *expr, AttrNumber column)
{
	/* The model's survey knows a node by its address, and must not take this scan for the old. */
	Plan *plan = *place = reads_tuples(*place) ? copyObject(*place) : *place;
	Var *var = column_at(plan, column);
	Expr *output = (Expr *) replace_column((Node *) expr, var);
	TargetEntry *entry;
	ListCell *cell;

	foreach(cell, members_of(plan))
		output = (Expr *) makeVarFromTargetEntry(OUTER_VAR,
												 add_output(lfirst(cell), expr, var->varattno));
	entry = makeTargetEntry(output, (AttrNumber) (list_length(plan->targetlist) + 1), NULL, false);
	plan->targetlist = lappend(list_copy(plan->targetlist), entry);
	return entry;
}

/* Makes a plan return an expression on one of its columns, unless it does so already. */
static TargetEntry *
output_for(Plan **place, Expr *expr, AttrNumber column)
{
	ListCell *cell;

	foreach(cell, (*place)->targetlist)
		if (computes(*place, lfirst_node(TargetEntry, cell)->resno, expr, column))
			return lfirst(cell);
	return add_output(place, expr, column);
}

static void push_list(List *exprs, const Pushdown *pushdown);

/* Rewrites an expression in place, as far as its parts are always evaluated. */
static void
push(Expr **place, const Pushdown *pushdown)
{
	Expr *expr = *place;
	HwcDerivation derivation;

	check_stack_depth();
	if (expr == NULL)
		return;
	if (hwc_find_derivation(expr, &derivation) && derivation.column->varno == pushdown->varno &&
		(pushdown->may_raise || hwc_expr_is_harmless((Node *) expr)) &&
		comes_from_tables(*pushdown->child, derivation.column->varattno, pushdown->place))
		*place = (Expr *) makeVarFromTargetEntry(
			pushdown->varno, output_for(pushdown->child, expr, derivation.column->varattno));
	else if (IsA(expr, OpExpr))
		push_list(((OpExpr *) expr)->args, pushdown);
	else if (IsA(expr, FuncExpr))
		push_list(((FuncExpr *) expr)->args, pushdown);
	else if (IsA(expr, ScalarArrayOpExpr))
		push_list(((ScalarArrayOpExpr *) expr)->args, pushdown);
	else if (IsA(expr, TargetEntry))
		push(&((TargetEntry *) expr)->expr, pushdown);
	else if (IsA(expr, RelabelType))
		push(&((RelabelType *) expr)->arg, pushdown);
	else if (IsA(expr, CoerceViaIO))
		push(&((CoerceViaIO *) expr)->arg, pushdown);
	else if (IsA(expr, NullTest))
		push(&((NullTest *) expr)->arg, pushdown);
	else if (IsA(expr, BoolExpr))
		push((Expr **) &linitial(((BoolExpr *) expr)->args), pushdown);
	else if (IsA(expr, CoalesceExpr))
		push((Expr **) &linitial(((CoalesceExpr *) expr)->args), pushdown);
	else if (IsA(expr, CaseExpr) && ((CaseExpr *) expr)->arg)
		push(&((CaseExpr *) expr)->arg, pushdown);
	else if (IsA(expr, CaseExpr))
		push(&linitial_node(CaseWhen, ((CaseExpr *) expr)->args)->expr, pushdown);
}

static void
push_list(List *exprs, const Pushdown *pushdown)
{
	ListCell *cell;

	foreach(cell, exprs)
		push((Expr **) &lfirst(cell), pushdown);
}

static bool
push_from_aggregates(Node *node, Pushdown *pushdown)
{
	Aggref *aggref = (Aggref *) node;

	if (node == NULL)
		return false;
	if (!IsA(node, Aggref))
		return expression_tree_walker(node, push_from_aggregates, pushdown);
	if (aggref->aggfilter)
		push(&aggref->aggfilter, pushdown);
	else
		push_list(aggref->args, pushdown);
	return false;
}

/* The join may leave rows of either side without looking at their keys. */
static void
push_from_join(HashJoin *join, const HwcPlace *place)
{
	Plan *hash = innerPlan(join);
	Pushdown outer = {.place = place, .child = &outerPlan(join), .varno = OUTER_VAR};

	push_list(join->hashclauses, &outer);
	push_list(join->hashkeys, &outer);
	push_list(join->hashclauses,
			  &(Pushdown){.place = place, .child = &innerPlan(join), .varno = INNER_VAR});
	push_list(((Hash *) hash)->hashkeys,
			  &(Pushdown){.place = place, .child = &outerPlan(hash), .varno = OUTER_VAR});
}

Plan *
hwc_push_derivations(Plan *plan, const HwcPlace *place)
{
	AggStrategy strategy = IsA(plan, Agg) ? ((Agg *) plan)->aggstrategy : AGG_SORTED;

	if (!hwc_cache_is_on() || !hwc_scan_enabled)
		return plan;
	if (strategy == AGG_PLAIN || strategy == AGG_HASHED)
		push_from_aggregates(
			(Node *) list_make2(plan->targetlist, plan->qual),
			&(Pushdown){
				.place = place, .child = &outerPlan(plan), .varno = OUTER_VAR, .may_raise = true});
	else if (IsA(plan, HashJoin))
		push_from_join((HashJoin *) plan, place);
	return plan;
}
