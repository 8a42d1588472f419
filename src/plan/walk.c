/*
 * walk.c
 *	  Replaces nodes of a finished plan with hwc's.
 *
 * Within a plan, join order, parallelism and parameters stay core's, and a node
 * that hwc refuses costs nothing.  The walk goes from the top down, since what a
 * node may do, and whether it pays, depends on who reads its rows and how many
 * of them.  An HwcPlace carries that from each node to its children.
 *
 * The walk knows operators only by their descriptors.  The kinds of node that it names are those
 * that no operator replaces, and those that core lets a LIMIT or a cursor pass through.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "inspect/writers.h"
#include "node/input.h"
#include "ops/divide.h"
#include "ops/subquery/nodes.h"
#include "ops/subquery/plan.h"
#include "plan/planner.h"
#include "plan/walk.h"
#include "settings.h"

static bool
has_count(const Plan *plan)
{
	return IsA(plan, Limit) && ((const Limit *) plan)->limitCount != NULL;
}

/* How many of its children's rows a node reads, given the demand on its own. */
static HwcDemand
demand_below(const Plan *parent, HwcDemand demand)
{
	switch (nodeTag(parent))
	{
		case T_ForeignScan:
		case T_ModifyTable:
			return HWC_DEMAND_ALL;
		case T_Limit:
			return has_count(parent) ? HWC_DEMAND_SOME : demand;
		case T_Append:
		case T_Gather:
		case T_GatherMerge:
		case T_LockRows:
		case T_Material:
		case T_MergeAppend:
		case T_ProjectSet:
			return demand;
		default:
			return hwc_has_trait(parent, HWC_READS_ALL_INPUT) ? HWC_DEMAND_ALL : HWC_DEMAND_SOME;
	}
}

/* The Limit that bounds a node's children.  It passes the nodes that ExecSetTupleBound() does. */
static const Limit *
limit_below(const Plan *parent, const Limit *above)
{
	switch (nodeTag(parent))
	{
		case T_Limit:
		{
			const Limit *limit = (const Limit *) parent;

			return limit->limitCount && limit->limitOption != LIMIT_OPTION_WITH_TIES ? limit : NULL;
		}
		case T_Append:
		case T_Gather:
		case T_GatherMerge:
		case T_MergeAppend:
		case T_Result:
		case T_SubqueryScan:
			return parent->qual == NIL ? above : NULL;
		default:
			return NULL;
	}
}

/* What a node uses of its child's groups, given what is used of its own. */
static const HwcFirstRows *
first_rows_below(const Plan *parent, const HwcFirstRows *above)
{
	const Unique *unique = (const Unique *) parent;
	HwcFirstRows *first;

	if (!IsA(parent, Unique))
		return above && IsA(parent, GatherMerge) && hwc_keeps_columns(parent) ? above : NULL;
	first = palloc(sizeof(HwcFirstRows));
	*first = (HwcFirstRows){.rows = 1,
							.nkeys = unique->numCols,
							.columns = unique->uniqColIdx,
							.operators = unique->uniqOperators,
							.collations = unique->uniqCollations,
							.groups = parent->plan_rows};
	return first;
}

/* Would the node do as well with its children's rows in any other order? */
static bool
ignores_order_below(const Plan *parent, const HwcPlace *above)
{
	if (above->effects.calls > 0)
		return false;
	switch (nodeTag(parent))
	{
		case T_Append:
		case T_Gather:
		case T_Hash:
		case T_HashJoin:
		case T_Material:
		case T_NestLoop:
		case T_ProjectSet:
		case T_Result:
		case T_SubqueryScan:
			return above->ignores_order;
		default:
			return hwc_has_trait(parent, HWC_IGNORES_INPUT_ORDER);
	}
}

