/*
 * early_plan.c
 *	  Tells the search for an early grouping what each kind of grouping needs of its input.
 *
 * The two stages of a parallel aggregation are taken as one, and are given new aggregates together.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"

#include "inspect/inspect.h"
#include "node/aggrefs.h"
#include "ops/agg/early.h"
#include "ops/agg/grouping_sets.h"
#include "ops/agg/regroup.h"
#include "settings.h"

static Bitmapset *
column_set(int count, const AttrNumber *columns)
{
	Bitmapset *set = NULL;

	for (int c = 0; c < count; c++)
		set = bms_add_member(set, columns[c]);
	return set;
}

static Bitmapset *
all_columns(const Plan *plan)
{
	return bms_add_range(NULL, 1, list_length(plan->targetlist));
}

static void
group_operands_early(SetOp *operation, const HwcPlace *place)
{
	ListCell *cell;

	if (operation->cmd != SETOPCMD_INTERSECT && operation->cmd != SETOPCMD_EXCEPT)
		return;
	foreach(cell, hwc_plan_children(&operation->plan))
	{
		Plan **operand = lfirst(cell);

		/* HwcSetOp drops the sort, so only the joins below it gain. */
		if (IsA(*operand, Sort))
			operand = &outerPlan(*operand);
		else if (operation->strategy == SETOP_SORTED)
			continue;
		hwc_insert_early_grouping(&operation->plan, operand, all_columns(*operand), NIL, place);
	}
}

/* The first stage of a final Agg, if the nodes in between only pass its columns on; or NULL. */
static Agg *
first_stage_of(const Plan *final)
{
	Plan *plan = outerPlan(final);

	for (; IsA(plan, Gather) || IsA(plan, GatherMerge) || IsA(plan, Sort); plan = outerPlan(plan))
		if (!hwc_keeps_columns(plan) ||
			list_length(plan->targetlist) != list_length(outerPlan(plan)->targetlist))
			return NULL;
	return IsA(plan, Agg) && ((Agg *) plan)->aggsplit == AGGSPLIT_INITIAL_SERIAL ? (Agg *) plan
																				 : NULL;
}

/* A final stage's aggregate, as one that does the work of both stages. */
static Aggref *
in_one_stage(const Aggref *final, const Agg *first)
{
	const Var *state = (const Var *) linitial_node(TargetEntry, final->args)->expr;
	Aggref *aggref = (Aggref *) copyObject(
		list_nth_node(TargetEntry, first->plan.targetlist, state->varattno - 1)->expr);

	aggref->aggtype = final->aggtype;
	aggref->aggsplit = AGGSPLIT_SIMPLE;
	return aggref;
}

typedef struct Replacements
{
	List *aggrefs;
	List *exprs; /* one for each */
} Replacements;

static Node *
replace_aggregates(Node *node, Replacements *replacements)
{
	ListCell *old;
	ListCell *new;

	if (node != NULL && IsA(node, Aggref))
		forboth(old, replacements->aggrefs, new, replacements->exprs)
			if (equal(lfirst(old), node))
				return lfirst(new);
	return expression_tree_mutator(node, replace_aggregates, replacements);
}

/*
 * Gives both stages the aggregates that "replacements" has, and the nodes in between their states.
 */
static void
restage(Plan *final, Agg *first, Replacements *replacements)
{
	List **states = &first->plan.targetlist;
	List *exprs = list_make2(final->targetlist, final->qual);
	ListCell *cell;

	*states = (List *) copyObject(*states);
	foreach(cell, *states)
	{
		TargetEntry *entry = lfirst(cell);
		const Aggref *old = (const Aggref *) entry->expr;

		if (IsA(old, Aggref))
			entry->expr = (Expr *) makeNullConst(old->aggtype, -1, old->aggcollid);
	}
	exprs = (List *) hwc_split_in_stages(replace_aggregates((Node *) exprs, replacements), states);
	final->targetlist = linitial(exprs);
	final->qual = lsecond(exprs);
	for (Plan *plan = outerPlan(final); plan != &first->plan; plan = outerPlan(plan))
		plan->targetlist = hwc_references_to(*states, OUTER_VAR);
}

/* In a parallel plan, each worker groups early below its first stage. */
static void
group_early_in_workers(Plan *final, const HwcPlace *place)
{
	Replacements replacements = {.aggrefs = hwc_find_aggrefs((Node *) hwc_plan_expressions(final))};
	Agg *first = first_stage_of(final);
	HwcEarlyOutcome outcome;
	Bitmapset *keys;
	ListCell *cell;

	if (first == NULL || (first->aggstrategy == AGG_SORTED && !IsA(outerPlan(first), Sort)))
		return;
	keys = column_set(first->numCols, first->grpColIdx);
	foreach(cell, first->plan.targetlist)
		if (!IsA(lfirst_node(TargetEntry, cell)->expr, Aggref))
			keys = bms_join(keys, hwc_attributes_of(lfirst(cell), OUTER_VAR));
	foreach(cell, replacements.aggrefs)
		replacements.exprs = lappend(replacements.exprs, in_one_stage(lfirst(cell), first));

	outcome =
		hwc_insert_early_grouping(&first->plan, &outerPlan(first), keys, replacements.exprs, place);
	if (!outcome.is_inserted)
		return;
	replacements.exprs = outcome.exprs;
	restage(final, first, &replacements);
}

/* The grouping, or a sort below it, has to read all rows: an early grouping reads ahead. */
bool
hwc_group_early(Plan *plan, const HwcPlace *place)
{
	Plan **input = &outerPlan(plan);
	HwcEarlyOutcome outcome;
	Bitmapset *keys;

	if (!hwc_is_grouping(plan) || hwc_is_early_grouping(plan) || !hwc_replan_enabled ||
		!hwc_agg_enabled || !enable_hashagg || place->effects.calls > 0 || place->effects.visible)
		return false;
	if (IsA(plan, SetOp))
	{
		group_operands_early((SetOp *) plan, place);
		return false;
	}
	if (IsA(plan, Agg))
	{
		HwcGroupingSets sets = hwc_grouping_sets((Agg *) plan);

		if (((Agg *) plan)->aggsplit == AGGSPLIT_FINAL_DESERIAL)
			group_early_in_workers(plan, place);
		if (((Agg *) plan)->aggsplit != AGGSPLIT_SIMPLE || (sets.need_order && !IsA(*input, Sort)))
			return false;
		keys = column_set(sets.keys->numCols, sets.keys->grpColIdx);
	}
	else if (!IsA(*input, Sort))
		return false;
	else if (IsA(plan, Group))
		keys = column_set(((Group *) plan)->numCols, ((Group *) plan)->grpColIdx);
	else
		keys = all_columns(*input);

	outcome = hwc_insert_early_grouping(plan, input, keys, list_make2(plan->targetlist, plan->qual),
										place);
	plan->targetlist = linitial(outcome.exprs);
	plan->qual = lsecond(outcome.exprs);
	return outcome.is_promising;
}
