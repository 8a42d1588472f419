/*
 * shared_scan.c
 *	  Finds aggregations that read the same tables from the heap, and has them share one scan.
 *
 * They are Aggs without keys or parameters, such as uncorrelated scalar subqueries, subqueries in
 * FROM and the members of a UNION.  One new initplan at the top of the statement computes all their
 * outputs when the first is needed, and each Agg becomes a Result that returns its own.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "model/groups.h"
#include "model/walk.h"
#include "ops/agg/shared_scan.h"
#include "settings.h"

/* With more of it in the cache, a table is quicker to scan again than to filter by FILTER. */
#define MAX_CACHED_SHARE 0.5

/* Of the time of the joins, which get more rows once they are shared. */
#define MIN_SCAN_SHARE 0.25

/* The inner rows that a join may have for each key. */
#define MAX_MATCHES 2

/*
 * Core may need just one of the aggregations.  With so many, the work for all the others still
 * takes about as long as reading the heap.
 */
#define MAX_SHARERS 16

typedef struct Sharers
{
	List *shape;
	List *places; /* Plan ** */
	bool are_harmless;
} Sharers;

typedef struct Search
{
	const HwcPlace *root;
	List *groups; /* Sharers */
} Search;

static bool
is_mostly_cached(Oid table, HwcOutlook *cache)
{
	const HwcTableOutlook *outlook = cache ? hwc_outlook_table(cache, table) : NULL;

	return outlook != NULL && hwc_outlook_share(outlook, 0) > MAX_CACHED_SHARE;
}

/* A shared join also pairs the outer rows of one aggregation with the inner rows of another. */
static bool
multiplies_rows(const Plan *plan, const HwcPredictor *survey)
{
	const Plan *inner = innerPlan(plan);

	check_stack_depth();
	if (IsA(plan, HashJoin) && !((const Join *) plan)->inner_unique)
	{
		Node *keys = (Node *) ((const HashJoin *) plan)->hashclauses;

		if (inner->plan_rows >
			MAX_MATCHES * hwc_estimate_groups(survey, inner, hwc_attributes_of(keys, INNER_VAR)))
			return true;
	}
	return (inner != NULL && multiplies_rows(inner, survey)) ||
		   (outerPlan(plan) != NULL && multiplies_rows(outerPlan(plan), survey));
}

/* Does the scan whose rows probe the joins spend long on reading the heap? */
static bool
is_worth_sharing(Plan *agg, const HwcPlace *root)
{
	Plan *scan = agg;

	while (outerPlan(scan) != NULL)
		scan = outerPlan(scan);
	return hwc_dwarfs_setup(scan, root) && !multiplies_rows(agg, root->survey) &&
		   hwc_surveyed_ns(root->survey, scan) >
			   MIN_SCAN_SHARE * hwc_surveyed_ns(root->survey, outerPlan(agg)) &&
		   !is_mostly_cached(hwc_table_size(root->survey, ((Scan *) scan)->scanrelid).id,
							 root->cache.outlook);
}

/* The nodes below the aggregates are known to be. */
static bool
has_harmless_aggregates(Plan *plan)
{
	for (; plan != NULL; plan = outerPlan(plan))
		if (IsA(plan, Agg) && !hwc_expr_is_harmless_in((Node *) plan->targetlist, plan))
			return false;
	return true;
}

static void
add_sharer(Search *search, Plan **place, List *shape)
{
	bool is_harmless = has_harmless_aggregates(*place);
	Sharers *group = NULL;
	ListCell *cell;

	if (!is_harmless && !search->root->risk->is_allowed)
		return;
	foreach(cell, search->groups)
		if (equal(((Sharers *) lfirst(cell))->shape, shape))
			group = lfirst(cell);
	if (group == NULL || list_length(group->places) == MAX_SHARERS)
	{
		group = palloc(sizeof(Sharers));
		*group = (Sharers){.shape = shape, .are_harmless = true};
		search->groups = lappend(search->groups, group);
	}
	group->places = lappend(group->places, place);
	group->are_harmless &= is_harmless;
}