/* "parent" is the node as core planned it, even if replace() has been at it. */
static HwcPlace
place_of_child(Plan *parent, bool replaced, const Plan *child, const HwcPlace *above)
{
	const HwcOperator *op = hwc_operator_in_charge(parent);
	HwcPlace place = *above;

	place.demand = demand_below(parent, above->demand);
	place.effects = hwc_effects_below(parent, child, above->effects);
	place.limit = limit_below(parent, above->limit);
	place.first_rows = first_rows_below(parent, above->first_rows);
	place.ignores_order = ignores_order_below(parent, above);
	place.feeds_batches = replaced || (IsA(parent, Append) && above->feeds_batches);
	place.is_reordered =
		IsA(parent, Sort) || (above->is_reordered && (IsA(parent, Append) || IsA(parent, Result) ||
													  IsA(parent, SubqueryScan)));
	place.under_gather |= IsA(parent, Gather) || IsA(parent, GatherMerge);
	place.cursor_reaches &= IsA(parent, Append) || IsA(parent, Result) || IsA(parent, Limit) ||
							IsA(parent, SubqueryScan);
	place.may_be_marked = IsA(parent, MergeJoin) ? !replaced && child == innerPlan(parent)
												 : IsA(parent, Result) && above->may_be_marked;
	place.serves_search = false;

	/* Core hands only joins and aggregates columns that they do not need. */
	place.all_used = true;
	if (op != NULL && op->place_child != NULL)
		op->place_child(parent, child, above, &place);

	/* An hwc parent passes on each request, so it knows more at run time than we do now. */
	place.lazy = place.feeds_batches
					 ? (above->lazy || has_count(parent)) && place.demand != HWC_DEMAND_ALL
					 : place.demand == HWC_DEMAND_SOME;
	return place;
}

/* Why the statement's writing leaves the node to core, whichever operator might want it. */
static const char *
write_refusal(Plan *plan, const HwcPlace *place)
{
	if (place->keeps_order && !hwc_is_writer(plan) && !hwc_is_table_scan(plan))
		return "the order of the rows could decide what the statement writes";
	return hwc_writers_refusal(plan, place->writers);
}

/* Why the node stays with core before any operator has prepared it, or NULL. */
static const char *
early_refusal(Plan *plan, const HwcPlace *place)
{
	const HwcOperator *op = hwc_operator_for(plan);
	const char *objection;

	if (op != NULL && op->claim_subplans != NULL)
		return NULL;

	/* PostgreSQL 18 would blame a disabled child on our node. */
	if (HWC_DISABLED_NODES(plan) > 0 && !hwc_force)
		return "an enable_* setting disables it or a node below it";
	if (op != NULL && op->objection != NULL && (objection = op->objection(plan)) != NULL)
		return objection;
	return hwc_effects_refusal(plan, place->effects);
}

static Plan *
take_over(Plan *plan, const HwcPlace *place)
{
	ListCell *cell;

	foreach(cell, hwc_operators)
	{
		const HwcOperator *op = lfirst(cell);
		Plan *node = op->take_over ? op->take_over(plan, place) : NULL;

		if (node != NULL)
			return node;
	}
	return NULL;
}

static Plan *
prepare(Plan *plan, const HwcPlace *place)
{
	ListCell *cell;

	foreach(cell, hwc_operators)
	{
		const HwcOperator *op = lfirst(cell);

		if (op->prepare != NULL)
			plan = op->prepare(plan, place);
	}
	return plan;
}

static Plan *
replacement_for(Plan *plan, const HwcPlace *place)
{
	ListCell *cell;

	if (IsA(plan, Append))
		return hwc_refuse(plan, "there is no need: batches pass through it");
	if (hwc_operator_for(plan) == NULL)
		return hwc_refuse(plan, "hwc has no operator for this kind of node");
	foreach(cell, hwc_operators)
	{
		const HwcOperator *op = lfirst(cell);
		Plan *replacement = hwc_operator_replaces(op, plan) ? op->replace(plan, place) : NULL;

		if (replacement != NULL)
			return replacement;
	}
	return NULL;
}

