/*
 * plan.c
 *	  Decides which subplans get an HwcSubquery.
 *
 * Whether a pass pays is decided at run time, so every subquery that has one gets the node.  Core's
 * evaluator can still run the SubPlans that mention it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "inspect/inspect.h"
#include "ops/subquery/pass.h"
#include "ops/subquery/plan.h"
#include "settings.h"

/* Core refills a hash table faster than we do, where that happens more often than this. */
#define MAX_REFILLS 8

typedef struct Mentions
{
	HwcMention *first; /* by plan_id - 1 */
	List *path;
} Mentions;

static bool
note_mentions(Node *node, Mentions *mentions)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubPlan))
	{
		HwcMention *mention = &mentions->first[((SubPlan *) node)->plan_id - 1];

		if (mention->subplan == NULL)
			*mention = (HwcMention){.subplan = (SubPlan *) node,
									.path = list_copy(mentions->path),
									.is_only_one = true};
		else
			mention->is_only_one = false;
	}
	return expression_tree_walker(node, note_mentions, mentions);
}

static void
find_mentions(Plan *plan, Mentions *mentions)
{
	ListCell *cell;

	check_stack_depth();
	mentions->path = lcons(plan, mentions->path);
	note_mentions((Node *) list_make2(hwc_plan_expressions(plan), plan->initPlan), mentions);
	foreach(cell, hwc_plan_children(plan))
		find_mentions(*(Plan **) lfirst(cell), mentions);
	mentions->path = list_delete_first(mentions->path);
}

static bool
is_read_whole(const SubPlan *subplan, const Plan *plan)
{
	return subplan->useHashTable || subplan->subLinkType == ARRAY_SUBLINK ||
		   (IsA(plan, Agg) && ((const Agg *) plan)->aggstrategy == AGG_PLAIN &&
			((const Agg *) plan)->groupingSets == NIL);
}

static bool
may_have_pass(const SubPlan *subplan, const Plan *plan, const HwcPlace *root)
{
	/*
	 * Beside volatile calls an expression takes rows singly, and core's hash table does that best.
	 */
	if (root->effects.calls > 0 && (root->effects.in_subplans || subplan->useHashTable))
		return false;
	if (root->effects.visible || root->cursor_reaches || subplan->setParam != NIL ||
		!hwc_subquery_suits_batches(subplan))
		return false;
	return hwc_force || (HWC_DISABLED_NODES(plan) == 0 &&
						 !(subplan->useHashTable && !bms_is_empty(plan->extParam) &&
						   hwc_surveyed_loops(root->survey, plan) > MAX_REFILLS));
}

static void
survey_both_ways(HwcSubqueryDraft *draft, Plan *call, HwcPredictor *survey)
{
	HwcSubqueryPlan *data = &draft->data;

	data->call_ns = hwc_surveyed_ns(survey, call) / Max(hwc_surveyed_loops(survey, call), 1);
	hwc_survey_new_plan(survey, draft->pass);

	/* Where each call reads all that the pass does, few will be made, so none prepares for more. */
	if (data->type == EXPR_SUBLINK && !data->is_indexed)
		hwc_survey_single_run(survey, call);
}

HwcSubqueryDraft *
hwc_draft_subqueries(const HwcPlace *root)
{
	List *plans = root->statement->subplans;
	HwcSubqueryDraft *drafts;
	Mentions mentions = {0};
	ListCell *cell;

	if (plans == NIL)
		return NULL;
	drafts = palloc0(sizeof(HwcSubqueryDraft) * list_length(plans));
	mentions.first = palloc0(sizeof(HwcMention) * list_length(plans));
	find_mentions(root->statement->planTree, &mentions);
	foreach(cell, plans)
		if (lfirst(cell))
			find_mentions(lfirst(cell), &mentions);

	foreach(cell, plans)
	{
		const HwcMention *mention = &mentions.first[foreach_current_index(cell)];
		HwcSubqueryDraft *draft = &drafts[foreach_current_index(cell)];

		if (mention->subplan == NULL || lfirst(cell) == NULL)
			continue;
		draft->runs_once =
			mention->subplan->setParam != NIL && bms_is_empty(((Plan *) lfirst(cell))->extParam);
		draft->is_read_whole = is_read_whole(mention->subplan, lfirst(cell));
		draft->is_hashed = mention->subplan->useHashTable;
		if (!may_have_pass(mention->subplan, lfirst(cell), root) ||
			hwc_reaches_writer(linitial(mention->path), root->writers) ||
			(draft->pass = hwc_derive_pass(mention, root, &draft->data)) == NULL)
			continue;
		draft->used = hwc_attributes_of((Node *) draft->data.columns, OUTER_VAR);
		if (!draft->is_hashed)
			survey_both_ways(draft, lfirst(cell), root->survey);
	}
	return drafts;
}

Plan *
hwc_make_subquery(HwcSubqueryDraft *draft, Plan *call, const HwcPlace *place)
{
	HwcSubqueryPlan *data = &draft->data;
	Plan *outer = call ? call : draft->pass;
	Plan like = *outer;
	HwcPlace here = *place;
	CustomScan *node;

	if (call && !hwc_force)
		data->pass_ns = hwc_predict_in_place(place->survey, draft->pass, NIL, true) +
						hwc_keeping_ns(data, draft->pass);
	like.targetlist = hwc_references_to(outer->targetlist, OUTER_VAR);
	like.qual = like.initPlan = NIL;
	like.parallel_aware = like.async_capable = false;
	like.lefttree = outer;
	like.righttree = call ? draft->pass : NULL;

	/* The node layer asks for single rows only on behalf of a parent that may stop. */
	here.demand = call ? HWC_DEMAND_SOME : HWC_DEMAND_ALL;
	node = hwc_make_node(&like, &hwc_subquery_operator, data, &here);
	hwc_survey_insert(place->survey, &node->scan.plan, outer);
	return &node->scan.plan;
}

static const HwcPlanField fields[] = {
	HWC_SCALAR_FIELD(HwcSubqueryPlan, type),
	HWC_SCALAR_FIELD(HwcSubqueryPlan, null_is_false),
	HWC_NODE_FIELD(HwcSubqueryPlan, parameters),
	HWC_NODE_FIELD(HwcSubqueryPlan, sought),
	HWC_NODE_FIELD(HwcSubqueryPlan, columns),
	HWC_NODE_FIELD(HwcSubqueryPlan, operators),
	HWC_NODE_FIELD(HwcSubqueryPlan, collations),
	HWC_NODE_FIELD(HwcSubqueryPlan, call_keys),
	HWC_NODE_FIELD(HwcSubqueryPlan, result),
	HWC_SCALAR_FIELD(HwcSubqueryPlan, call_reads_all),
	HWC_SCALAR_FIELD(HwcSubqueryPlan, may_be_endless),
	HWC_SCALAR_FIELD(HwcSubqueryPlan, is_indexed),
	HWC_SCALAR_FIELD(HwcSubqueryPlan, call_ns),
	HWC_SCALAR_FIELD(HwcSubqueryPlan, pass_ns),
	HWC_SCALAR_FIELD(HwcSubqueryPlan, expected_calls),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_subquery_operator = {
	.custom_scan = {"HwcSubquery", hwc_node_create},
	.totals = "join",
	.methods = &hwc_subquery_methods,
	.fields = fields,
	.data_size = sizeof(HwcSubqueryPlan),
	.predict = hwc_predict_subquery,
};
