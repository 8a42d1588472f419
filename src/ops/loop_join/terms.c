/*
 * terms.c
 *	  Recognises comparisons between the two sides of a join, alone and within an OR.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/transam.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "expr/expr.h"
#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "ops/loop_join/terms.h"
#include "store/search/search.h"

/* Each arm has an index of its own. */
#define MAX_ARMS 8

/* Can the key be computed for rows on which core would not, without a risk? */
static bool
is_safe(Expr *key)
{
	return hwc_expr_is_harmless((Node *) key) || hwc_runs_in_batches((Node *) key);
}

/* Does the expression read one side only, and can it be computed for that alone? */
static bool
is_key(Expr *expr, bool takes_risk, HwcSideName *side)
{
	bool reads_outer = hwc_attributes_of((Node *) expr, OUTER_VAR) != NULL;
	bool reads_inner = hwc_attributes_of((Node *) expr, INNER_VAR) != NULL;

	*side = reads_inner ? HWC_INNER : HWC_OUTER;
	return reads_outer != reads_inner && !contain_subplans((Node *) expr) &&
		   (takes_risk || is_safe(expr));
}

static Expr *
without_relabeling(Expr *expr)
{
	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	return expr;
}

static HwcJoinTerm *
term_of_operator(const OpExpr *op, bool takes_risk)
{
	HwcSideName left;
	HwcSideName right;
	HwcTermUse use;
	HwcJoinTerm *term;

	if (list_length(op->args) != 2 || !is_key(linitial(op->args), takes_risk, &left) ||
		!is_key(lsecond(op->args), takes_risk, &right) || left == right)
		return NULL;
	use = hwc_search_term_use(op->opno, op->inputcollid, exprType(linitial(op->args)));

	/* The operator's hash function sees every key, and a user's might raise an error. */
	if (use == HWC_TERM_UNUSABLE || (op->opno >= FirstGenbkiObjectId && !takes_risk))
		return NULL;

	term = palloc(sizeof(HwcJoinTerm));
	*term = (HwcJoinTerm){.opno = op->opno,
						  .collation = op->inputcollid,
						  .is_hashed = use == HWC_TERM_HASHED,
						  .left = left};
	term->keys[left] = without_relabeling(linitial(op->args));
	term->keys[right] = without_relabeling(lsecond(op->args));
	return term;
}

static bool
tests_for_null(Node *node, Expr *key)
{
	const NullTest *test = (const NullTest *) node;

	return IsA(node, NullTest) && test->nulltesttype == IS_NULL && !test->argisrow &&
		   equal(without_relabeling(test->arg), key);
}

/* Makes the term pass what this alternative to it does, if that only concerns NULL keys. */
static bool
absorb_null_test(HwcJoinTerm *term, Node *alternative)
{
	List *tests = make_ands_implicit((Expr *) alternative);
	bool is_null[HWC_NUM_SIDES] = {false, false};
	ListCell *cell;

	foreach(cell, tests)
		for (int side = 0; side < HWC_NUM_SIDES; side++)
			is_null[side] |= tests_for_null(lfirst(cell), term->keys[side]);
	if (term->is_hashed)
		return term->nulls_are_equal = is_null[HWC_OUTER] && is_null[HWC_INNER];
	if (!is_null[HWC_OUTER] && !is_null[HWC_INNER])
		return false;
	return term->null_passes[is_null[HWC_INNER] ? HWC_INNER : HWC_OUTER] = true;
}

/* For "hi IS NULL OR hi > x", and "a = b OR a IS NULL AND b IS NULL". */
static HwcJoinTerm *
term_with_nulls(List *alternatives, bool takes_risk)
{
	const OpExpr *op = NULL;
	HwcJoinTerm *term;
	ListCell *cell;

	foreach(cell, alternatives)
		if (IsA(lfirst(cell), OpExpr))
			op = lfirst(cell);
	if (op == NULL || (term = term_of_operator(op, takes_risk)) == NULL)
		return NULL;
	foreach(cell, alternatives)
		if (lfirst(cell) != op && !absorb_null_test(term, lfirst(cell)))
			return NULL;
	return term;
}

static HwcJoinTerm *
term_of(Node *condition, bool takes_risk)
{
	HwcJoinTerm *term;

	if (IsA(condition, OpExpr))
		return term_of_operator((OpExpr *) condition, takes_risk);
	if (is_orclause(condition))
		return term_with_nulls(((BoolExpr *) condition)->args, takes_risk);
	if (!is_notclause(condition) || !IsA(get_notclausearg(condition), DistinctExpr))
		return NULL;

	term = term_of_operator((OpExpr *) get_notclausearg(condition), takes_risk);
	if (term == NULL || !term->is_hashed)
		return NULL;
	term->nulls_are_equal = true;
	return term;
}

/* A condition on one side is the equality of its result with a "true" on the other. */
static HwcJoinTerm *
term_of_one_side(Expr *condition, bool takes_risk)
{
	HwcSideName side;
	HwcJoinTerm *term;

	if (!is_key(condition, takes_risk, &side))
		return NULL;
	term = palloc(sizeof(HwcJoinTerm));
	*term = (HwcJoinTerm){.opno = BooleanEqualOperator, .is_hashed = true, .left = side};
	term->keys[side] = condition;
	term->keys[!side] = (Expr *) makeBoolConst(true, false);
	return term;
}

