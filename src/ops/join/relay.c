/*
 * relay.c
 *	  Passes the key filter of a node above this join on to the join's children.
 *
 * A filter goes to the side that its keys come from, and to the other side too if the join's own
 * keys say that it has equal values.  Dropping a row there removes joined rows that would fail
 * the filter.  It may also leave a row of the opposite side without a match, which an outer join
 * then returns.  But that row has either the values that failed or NULLs for keys, and the
 * filter's owner drops both.  Only an expression can make something else of a NULL.
 */
#include "postgres.h"

#include "ops/join/state.h"

/* The Var of "side" that matches have equal to column k of the filter, or NULL. */
static Var *
equal_column(const HwcJoinSide *side, const HwcJoinSide *other, const HwcKeyFilter *filter, int k,
			 const Var *column)
{
	for (int j = 0; j < side->keys.nkeys; j++)
	{
		Var *own = list_nth(side->key_exprs, j);
		const Var *others = list_nth(other->key_exprs, j);
		HwcKind kind = side->keys.keys[j].kind;

		if (IsA(own, Var) && IsA(others, Var) && others->varattno == column->varattno &&
			hwc_key_filter_respects(filter, k, kind) &&
			(own->vartype == column->vartype || (filter->exprs == NULL && kind != HWC_KIND_FLOAT)))
			return own;
	}
	return NULL;
}

/* The filter's keys as Vars of one side, or NIL. */
static List *
keys_of_side(const HwcJoin *join, int varno, const HwcKeyFilter *filter, List *keys)
{
	bool is_inner = varno == INNER_VAR;
	List *vars = NIL;
	ListCell *cell;

	foreach(cell, keys)
	{
		Var *var = lfirst(cell);

		if (var->varno != varno)
			var = equal_column(&join->sides[is_inner], &join->sides[!is_inner], filter,
							   foreach_current_index(cell), var);
		if (var == NULL)
			return NIL;
		vars = lappend(vars, var);
	}
	return vars;
}

/* Which row is the first match, whose columns a semi join returns, must not change either. */
static bool
can_pass_anywhere(const HwcJoin *join, const HwcKeyFilter *filter, List *keys)
{
	HwcJoinRules rules = hwc_join_planned_rules(join);
	ListCell *cell;

	foreach(cell, keys)
	{
		bool is_outer = lfirst_node(Var, cell)->varno == OUTER_VAR;
		bool may_be_null = is_outer ? rules.fill_inner : rules.fill_outer;
		bool is_of_first_match =
			is_outer ? rules.emit_inner_once : hwc_join_plan(&join->node)->type == JOIN_SEMI;

		if (is_of_first_match || (may_be_null && filter->exprs != NULL))
			return false;
	}
	return true;
}

/*
 * With less reach, dropping an outer row must drop nothing but the joined rows that it is part of.
 * It may also leave the outer side empty where core's is not, which decides what a rescan reads
 * first.  That could show only if the table were then built from other rows.
 */
static bool
can_pass_to_outer(const HwcJoin *join, List *keys)
{
	HwcJoinRules rules = hwc_join_planned_rules(join);

	return !rules.fill_inner && !rules.emit_inner_once && hwc_keys_are_outer(keys) &&
		   (hwc_join_plan(&join->node)->build_params == NIL ||
			join->node.css.ss.ps.plan->parallel_aware);
}

/*
 * If only the inner side takes the filter, it may come too late, so the joined rows are tested too.
 */
bool
hwc_join_pass_filter_on(HwcNode *node, HwcKeyFilter *filter, List *keys)
{
	HwcJoin *join = (HwcJoin *) node;
	List *outer_keys;
	List *inner_keys;

	if (filter->reach == HWC_REACH_ANYWHERE ? !can_pass_anywhere(join, filter, keys)
											: !can_pass_to_outer(join, keys))
		return false;
	if ((inner_keys = keys_of_side(join, INNER_VAR, filter, keys)) != NIL)
		hwc_input_pass_filter_to_store(&join->sides[1].input, filter, inner_keys);
	if ((outer_keys = keys_of_side(join, OUTER_VAR, filter, keys)) == NIL)
		return false;
	if (hwc_join_plan(node)->may_keep_outer)
		return hwc_input_pass_filter_to_store(&join->sides[0].input, filter, outer_keys);
	hwc_input_pass_filter(&join->sides[0].input, filter, outer_keys);
	return true;
}