static void
note_site(const Plan *node, Plan *original, const HwcPlace *place)
{
	HwcSite *site = palloc(sizeof(HwcSite));

	*site = (HwcSite){.node = node, .original = original, .place = *place};
	while (list_length(*place->sites) <= node->plan_node_id)
		*place->sites = lappend(*place->sites, NULL);
	lfirst(list_nth_cell(*place->sites, node->plan_node_id)) = site;
}

/*
 * The step of the walk.  Operators first get to rearrange the node, still with core's nodes, and
 * then to replace it.  Its children come afterwards in either case, since their place depends on
 * the outcome.  Returns what is to stand where the node stood.
 */
static Plan *
rewrite(Plan *plan, const HwcPlace *place)
{
	Plan *replacement = NULL;
	const char *refusal;
	ListCell *cell;

	check_stack_depth();

	/* A remote scan's child has rows for a broadcast, which takes them all. */
	if (hwc_plan_is_source(plan))
	{
		if (outerPlan(plan) != NULL)
		{
			HwcPlace below = place_of_child(plan, false, outerPlan(plan), place);

			outerPlan(plan) = rewrite(outerPlan(plan), &below);
		}
		return plan;
	}

	/* What another extension's node does with its children is its own business. */
	if (IsA(plan, CustomScan) || IsA(plan, ForeignScan))
	{
		hwc_refuse_tree(plan, "another extension runs this part of the plan");
		return plan;
	}

	refusal = write_refusal(plan, place);
	if (refusal == NULL && !place->keeps_order && (replacement = take_over(plan, place)) != NULL)
		plan = replacement;
	else if (refusal != NULL || (refusal = early_refusal(plan, place)) != NULL)
		hwc_refuse(plan, refusal);
	else
	{
		plan = prepare(plan, place);
		replacement = replacement_for(plan, place);
	}
	foreach(cell, replacement ? hwc_inputs_of(replacement) : hwc_plan_children(plan))
	{
		Plan **child = lfirst(cell);
		HwcPlace below = place_of_child(plan, replacement != NULL, *child, place);
		List *planned = (*child)->targetlist;

		*child = rewrite(*child, &below);
		if (IsA(plan, ModifyTable))
			hwc_show_null_constants(*child, planned);
	}
	if (place->sites != NULL)
		note_site(replacement ? replacement : plan, plan, place);
	return replacement ? replacement : plan;
}

static void
prepare_statement(HwcPlace *root)
{
	ListCell *cell;

	if (root->keeps_order || (root->writers != NULL && root->writers->subplans != NULL))
		return;
	foreach(cell, hwc_operators)
	{
		const HwcOperator *op = lfirst(cell);

		if (op->prepare_statement != NULL && op->prepare_statement(root))
		{
			root->survey = hwc_survey_plan(root->statement, root->cache);
			root->effects.has_subplans = root->statement->subplans != NIL;
		}
	}
}

/* Walks a subplan, and the pass that computes it for all keys if it has one. */
static Plan *
rewrite_subplan(Plan *plan, HwcSubqueryDraft *draft, HwcPlace place)
{
	HwcPlace pass = place;

	if (draft->is_read_whole)
		place.demand = HWC_DEMAND_ALL;

	/* A recursion is claimed only if it is likely to be read to its end. */
	place.lazy = !draft->is_read_whole && !(place.feeds_batches && IsA(plan, RecursiveUnion));
	place.effects.repeated = !draft->runs_once;
	if (draft->pass == NULL)
		return rewrite(plan, &place);

	/* The pass is read in one go, and makes no volatile call. */
	pass.effects = (HwcEffects){.repeated = !bms_is_empty(draft->pass->extParam)};
	pass.demand = HWC_DEMAND_ALL;
	pass.keeps_order = false;
	pass.feeds_batches = true;
	pass.all_used = draft->is_hashed;
	pass.used = draft->used;
	draft->pass = rewrite(draft->pass, &pass);
	return hwc_make_subquery(draft, draft->is_hashed ? NULL : rewrite(plan, &place), &place);
}

