/*
 * key_source.c
 *	  Finds a scan that gives every value which matters for one of a SubPlan's parameters.
 *
 * The argument is followed down to the table that it comes from, and across the equalities of
 * inner joins to other tables.  Any of those, with the harmless part of its filter, holds all
 * values that a call can have, apart from NULL.  The one with the fewest rows is taken.  That is
 * known before the first call, and costs a second scan of a table that is usually small.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/selfuncs.h"

#include "compat.h"
#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "model/walk.h"
#include "ops/subquery/key_source.h"
#include "ops/subquery/nodes.h"
#include "types/type.h"

/* Equalities can lead to a table by many ways, so the search ends after so many nodes. */
#define MAX_VISITS 200

typedef struct Search
{
	const HwcPlace *place;
	const Plan *owner; /* the node that calls the subquery */
	HwcKeySource best;
	bool needs_risk; /* has the search left the rows that the owner sees? */
	int visits;
} Search;

static void follow(Search *search, Plan *plan, Expr *value, List *ancestors);

/* What a condition equates with a value, if it is an equality of integers; or NULL. */
static Expr *
equated_with(const Expr *value, const Expr *condition)
{
	const OpExpr *call = (const OpExpr *) condition;

	if (!hwc_is_hashed_equality(condition) || !hwc_is_integer_equality(call->opfuncid))
		return NULL;
	if (equal(linitial(call->args), value))
		return lsecond(call->args);
	return equal(lsecond(call->args), value) ? linitial(call->args) : NULL;
}

static bool
keeps_only_matches(const Plan *plan)
{
	JoinType type = ((const Join *) plan)->jointype;

	return type == JOIN_INNER || type == JOIN_SEMI || HWC_IS_RIGHT_SEMI(type);
}

static void
follow_column(Search *search, Plan *plan, const Var *column, List *ancestors)
{
	Plan *child = column->varno == INNER_VAR ? innerPlan(plan) : outerPlan(plan);

	if (IsA(column, Var) && child != NULL && column->varattno > 0)
		follow(search, child,
			   list_nth_node(TargetEntry, child->targetlist, column->varattno - 1)->expr,
			   lcons(plan, list_copy(ancestors)));
}

static void
follow_equalities(Search *search, HashJoin *join, const Expr *value, List *ancestors)
{
	ListCell *cell;

	foreach(cell, join->hashclauses)
	{
		const Expr *other = equated_with(value, lfirst(cell));

		if (other != NULL)
			follow_column(search, &join->join.plan, (const Var *) other, ancestors);
	}
}

static void
follow_loop_parameter(Search *search, const Param *parameter, List *ancestors)
{
	ListCell *cell;
	ListCell *passed;

	if (!IsA(parameter, Param) || parameter->paramkind != PARAM_EXEC)
		return;
	foreach(cell, ancestors)
		foreach(passed, IsA(lfirst(cell), NestLoop) ? lfirst_node(NestLoop, cell)->nestParams : NIL)
			if (lfirst_node(NestLoopParam, passed)->paramno == parameter->paramid)
				follow_column(search, lfirst(cell), lfirst_node(NestLoopParam, passed)->paramval,
							  list_copy_tail(ancestors, foreach_current_index(cell) + 1));
}

/* The owner's conditions from the first subquery on have not been applied when the call is made. */
static void
consider_scan(Search *search, Plan *original, Var *column, List *ancestors)
{
	double tuples = hwc_table_size(search->place->survey, ((Scan *) original)->scanrelid).tuples;
	int nindexed;
	Plan *scan = hwc_make_sequential(original, &nindexed);
	List *conditions = scan->qual;
	bool is_applied = true;
	ListCell *cell;

	if (IsA(original, IndexOnlyScan))
		column = (Var *) list_nth_node(TargetEntry, ((IndexOnlyScan *) original)->indextlist,
									   column->varattno - 1)
					 ->expr;
	scan->qual = NIL;
	scan->extParam = scan->allParam = NULL;
	scan->targetlist = list_make1(makeTargetEntry((Expr *) column, 1, NULL, false));
	foreach(cell, conditions)
	{
		const Expr *other = equated_with((Expr *) column, lfirst(cell));

		is_applied &= original != search->owner || !contain_subplans(lfirst(cell));
		if (is_applied && other != NULL)
			follow_loop_parameter(search, (const Param *) other, ancestors);
		if (is_applied && hwc_expr_is_harmless(lfirst(cell)))
			scan->qual = lappend(scan->qual, lfirst(cell));
		else
			scan->plan_rows = foreach_current_index(cell) < nindexed
								  ? tuples
								  : scan->plan_rows / DEFAULT_INEQ_SEL;
	}
	scan->plan_rows = scan->qual == NIL ? tuples : Min(scan->plan_rows, tuples);

	if (HWC_MAY_STAY_CLOSED(search->place->statement, ((Scan *) original)->scanrelid))
		return;
	if (IsA(column, Var) && column->vartype == search->best.parameter->paramtype &&
		(search->best.scan == NULL || scan->plan_rows < search->best.scan->plan_rows))
		search->best = (HwcKeySource){.parameter = search->best.parameter,
									  .scan = scan,
									  .tuples = tuples,
									  .needs_risk = search->needs_risk};
}