/* Looks only at what the leader runs, since workers would not get the new parameters. */
static void
find_sharers(Search *search, Plan **place)
{
	PlannedStmt *statement = search->root->statement;
	Plan *plan = *place;
	List *shape = hwc_aggregation_shape(plan, statement->rtable);
	ListCell *cell;

	check_stack_depth();
	if (shape != NIL && (hwc_force || is_worth_sharing(plan, search->root)))
		add_sharer(search, place, shape);
	foreach(cell, plan->initPlan)
	{
		ListCell *initplan =
			list_nth_cell(statement->subplans, lfirst_node(SubPlan, cell)->plan_id - 1);

		if (lfirst(initplan) != NULL)
			find_sharers(search, (Plan **) &lfirst(initplan));
	}
	if (shape != NIL || IsA(plan, Gather) || IsA(plan, GatherMerge) || IsA(plan, CustomScan) ||
		IsA(plan, ForeignScan))
		return;
	foreach(cell, hwc_plan_children(plan))
		find_sharers(search, lfirst(cell));
}

/* Returns the Params that it sets, one for each output.  The plan is to be subplan "plan_id". */
static List *
add_initplan(PlannedStmt *statement, Plan *plan, int plan_id)
{
	SubPlan *initplan = makeNode(SubPlan);
	List *params = NIL;
	ListCell *cell;

	foreach(cell, plan->targetlist)
	{
		Node *output = (Node *) lfirst_node(TargetEntry, cell)->expr;
		Param *param = makeNode(Param);

		*param = (Param){.xpr.type = T_Param,
						 .paramkind = PARAM_EXEC,
						 .paramid = list_length(statement->paramExecTypes),
						 .paramtype = exprType(output),
						 .paramtypmod = exprTypmod(output),
						 .paramcollid = exprCollation(output),
						 .location = -1};
		statement->paramExecTypes =
			lappend_oid(list_copy(statement->paramExecTypes), param->paramtype);
		initplan->setParam = lappend_int(initplan->setParam, param->paramid);
		params = lappend(params, param);
	}
	initplan->subLinkType = ROWCOMPARE_SUBLINK;
	initplan->plan_id = plan_id;
	hwc_name_initplan(initplan);
	initplan->firstColType = VOIDOID;
	initplan->firstColTypmod = -1;
	statement->planTree->initPlan = lappend(list_copy(statement->planTree->initPlan), initplan);
	return params;
}

/* A Result with the Agg's outputs, which are at these positions among the Params. */
static Plan *
result_for(const Plan *agg, List *columns, List *params, int id)
{
	Plan *result = &makeNode(Result)->plan;
	ListCell *cell;

	hwc_let_result_replace_agg((Result *) result);
	result->plan_node_id = id;
	result->plan_rows = 1;
	result->plan_width = agg->plan_width;
	foreach(cell, agg->targetlist)
	{
		TargetEntry *entry = flatCopyTargetEntry(lfirst(cell));

		entry->expr = list_nth(params, list_nth_int(columns, entry->resno - 1) - 1);
		result->targetlist = lappend(result->targetlist, entry);
	}
	return result;
}

bool
hwc_share_scans(const HwcPlace *root)
{
	PlannedStmt *statement = root->statement;
	Search search = {.root = root};
	List *merged = NIL;
	int id;
	ListCell *cell;

	if (!hwc_replan_enabled || !hwc_agg_enabled || root->effects.calls > 0 || root->effects.visible)
		return false;
	find_sharers(&search, &statement->planTree);
	id = root->survey->nsurveyed;
	foreach(cell, search.groups)
	{
		const Sharers *group = lfirst(cell);
		List *aggs = NIL;
		List *columns;
		List *params;
		ListCell *place;

		if (list_length(group->places) < 2 || !(group->are_harmless || hwc_take_risk(root)))
			continue;
		foreach(place, group->places)
			aggs = lappend(aggs, *(Plan **) lfirst(place));
		merged = lappend(merged, hwc_merge_aggregations(aggs, &columns));
		params = add_initplan(statement, llast(merged),
							  list_length(statement->subplans) + list_length(merged));
		foreach(place, group->places)
		{
			Plan **agg = lfirst(place);

			*agg = result_for(*agg, list_nth(columns, foreach_current_index(place)), params, id++);
		}
	}

	/* Only now may the list grow, since the places point into it. */
	statement->subplans = list_concat_copy(statement->subplans, merged);
	return merged != NIL;
}
