/*
 * tree.c
 *	  The tree of a report: its nodes, their names, and why hwc left some of them to core.
 *
 * The names come from core's EXPLAIN in JSON, which is walked side by side with the executor's
 * nodes.  That works because EXPLAIN visits nodes in the order of planstate_tree_walker(), except
 * that it prints a shared subplan only once.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "cache/outlook.h"
#include "compat.h"
#include "inspect/inspect.h"
#include "node/node.h"
#include "ops/scan/scan.h"
#include "ops/subquery/subquery.h"
#include "perf/report/shuffles.h"
#include "perf/report/tree.h"
#include "plan/citus.h"
#include "remote/measure.h"
#include "remote/published/published.h"

typedef struct Walk
{
	HwcReport *report;
	const HwcRefusals *refusals;
	List **subplans; /* the PlanStates of the subplans visited so far */
	HwcNodeReport *parent;
	JsonbContainer *siblings; /* the parent's "Plans" array */
	const char *tree_refusal; /* a reason that covers this whole subtree, or NULL */
} Walk;

static JsonbValue *
field(JsonbContainer *object, const char *key)
{
	return getKeyJsonValueFromContainer(object, key, (int) strlen(key), NULL);
}

/* Empty if there is none. */
static const char *
text_field(JsonbContainer *object, const char *key)
{
	JsonbValue *value = field(object, key);

	if (value == NULL || value->type != jbvString)
		return "";
	return pnstrdup(value->val.string.val, value->val.string.len);
}

static double
number_field(JsonbContainer *object, const char *key)
{
	JsonbValue *value = field(object, key);

	if (value == NULL || value->type != jbvNumeric)
		return 0;
	return DatumGetFloat8(DirectFunctionCall1(numeric_float8, NumericGetDatum(value->val.numeric)));
}

static const char *
type_of(const Plan *plan, JsonbContainer *json)
{
	if (IsA(plan, CustomScan))
		return text_field(json, "Custom Plan Provider");
	if (IsA(plan, ModifyTable))
		return text_field(json, "Operation");
	if (IsA(plan, Agg) && ((const Agg *) plan)->aggstrategy != AGG_PLAIN)
		return ((const Agg *) plan)->aggstrategy == AGG_SORTED ? "GroupAggregate" : "HashAggregate";
	return text_field(json, "Node Type");
}

static const char *
label_of(const HwcNodeReport *node, JsonbContainer *json)
{
	static const char *const targets[] = {"Relation Name", "Function Name", "CTE Name",
										  "Index Name", "Alias"};
	const char *mode = text_field(json, "Partial Mode");
	const char *join = text_field(json, "Join Type");
	const char *alias = text_field(json, "Alias");
	const char *target = "";
	StringInfoData label;

	initStringInfo(&label);
	if (node->subplan)
		appendStringInfo(&label, "%s: ", text_field(json, "Subplan Name"));
	if (node->state->plan->parallel_aware && (!node->batched || node->relation))
		appendStringInfoString(&label, "Parallel ");
	if (mode[0] && strcmp(mode, "Simple") != 0)
		appendStringInfo(&label, "%s ", mode);
	appendStringInfoString(&label, node->type);
	if (join[0] && strcmp(join, "Inner") != 0)
		appendStringInfo(&label, " (%s)", join);

	for (int t = 0; t < (int) lengthof(targets) && !target[0]; t++)
		target = text_field(json, targets[t]);
	if (target[0])
		appendStringInfo(&label, " on %s", quote_identifier(target));
	if (alias[0] && strcmp(alias, target) != 0)
		appendStringInfo(&label, " %s", quote_identifier(alias));
	return label.data;
}

static const char *
relation_of(PlanState *state, JsonbContainer *json)
{
	Relation relation;

	if (field(json, "Relation Name") == NULL || IsA(state, ModifyTableState))
		return NULL;
	relation = ((ScanState *) state)->ss_currentRelation;
	if (relation == NULL)
		return NULL;
	return quote_qualified_identifier(get_namespace_name_or_temp(RelationGetNamespace(relation)),
									  RelationGetRelationName(relation));
}

static bool
has_spilled(JsonbContainer *json)
{
	JsonbValue *workers = field(json, "Workers");

	for (int w = 0; workers && w < (int) JsonContainerSize(workers->val.binary.data); w++)
		if (has_spilled(
				getIthJsonbValueFromContainer(workers->val.binary.data, w)->val.binary.data))
			return true;
	return strcmp(text_field(json, "Sort Space Type"), "Disk") == 0 ||
		   strcmp(text_field(json, "Storage"), "Disk") == 0 ||
		   number_field(json, "Hash Batches") > 1 || number_field(json, "Disk Usage") > 0;
}