static Bitmapset *
claim_subplans(const HwcPlace *root)
{
	Bitmapset *claimed = NULL;
	ListCell *cell;

	foreach(cell, hwc_operators)
	{
		const HwcOperator *op = lfirst(cell);

		if (op->claim_subplans != NULL && root->writers == NULL)
			claimed = bms_join(claimed, op->claim_subplans(root));
	}
	return claimed;
}

/*
 * The plan_id of the claimed recursion whose scan is all that the statement does, or 0.  It gets
 * the client's requests, so it need not run ahead at the price of holding back the rows.
 */
static int
recursion_for_client(const HwcPlace *root)
{
	const CteScan *scan = (const CteScan *) root->statement->planTree;

	if (IsA(scan, CteScan) && bms_is_member(scan->ctePlanId, root->batched_subplans) &&
		IsA(list_nth(root->statement->subplans, scan->ctePlanId - 1), RecursiveUnion) &&
		!hwc_may_be_stopped(root))
		return scan->ctePlanId;
	return 0;
}

static Bitmapset *
choose_eager_subplans(const HwcPlace *root, int for_client)
{
	Bitmapset *eager = NULL;

	for (int id = -1; (id = bms_next_member(root->batched_subplans, id)) >= 0;)
	{
		Plan *query = list_nth(root->statement->subplans, id - 1);

		if (id != for_client && hwc_may_run_ahead(query, root) &&
			(hwc_plan_cannot_fail(query) || hwc_take_risk(root)))
			eager = bms_add_member(eager, id);
	}
	return eager;
}

static bool
is_for_cursor(int options)
{
	return (options & (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL)) != 0;
}

HwcEffects
hwc_effects_of(const PlannedStmt *statement, int options)
{
	/* PL/pgSQL's FOR loop asks for just this, and runs its body between fetches. */
	bool is_loop =
		(options & (CURSOR_OPT_NO_SCROLL | CURSOR_OPT_PARALLEL_OK | HWC_CURSOR_OPT_BATCHES)) ==
		CURSOR_OPT_NO_SCROLL;

	return hwc_statement_effects(statement, is_for_cursor(options) || is_loop);
}

void
hwc_replace_nodes(PlannedStmt *statement, int options, HwcCacheView cache, HwcRisk *risk,
				  List **sites)
{
	HwcPlace root = {.statement = statement,
					 .survey = hwc_survey_plan(statement, cache),
					 .cache = cache,
					 .risk = risk,
					 .sites = sites,
					 .effects = hwc_effects_of(statement, options),
					 .writers = hwc_find_writers(statement),
					 .keeps_order = (options & HWC_OPT_KEEP_ORDER) != 0,
					 .demand = HWC_DEMAND_CLIENT,
					 .all_used = true};
	HwcPlace subplan;
	HwcSubqueryDraft *drafts;
	int for_client;
	ListCell *cell;

	prepare_statement(&root);
	subplan = root;
	root.cursor_reaches = is_for_cursor(options);
	root.may_scroll = root.cursor_reaches && !(options & CURSOR_OPT_NO_SCROLL);
	root.feeds_batches = (options & HWC_CURSOR_OPT_BATCHES) != 0;
	root.lazy = root.cursor_reaches || root.feeds_batches;
	drafts = hwc_draft_subqueries(&root);
	root.batched_subplans = subplan.batched_subplans = claim_subplans(&root);
	for_client = recursion_for_client(&root);
	root.eager_subplans = subplan.eager_subplans = choose_eager_subplans(&root, for_client);
	statement->planTree = rewrite(statement->planTree, &root);

	foreach(cell, statement->subplans)
	{
		int s = foreach_current_index(cell);

		subplan.feeds_batches = bms_is_member(s + 1, root.batched_subplans);
		subplan.demand = s + 1 == for_client ? HWC_DEMAND_CLIENT : HWC_DEMAND_SOME;
		drafts[s].is_read_whole |= bms_is_member(s + 1, root.eager_subplans);
		if (lfirst(cell))
			lfirst(cell) = rewrite_subplan(lfirst(cell), &drafts[s], subplan);
	}
}
