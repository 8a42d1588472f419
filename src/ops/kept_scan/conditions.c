/*
 * conditions.c
 *	  Finds the comparisons in a filter by which kept rows can be searched.
 *
 * A search evaluates one side of a comparison for all rows, and the other once for each restart.
 * Core evaluates both only for rows that pass the earlier conditions.  So a comparison has to be
 * harmless, or else be "leading": follow none but fixed conditions, which all kept rows pass.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "inspect/harm.h"
#include "inspect/parameters.h"
#include "ops/kept_scan/conditions.h"
#include "store/search/search.h"

/* Each arm takes an index. */
#define MAX_ARMS 8

typedef struct Division
{
	const Bitmapset *varying;
	bool has_effects; /* might a stable function change its mind between restarts? */
} Division;

static HwcTermUse
use_of(const OpExpr *comparison)
{
	return hwc_search_term_use(comparison->opno, comparison->inputcollid,
							   exprType(linitial(comparison->args)));
}

static bool
is_repeatable(Node *condition, const Division *division)
{
	return !contain_subplans(condition) &&
		   !(division->has_effects && contain_mutable_functions(condition));
}

static bool
is_term(Node *condition, const Division *division)
{
	return hwc_column_side(condition, division->varying) >= 0 &&
		   use_of((OpExpr *) condition) != HWC_TERM_UNUSABLE;
}

static bool
has_equality(List *terms)
{
	ListCell *cell;

	foreach(cell, terms)
		if (use_of(lfirst(cell)) == HWC_TERM_HASHED)
			return true;
	return false;
}

/* The conditions of which this one is the OR, or NIL. */
static List *
alternatives_of(Node *condition)
{
	const ScalarArrayOpExpr *in = (const ScalarArrayOpExpr *) condition;
	List *alternatives = NIL;
	ListCell *cell;

	if (is_orclause(condition))
		return ((BoolExpr *) condition)->args;
	if (!IsA(condition, ScalarArrayOpExpr) || !in->useOr || !IsA(lsecond(in->args), ArrayExpr) ||
		lsecond_node(ArrayExpr, in->args)->multidims)
		return NIL;
	foreach(cell, lsecond_node(ArrayExpr, in->args)->elements)
	{
		alternatives =
			lappend(alternatives, make_opclause(in->opno, BOOLOID, false, linitial(in->args),
												lfirst(cell), InvalidOid, in->inputcollid));
		set_opfuncid(llast(alternatives));
	}
	return alternatives;
}

/* The harmless terms of each alternative, or NIL unless all have one. */
static List *
arms_of(Node *condition, const Division *division)
{
	List *alternatives = alternatives_of(condition);
	List *arms = NIL;
	ListCell *alternative;
	ListCell *part;

	if (list_length(alternatives) > MAX_ARMS ||
		!hwc_expr_is_harmless_given((Node *) alternatives, division->varying))
		return NIL;
	foreach(alternative, alternatives)
	{
		List *terms = NIL;

		foreach(part, make_ands_implicit(lfirst(alternative)))
			if (is_term(lfirst(part), division))
				terms = lappend(terms, lfirst(part));
		if (terms == NIL)
			return NIL;
		arms = lappend(arms, terms);
	}
	return arms;
}

HwcKeptConditions
hwc_divide_conditions(const Plan *plan, const Bitmapset *varying, const HwcPlace *place)
{
	Division division = {.varying = varying,
						 .has_effects = place->effects.calls > 0 || place->effects.visible};
	HwcKeptConditions divided = {0};
	List *terms = NIL;
	ListCell *cell;

	foreach(cell, plan->qual)
	{
		Node *condition = lfirst(cell);
		bool is_leading = divided.remaining == NIL;
		bool is_harmless = hwc_expr_is_harmless_given(condition, varying);

		if (is_repeatable(condition, &division) && hwc_expr_is_harmless_in(condition, plan))
		{
			divided.fixed = lappend(divided.fixed, condition);
			divided.direct = lappend(divided.direct, condition);
			continue;
		}
		divided.remaining = lappend(divided.remaining, condition);
		if (!is_repeatable(condition, &division))
			continue;
		if ((is_harmless || is_leading) && is_term(condition, &division))
		{
			List *sides = ((OpExpr *) condition)->args;
			OpExpr columns_only = *(OpExpr *) condition;
			Node *column = list_nth(sides, hwc_column_side(condition, varying));

			columns_only.args = list_make2(column, column);
			divided.columns_may_raise |= !hwc_expr_is_harmless((Node *) &columns_only);
			terms = lappend(terms, condition);
		}
		else if (divided.arms != NIL || (divided.arms = arms_of(condition, &division)) == NIL)
			continue;
		divided.direct = lappend(divided.direct, condition);
	}

	/* An equality that all rows must meet does better than an OR. */
	if (terms != NIL && (divided.arms == NIL || has_equality(terms)))
		divided.arms = list_make1(terms);
	else
		foreach(cell, divided.arms)
			lfirst(cell) = list_concat(lfirst(cell), terms);
	return divided;
}