static const char *
refusal_of(const Walk *walk, const Plan *plan)
{
	const char *reason =
		walk->tree_refusal ? walk->tree_refusal : hwc_refusal_of(walk->refusals, plan, false);

	return reason ? reason : "the plan was made earlier, and the reason was not kept";
}

static const char *
cache_refusal_of(const HwcNode *node)
{
	if (node->op != &hwc_scan_operator)
		return NULL;
	if (!hwc_scan_plan(node)->may_use_cache)
		return "the statement calls pg_column_size()";
	return hwc_outlook_refusal(RelationGetRelid(node->css.ss.ss_currentRelation));
}

static HwcRepetition
repetition_of(const HwcNodeReport *node)
{
	const PlanState *parent = node->parent ? node->parent->state : NULL;
	ListCell *cell;

	if (parent && IsA(parent, NestLoopState) && innerPlanState(parent) == node->state &&
		((const NestLoop *) parent->plan)->nestParams != NIL)
		for (const Plan *plan = node->state->plan; plan;
			 plan = IsA(plan, SubqueryScan) ? ((const SubqueryScan *) plan)->subplan
											: outerPlan(plan))
			if (IsA(plan, Limit))
				return HWC_REPEATED_LIMIT;

	/* That node has already weighed what a rewrite would achieve. */
	if (hwc_operator_of(node->state->plan) == &hwc_subquery_operator)
		return HWC_NOT_REPEATED;
	foreach(cell, parent ? parent->subPlan : NIL)
	{
		const SubPlanState *call = lfirst(cell);
		SubLinkType type = call->subplan->subLinkType;

		if (call->planstate == node->state && !call->subplan->useHashTable && type == EXPR_SUBLINK)
			return HWC_REPEATED_SCALAR;
		if (call->planstate == node->state && !call->subplan->useHashTable &&
			(type == ANY_SUBLINK || type == ALL_SUBLINK))
			return HWC_REPEATED_LIST;
	}
	return HWC_NOT_REPEATED;
}

/* A key of EXPLAIN that holds a text, or a list of them. */
static const char *
joined_field(JsonbContainer *object, const char *key)
{
	JsonbValue *value = field(object, key);
	StringInfoData text;

	if (value == NULL || value->type != jbvBinary || !JsonContainerIsArray(value->val.binary.data))
		return text_field(object, key);
	initStringInfo(&text);
	for (uint32 i = 0; i < JsonContainerSize(value->val.binary.data); i++)
	{
		const JsonbValue *item = getIthJsonbValueFromContainer(value->val.binary.data, i);

		if (item->type == jbvString)
			appendStringInfo(&text, "%s%.*s", text.len > 0 ? ", " : "", item->val.string.len,
							 item->val.string.val);
	}
	return text.data;
}

static List *
conditions_of(JsonbContainer *json)
{
	static const char *const names[] = {
		"Hash Cond",	   "Merge Cond",   "Index Cond",  "Recheck Cond", "TID Cond",
		"Search Cond",	   "Order By",	   "Group Key",	  "Sort Key",	  "Run Condition",
		"One-Time Filter", "Image Filter", "Join Filter", "Filter"};
	List *conditions = NIL;

	for (int n = 0; n < (int) lengthof(names); n++)
	{
		HwcCondition condition = {.name = names[n], .text = joined_field(json, names[n])};

		if (condition.text[0])
			conditions = lappend(conditions,
								 memcpy(palloc(sizeof(condition)), &condition, sizeof(condition)));
	}
	return conditions;
}

/* EXPLAIN gives a rounded average for each loop, so the executor's own counts are preferred. */
static void
count_removed_rows(HwcNodeReport *node, JsonbContainer *json)
{
	const NodeInstrumentation *counts = node->state->instrument;

	if (counts == NULL)
		return;
	node->removed_by_filter = counts->nfiltered1;
	if (node->batched)
	{
		node->removed_by_join_filter =
			number_field(json, "Rows Removed by Join Filter") * counts->nloops;
		node->removed_by_recheck =
			number_field(json, "Rows Removed by Index Recheck") * counts->nloops;
		node->removed_by_key_filter =
			number_field(json, "Rows Removed by Key Filter") * counts->nloops;
	}
	else if (node->joins)
	{
		node->removed_by_join_filter = counts->nfiltered1;
		node->removed_by_filter = counts->nfiltered2;
	}
	else if (field(json, "Rows Removed by Index Recheck") != NULL)
		node->removed_by_recheck = counts->nfiltered2;
}