/* One end of a range, which is NULL where it has none.  An element is both of its own ends. */
static Expr *
end_of(Expr *operand, Oid function, const TypeCacheEntry *range)
{
	if (getBaseType(exprType((Node *) operand)) != range->type_id)
		return operand;
	return (Expr *) makeFuncExpr(function, range->rngelemtype->type_id, list_make1(operand),
								 range->rng_collation, InvalidOid, COERCE_EXPLICIT_CALL);
}

/* The term that "a" starts no later than "b" ends, in a list; or NIL. */
static List *
starts_before_end(Expr *a, Expr *b, const TypeCacheEntry *range, Oid at_most, bool takes_risk)
{
	Expr *start = end_of(a, F_LOWER_ANYRANGE, range);
	Expr *end = end_of(b, F_UPPER_ANYRANGE, range);
	HwcJoinTerm *term =
		term_of_operator((OpExpr *) make_opclause(at_most, BOOLOID, false, start, end, InvalidOid,
												  range->rng_collation),
						 takes_risk);

	if (term == NULL)
		return NIL;
	term->null_passes[term->left] = start != a;
	term->null_passes[!term->left] = end != b;
	return list_make1(term);
}

/* Ranges overlap, or one holds the other operand, only if neither ends before the other starts. */
static List *
terms_of_ranges(Node *condition, bool takes_risk)
{
	const OpExpr *op = (const OpExpr *) condition;
	const TypeCacheEntry *range;
	const TypeCacheEntry *element;
	Node *operand;
	Oid at_most;

	if (!IsA(condition, OpExpr) ||
		(op->opfuncid != F_RANGE_CONTAINS_ELEM && op->opfuncid != F_ELEM_CONTAINED_BY_RANGE &&
		 op->opfuncid != F_RANGE_CONTAINS && op->opfuncid != F_RANGE_CONTAINED_BY &&
		 op->opfuncid != F_RANGE_OVERLAPS))
		return NIL;
	operand = list_nth(op->args, op->opfuncid == F_ELEM_CONTAINED_BY_RANGE);
	range = lookup_type_cache(getBaseType(exprType(operand)), TYPECACHE_RANGE_INFO);
	element = lookup_type_cache(range->rngelemtype->type_id,
								TYPECACHE_BTREE_OPFAMILY | TYPECACHE_CMP_PROC);
	if (range->rng_cmp_proc_finfo.fn_oid != element->cmp_proc)
		return NIL;
	at_most = get_opfamily_member(element->btree_opf, element->btree_opintype,
								  element->btree_opintype, BTLessEqualStrategyNumber);
	if (!OidIsValid(at_most))
		return NIL;
	return list_concat(
		starts_before_end(linitial(op->args), lsecond(op->args), range, at_most, takes_risk),
		starts_before_end(lsecond(op->args), linitial(op->args), range, at_most, takes_risk));
}

/* Also lists the conditions that are an OR and no term. */
static List *
terms_of(List *conditions, bool takes_risk, List **ors)
{
	List *terms = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		HwcJoinTerm *term = term_of(lfirst(cell), takes_risk);

		if (term != NULL)
			terms = lappend(terms, term);
		else if (is_orclause(lfirst(cell)))
			*ors = lappend(*ors, lfirst(cell));
		else
			terms = list_concat(terms, terms_of_ranges(lfirst(cell), takes_risk));
	}
	return terms;
}

/* An arm for each alternative, or NIL if one has no term. */
static List *
arms_of(const BoolExpr *either, bool takes_risk)
{
	List *arms = NIL;
	ListCell *cell;

	if (list_length(either->args) > MAX_ARMS)
		return NIL;
	foreach(cell, either->args)
	{
		List *nested = NIL;
		List *terms = terms_of(make_ands_implicit(lfirst(cell)), takes_risk, &nested);
		HwcJoinTerm *term;

		if (terms == NIL && (term = term_of_one_side(lfirst(cell), takes_risk)) != NULL)
			terms = list_make1(term);
		if (terms == NIL)
			return NIL;
		arms = lappend(arms, terms);
	}
	return arms;
}

/* Does each arm have an equality between the two sides, which is likely to leave few pairs? */
static bool
all_have_equality(List *arms)
{
	ListCell *arm;
	ListCell *cell;

	foreach(arm, arms)
	{
		bool found = false;

		foreach(cell, (List *) lfirst(arm))
		{
			const HwcJoinTerm *term = lfirst(cell);

			found |= term->is_hashed && !IsA(term->keys[!term->left], Const);
		}
		if (!found)
			return false;
	}
	return true;
}

List *
hwc_find_arms(List *conditions, bool takes_risk)
{
	List *ors = NIL;
	List *common = terms_of(conditions, takes_risk, &ors);
	List *best = NIL;
	ListCell *cell;

	foreach(cell, ors)
	{
		List *arms = arms_of(lfirst(cell), takes_risk);

		if (arms != NIL && (all_have_equality(arms) || (best == NIL && common == NIL)))
			best = arms;
	}
	if (best == NIL)
		return common != NIL ? list_make1(common) : NIL;
	foreach(cell, best)
		lfirst(cell) = list_concat(lfirst(cell), common);
	return best;
}
