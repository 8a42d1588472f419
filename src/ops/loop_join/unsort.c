/*
 * unsort.c
 *	  Turns a Merge Join of two Sorts into a Hash Join, where nobody needs its rows in order.
 *
 * The result is made of core's nodes, which the planner's walk then replaces like any others.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "utils/lsyscache.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "ops/loop_join/loop_join.h"
#include "ops/replace.h"
#include "settings.h"
#include "types/type.h"

/* The Sort that an input is, perhaps below a Materialize; or NULL. */
static Plan *
removable_sort(Plan *input)
{
	if (IsA(input, Material) && input->initPlan == NIL)
		input = outerPlan(input);
	return IsA(input, Sort) && input->initPlan == NIL ? input : NULL;
}

static bool
can_hash(List *clauses)
{
	ListCell *cell;

	foreach(cell, clauses)
	{
		const OpExpr *clause = lfirst(cell);

		if (!hwc_can_hash(clause->opno, exprType(linitial(clause->args))) ||
			!func_strict(clause->opfuncid))
			return false;
	}
	return clauses != NIL;
}

/* A Hash node refers to its child with OUTER_VAR. */
static Node *
refer_to_child(Node *node, void *context)
{
	Var *var;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, refer_to_child, context);
	var = (Var *) copyObject(node);
	var->varno = OUTER_VAR;
	return (Node *) var;
}

/* The Hash node takes the inner Sort's place and number. */
static Plan *
make_hash_join(const MergeJoin *merge, Plan *outer_sort, Plan *inner_sort)
{
	HashJoin *join = makeNode(HashJoin);
	Hash *hash = makeNode(Hash);
	ListCell *cell;

	hash->plan = *inner_sort;
	NodeSetTag(hash, T_Hash);
	hash->plan.startup_cost = hash->plan.total_cost = outerPlan(inner_sort)->total_cost;

	join->join = merge->join;
	NodeSetTag(join, T_HashJoin);
	outerPlan(join) = outerPlan(outer_sort);
	innerPlan(join) = &hash->plan;
	join->hashclauses = merge->mergeclauses;
	foreach(cell, merge->mergeclauses)
	{
		const OpExpr *clause = lfirst(cell);

		join->hashoperators = lappend_oid(join->hashoperators, clause->opno);
		join->hashcollations = lappend_oid(join->hashcollations, clause->inputcollid);
		join->hashkeys = lappend(join->hashkeys, linitial(clause->args));
		hash->hashkeys = lappend(hash->hashkeys, refer_to_child(lsecond(clause->args), NULL));
	}
	return &join->join.plan;
}

Plan *
hwc_hash_in_place_of_merge(Plan *plan, const HwcPlace *place)
{
	const MergeJoin *join = (const MergeJoin *) plan;
	Plan *outer;
	Plan *inner;

	if (!IsA(plan, MergeJoin) || !hwc_join_enabled || !enable_hashjoin || !place->ignores_order ||
		(outer = removable_sort(outerPlan(plan))) == NULL ||
		(inner = removable_sort(innerPlan(plan))) == NULL || !can_hash(join->mergeclauses))
		return plan;

	/* The Hash Join may read an inner side that the Merge Join would not, and meets other pairs. */
	if (!(hwc_plan_cannot_fail(inner) &&
		  hwc_expr_is_harmless((Node *) hwc_plan_expressions(plan))) &&
		!hwc_take_risk(place))
		return plan;
	return make_hash_join(join, outer, inner);
}