static bool visit_child(PlanState *state, Walk *walk);

static void
add_node(PlanState *state, JsonbContainer *json, Walk walk)
{
	HwcNodeReport *node = palloc0(sizeof(HwcNodeReport));
	HwcNode *batched = hwc_node_of(state);
	JsonbValue *children = field(json, "Plans");

	walk.report->nodes = lappend(walk.report->nodes, node);
	node->number = list_length(walk.report->nodes);
	node->parent = walk.parent;
	if (node->parent)
	{
		node->parent->children = lappend(node->parent->children, node);
		node->depth = node->parent->depth + 1;
	}
	node->state = state;
	node->json = json;
	node->tag = nodeTag(state->plan);
	node->plan_rows = state->plan->plan_rows;
	node->workers_planned = hwc_planned_workers(state->plan);
	node->batched = batched != NULL;
	node->joins = field(json, "Join Type") != NULL;
	node->has_partition_key = field(json, "Partition Key") != NULL;
	node->subplan = field(json, "Subplan Name") != NULL;
	node->repetition = repetition_of(node);
	node->spilled = batched ? hwc_node_total_stats(batched).spills > 0 : has_spilled(json);
	node->relation = relation_of(state, json);
	node->cache_refusal = batched ? cache_refusal_of(batched) : NULL;
	node->choice = field(json, "Run-Time Choice") ? text_field(json, "Run-Time Choice") : NULL;
	node->shuffles = hwc_say_shuffles(state);
	node->type = type_of(state->plan, json);
	node->label = label_of(node, json);
	node->conditions = conditions_of(json);
	count_removed_rows(node, json);

	if (walk.tree_refusal == NULL)
		walk.tree_refusal = hwc_refusal_of(walk.refusals, state->plan, true);
	if (!node->batched && !hwc_is_published_scan(state) &&
		!hwc_remote_usage_of(state, &(HwcRemoteUsage){0}))
		node->refusal = refusal_of(&walk, state->plan);

	walk.parent = node;
	walk.siblings = children ? children->val.binary.data : NULL;
	planstate_tree_walker(state, visit_child, &walk);
}

static bool
visit_child(PlanState *state, Walk *walk)
{
	int index = list_length(walk->parent->children);

	if (list_member_ptr(state->state->es_subplanstates, state))
	{
		if (list_member_ptr(*walk->subplans, state))
			return false;
		*walk->subplans = lappend(*walk->subplans, state);
	}
	if (walk->siblings == NULL || index >= (int) JsonContainerSize(walk->siblings))
		elog(ERROR, "EXPLAIN left out a node of the plan");
	add_node(state, getIthJsonbValueFromContainer(walk->siblings, index)->val.binary.data, *walk);
	return false;
}

static char *
explain_as_json(QueryDesc *query, bool analyze)
{
	ExplainState *es = NewExplainState();
	int level = NewGUCNestLevel();
	int start;

	hwc_citus_hide_tasks();
	es->format = EXPLAIN_FORMAT_JSON;
	es->analyze = analyze;
	ExplainBeginOutput(es);
	ExplainOpenGroup("Query", NULL, true, es);
	start = es->str->len;
	ExplainPrintPlan(es, query);
	AtEOXact_GUC(true, level);
	return es->str->data + start;
}

void
hwc_describe_plan(HwcReport *report, QueryDesc *query, const HwcRefusals *refusals)
{
	PlanState *root = query->planstate;
	List *subplans = NIL;
	Walk walk = {.report = report, .refusals = refusals, .subplans = &subplans};
	Jsonb *json;

	report->plan_json = explain_as_json(query, report->ran);
	json = DatumGetJsonbP(
		DirectFunctionCall1(jsonb_in, CStringGetDatum(psprintf("{%s}", report->plan_json))));

	/* EXPLAIN hides the Gather that debug_parallel_query = regress puts on top. */
	walk.tree_refusal = hwc_refusal_of(refusals, root->plan, true);
	if (IsA(root, GatherState) && ((Gather *) root->plan)->invisible)
		root = outerPlanState(root);
	add_node(root, field(&json->root, "Plan")->val.binary.data, walk);
}