/* "value" is an expression of the node. */
static void
follow(Search *search, Plan *plan, Expr *value, List *ancestors)
{
	check_stack_depth();
	if (search->visits++ >= MAX_VISITS)
		return;
	if (!IsA(value, Var))
	{
		follow_loop_parameter(search, (const Param *) value, ancestors);
		return;
	}
	if (hwc_is_table_scan(plan) && ((Var *) value)->varattno > 0)
		consider_scan(search, plan, (Var *) value, ancestors);

	switch (nodeTag(plan))
	{
		case T_HashJoin:
			/* A subquery in a hash clause is called before any row has a match. */
			if (keeps_only_matches(plan) &&
				!(plan == search->owner &&
				  contain_subplans((Node *) ((HashJoin *) plan)->hashclauses)))
				follow_equalities(search, (HashJoin *) plan, value, ancestors);
			follow_column(search, plan, (Var *) value, ancestors);
			break;
		case T_Agg:
		case T_Gather:
		case T_GatherMerge:
		case T_Hash:
		case T_IncrementalSort:
		case T_Limit:
		case T_Material:
		case T_Memoize:
		case T_MergeJoin:
		case T_NestLoop:
		case T_Result:
		case T_Sort:
		case T_Unique:
			follow_column(search, plan, (Var *) value, ancestors);
			break;
		default:
			break;
	}
}

/* The column by which a parent reads its child's expression, or NULL. */
static Expr *
column_for(Plan *parent, const Plan *child, const Expr *value)
{
	int varno = child == innerPlan(parent) ? INNER_VAR : OUTER_VAR;
	List *columns = pull_var_clause((Node *) hwc_plan_expressions(parent), 0);
	ListCell *cell;

	foreach(cell, columns)
	{
		const Var *column = lfirst(cell);

		if (column->varno == varno && column->varattno > 0 &&
			equal(list_nth_node(TargetEntry, child->targetlist, column->varattno - 1)->expr, value))
			return lfirst(cell);
	}
	return NULL;
}

/* Looks at the joins above a scan, which drop its rows unless the value has a match. */
static void
follow_upwards(Search *search, Expr *value, List *path)
{
	search->needs_risk = true;
	for (int level = 1; level < list_length(path); level++)
	{
		Plan *parent = list_nth(path, level);

		if (!(IsA(parent, Hash) || (IsA(parent, HashJoin) && keeps_only_matches(parent))) ||
			(value = column_for(parent, list_nth(path, level - 1), value)) == NULL)
			return;
		if (IsA(parent, HashJoin))
			follow_equalities(search, (HashJoin *) parent, value, list_copy_tail(path, level + 1));
	}
}

List *
hwc_find_key_sources(const HwcMention *mention, List *parameters, const HwcPlace *place)
{
	Plan *owner = linitial(mention->path);
	List *sources = NIL;
	ListCell *parameter;
	ListCell *argument;

	if (!mention->is_only_one)
		return NIL;
	forboth(parameter, parameters, argument, mention->subplan->args)
	{
		Search *search = palloc(sizeof(Search));

		*search = (Search){.place = place, .owner = owner, .best.parameter = lfirst(parameter)};
		follow(search, owner, lfirst(argument), list_copy_tail(mention->path, 1));
		if (place->risk->is_allowed && hwc_is_table_scan(owner))
			follow_upwards(search, lfirst(argument), mention->path);
		if (search->best.scan != NULL)
			sources = lappend(sources, &search->best);
	}
	return sources;
}

const HwcKeySource *
hwc_key_source_for(List *sources, const Expr *value)
{
	const Param *parameter = (const Param *) value;
	ListCell *cell;

	if (!IsA(value, Param) || parameter->paramkind != PARAM_EXEC)
		return NULL;
	foreach(cell, sources)
		if (((const HwcKeySource *) lfirst(cell))->parameter->paramid == parameter->paramid)
			return lfirst(cell);
	return NULL;
}
