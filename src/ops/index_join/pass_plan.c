/*
 * pass_plan.c
 *	  Plans the pass that an HwcIndexJoin may go over to.
 *
 * The pass sees inner rows that no look-up would reach, so its scan gets only harmless conditions.
 * All others wait for a pair that meets the index's conditions, and keep core's order.  Comparisons
 * between a column of each side become the terms of the search, whether the index had them or not.
 */
#include "postgres.h"

#include "access/genam.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "inspect/parameters.h"
#include "model/walk.h"
#include "ops/index_join/plan.h"
#include "ops/scan/scan.h"
#include "settings.h"
#include "store/search/search.h"
#include "types/type.h"

const Var *
hwc_operand_column(const Expr *operand)
{
	while (IsA(operand, RelabelType))
		operand = ((const RelabelType *) operand)->arg;
	return IsA(operand, Var) ? (const Var *) operand : NULL;
}

const Var *
hwc_term_column(const OpExpr *term, int varno)
{
	ListCell *cell;

	foreach(cell, term->args)
	{
		const Var *column = hwc_operand_column(lfirst(cell));

		if (column && column->varno == varno)
			return column;
	}
	return NULL;
}

bool
hwc_term_is_key(const OpExpr *term)
{
	return hwc_equality_kind(term->opfuncid, term->inputcollid) != HWC_KIND_OPAQUE;
}

static HwcTermUse
use_of(Node *condition)
{
	const OpExpr *term = (const OpExpr *) condition;

	if (!IsA(condition, OpExpr) || !hwc_term_column(term, OUTER_VAR) ||
		!hwc_term_column(term, INNER_VAR) || !hwc_expr_is_harmless(condition))
		return HWC_TERM_UNUSABLE;
	return hwc_search_term_use(term->opno, term->inputcollid, exprType(linitial(term->args)));
}

/* The usable ones among the conditions. */
static List *
terms_among(List *conditions, HwcPassPlan *pass)
{
	List *terms = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		HwcTermUse use = use_of(lfirst(cell));

		if (use != HWC_TERM_UNUSABLE)
			terms = lappend(terms, lfirst(cell));
		pass->is_sorted |= use != HWC_TERM_UNUSABLE && use != HWC_TERM_HASHED;
	}
	return terms;
}

/* Sets the pass's arms if the condition is an OR of which each has a term. */
static bool
find_arms(Node *condition, HwcPassPlan *pass)
{
	ListCell *cell;

	if (!is_orclause(condition) || pass->arms != NIL || !hwc_expr_is_harmless(condition))
		return false;
	foreach(cell, ((BoolExpr *) condition)->args)
	{
		List *terms = terms_among(make_ands_implicit(lfirst(cell)), pass);

		if (terms == NIL)
			return false;
		pass->arms = lappend(pass->arms, terms);
	}
	return true;
}

/* A partial index stands for conditions that the plan has left out.  An OR's arms have theirs. */
static List *
predicate_of(const HwcIndexAccess *access)
{
	Relation index;
	List *predicate;

	if (access->more_indexes != NIL)
		return NIL;
	index = index_open(access->index, AccessShareLock);
	predicate = RelationGetIndexPredicate(index);
	index_close(index, NoLock);
	ChangeVarNodes((Node *) predicate, 1, (int) access->scan.scanrelid, 0);
	return predicate;
}

/* The table's columns that the scan tests in all rows. */
static List *
tested_columns(const HwcIndexAccess *access, List *filter)
{
	Bitmapset *columns =
		hwc_attributes_of((Node *) list_make2(access->shown, filter ? linitial(filter) : NULL),
						  (int) access->scan.scanrelid);

	return hwc_parameter_list(columns);
}

static int
width_of(const Node *output, const HwcPlace *place)
{
	const Var *column = (const Var *) output;
	int stated = IsA(output, Var)
					 ? get_attavgwidth(rt_fetch(column->varno, place->statement->rtable)->relid,
									   column->varattno)
					 : 0;

	return stated > 0 ? stated : get_typavgwidth(exprType(output), exprTypmod(output));
}

/* Sorts the index's conditions into the scan's filter and the terms.  Did each find a place? */
static bool
place_index_conditions(const HwcIndexAccess *access, List *operands, HwcLifting *lifting,
					   List **filter, HwcPassPlan *pass)
{
	ListCell *cell;

	foreach(cell, list_concat_copy(access->shown, predicate_of(access)))
	{
		Node *condition = lfirst(cell);

		if (hwc_expr_is_harmless_after(condition, NULL, operands))
			*filter = lappend(*filter, condition);
		else if (use_of(condition = hwc_lift(condition, lifting)) != HWC_TERM_UNUSABLE ||
				 find_arms(condition, pass))
			pass->conditions = lappend(pass->conditions, condition);
		else
			return false;
	}
	return true;
}

HwcPassPlan
hwc_plan_pass(const NestLoop *loop, const HwcIndexAccess *access, List *operands,
			  HwcLifting *lifting, const HwcPlace *place)
{
	const Plan *join = &loop->join.plan;
	HwcPassPlan pass = {0};
	HwcPlace below = *place;
	Scan scan = access->scan;
	List *filter = NIL;
	ListCell *cell;

	/*
	 * The expressions are set up a second time, which a subplan does not allow.  The pass's rows
	 * outlast a rescan, so none of their columns may be computed from a parameter.
	 */
	if (!enable_seqscan || !enable_hashjoin ||
		contain_subplans(
			(Node *) list_make3(scan.plan.targetlist, scan.plan.qual, loop->join.joinqual)) ||
		hwc_expr_parameters((Node *) scan.plan.targetlist, place->statement) != NULL ||
		!place_index_conditions(access, operands, lifting, &filter, &pass))
		return (HwcPassPlan){0};
	foreach(cell, access->scan.plan.qual)
		if (hwc_expr_is_harmless_after(lfirst(cell), NULL, operands))
			filter = lappend(filter, lfirst(cell));
		else
			pass.conditions = lappend(pass.conditions, hwc_lift(lfirst(cell), lifting));
	pass.conditions = list_concat(pass.conditions, loop->join.joinqual);
	pass.terms = terms_among(pass.conditions, &pass);
	if (pass.terms == NIL && pass.arms == NIL)
		return (HwcPassPlan){0};
	pass.tested = tested_columns(access, filter);
	pass.may_sweep = pass.is_sorted && place->ignores_order && !loop->join.inner_unique &&
					 (loop->join.jointype == JOIN_INNER || loop->join.jointype == JOIN_LEFT);

	scan.plan.qual = filter;
	pass.filter_ns = hwc_price_scan_filter(&scan.plan, place);
	scan.plan.targetlist = list_copy(*lifting->inner_targetlist);
	scan.plan.extParam = scan.plan.allParam = NULL;
	below.under_gather = below.all_used = false;
	below.feeds_batches = true;
	below.used = hwc_attributes_of(
		(Node *) list_make3(join->targetlist, join->qual, pass.conditions), INNER_VAR);
	foreach(cell, scan.plan.targetlist)
	{
		const TargetEntry *entry = lfirst(cell);

		if (bms_is_member(entry->resno, below.used))
			pass.width += width_of((Node *) entry->expr, place);
	}
	pass.scan = &hwc_make_table_scan(&scan, &below)->scan.plan;
	return pass;
}
