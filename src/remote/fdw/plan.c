/*
 * plan.c
 *	  Plans the scan of a foreign table, and turns any of our paths into a plan.
 *
 * Planning asks a server for estimates, and whether it compares strings as this one does.  If the
 * server is down, the plan does without.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"

#include "remote/estimates/estimates.h"
#include "remote/fdw/identity.h"
#include "remote/fdw/outer_values.h"
#include "remote/fdw/plan.h"
#include "remote/fdw/plan_group.h"
#include "remote/fdw/plan_join.h"
#include "remote/fdw/plan_lookups.h"
#include "remote/fdw/plan_paths.h"
#include "remote/fdw/subqueries.h"
#include "remote/fdw/table.h"
#include "remote/fdw/versions.h"
#include "settings.h"

/* A condition must not see rows that one of a lower security level would hide. */
static HwcShipping
shipping_of(RestrictInfo *condition, Expr *sent, RelOptInfo *rel)
{
	HwcShipping shipping;

	if (!hwc_pushdown_enabled || !restriction_is_securely_promotable(condition, rel))
		return HWC_SHIP_NEVER;
	shipping = hwc_shipping_of(sent, rel->relids);
	return shipping == HWC_SHIP_NEVER || hwc_server_has_functions(rel, (Node *) sent)
			   ? shipping
			   : HWC_SHIP_NEVER;
}

/*
 * Prices the scan of one table.  Which conditions are sent is only estimated here: plan_table()
 * decides that, once core has put them in order.  If all can be sent, the relation is also left
 * with an HwcRemoteRel, on which a join or grouping can build.
 */
static void
add_paths(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	HwcRemoteRel scan = {.query = hwc_query_of_table(table, rel->relid, NIL),
						 .visible = rel->relids,
						 .is_whole = hwc_rel_is_whole(root, rel)};
	HwcShipping needs = HWC_SHIP_ALWAYS;
	List *shipped = NIL;
	List *conditions = NIL; /* the same, as they are sent */
	QualCost cost;
	Cost search;
	ListCell *cell;

	foreach(cell, rel->baserestrictinfo)
	{
		RestrictInfo *condition = lfirst(cell);
		Expr *sent = hwc_condition_to_send(root, rel, condition);
		HwcShipping when = shipping_of(condition, sent, rel);

		if (when != HWC_SHIP_NEVER)
		{
			shipped = lappend(shipped, condition);
			conditions = lappend(conditions, sent);
		}

		/* Only a plain scan can put off sending a condition until its subquery has run. */
		if (hwc_uses_subquery(root, (Node *) condition->clause))
			when = HWC_SHIP_NEVER;
		needs = condition->pseudoconstant ? HWC_SHIP_NEVER : Max(needs, when);
		if (when != HWC_SHIP_ALWAYS && !condition->pseudoconstant)
			scan.local_conditions = lappend(scan.local_conditions, condition->clause);
	}
	cost_qual_eval(&cost, shipped, root);
	scan.rows = clamp_row_est(
		rel->tuples * clauselist_selectivity(root, shipped, (int) rel->relid, JOIN_INNER, NULL));
	scan.query.work = (HwcServerWork){.pages = rel->pages, .scanned = rel->tuples};
	scan.startup = cost.startup;
	scan.total =
		cost.startup + seq_page_cost * rel->pages + (cpu_tuple_cost + cost.per_tuple) * rel->tuples;
	if ((search = hwc_cost_of_search(root, rel, shipped, scan.rows)) >= 0 &&
		cost.startup + search < scan.total)
	{
		scan.query.work = (HwcServerWork){.pages = scan.rows, .scanned = scan.rows};
		scan.query.searches = true;
		scan.total = cost.startup + search;
	}

	/*
	 * The server can apply LIMIT only if no condition is left to check here.  For a sorted scan
	 * that is worth a connection, to compare the databases.  It is not if only the encoding of a
	 * string is in doubt, since the shard may yet be pruned.
	 */
	scan.only_rechecks = needs == HWC_SHIP_IF_ENCODABLE;
	if (scan.is_whole && root->sort_pathkeys != NIL && !scan.only_rechecks &&
		hwc_server_meets(rel, &scan.query, needs))
		scan.local_conditions = NIL;
	hwc_add_remote_paths(root, rel, &scan);
	hwc_add_lookup_paths(root, rel, &scan, shipped);

	if (needs == HWC_SHIP_NEVER || !hwc_may_push_down(root) || !bms_is_empty(rel->lateral_relids))
		return;
	scan.query.conditions = conditions;
	scan.query.needs = needs;
	rel->fdw_private = memcpy(palloc(sizeof(scan)), &scan, sizeof(scan));
}

/*
 * Divides the conditions of a table's scan.  Each that might be sent goes into the query, with a
 * note of what sending it takes; scan.c decides when it has a connection.  Those that are certain
 * to be sent go to *rechecked.  Returns the others, which are checked locally.
 */
static List *
plan_table(PlannerInfo *root, RelOptInfo *rel, Oid table, List *conditions, HwcRemoteQuery *query,
		   List **rechecked)
{
	List *local = NIL;
	HwcShipping earlier = HWC_SHIP_ALWAYS;
	bool earlier_waits = false;
	ListCell *cell;

	foreach(cell, conditions)
	{
		RestrictInfo *condition = lfirst(cell);
		Expr *sent = hwc_condition_to_send(root, rel, condition);
		HwcShipping when = shipping_of(condition, sent, rel);
		bool waits = hwc_uses_subquery(root, (Node *) condition->clause);

		if (condition->pseudoconstant)
			continue;

		/* An earlier condition may keep this one from raising an error, so it must not overtake. */
		if (hwc_may_raise(sent))
		{
			when = Max(when, earlier);
			waits |= earlier_waits;
		}
		earlier = Max(earlier, when);
		earlier_waits |= waits;

		if (when <= query->needs && !waits)
			*rechecked = lappend(*rechecked, condition->clause);
		else
			local = lappend(local, condition->clause);
		if (when != HWC_SHIP_NEVER)
			hwc_query_add_optional(query, sent,
								   (HwcOptionalCondition){.needs = when, .may_wait = waits});
	}
	query->outputs =
		hwc_query_of_table(table, rel->relid, hwc_attributes_to_fetch(root, rel, table, local))
			.outputs;
	hwc_identity_plan(root, rel, local, query);
	if (local != NIL && (earlier > HWC_SHIP_IF_ENCODABLE || earlier_waits))
		query->limit = 0;
	return local;
}

static ForeignScan *
make_plan(PlannerInfo *root, RelOptInfo *rel, Oid table, ForeignPath *path, List *targetlist,
		  List *conditions, Plan *outer)
{
	HwcRemotePath chosen = hwc_remote_path_of(path);
	HwcRemoteQuery query = chosen.query;
	List *local = chosen.local_conditions;
	List *rechecked = NIL;
	List *columns = NIL;
	List *parameters;
	ListCell *cell;

	if (IS_SIMPLE_REL(rel))
		local = plan_table(root, rel, table, conditions, &query, &rechecked);
	foreach(cell, chosen.columns)
		columns =
			lappend(columns, makeTargetEntry(lfirst(cell), list_length(columns) + 1, NULL, false));
	query.user = rel->userid;
	query.may_batch = query.spread == NIL && !query.identifies &&
					  hwc_executor_parameters((Node *) hwc_query_expressions(&query)) != NULL &&
					  hwc_statement_allows_batches(root);

	/* Core looks in fdw_exprs for what a scan depends on, and changes some expressions in place. */
	parameters = hwc_parameters_in(
		(Node *) list_make2(hwc_query_expressions(&query), query.spread_parameters));
	return make_foreignscan(targetlist, local, IS_SIMPLE_REL(rel) ? rel->relid : 0, parameters,
							copyObject(hwc_pack_fields(hwc_query_fields, &query, NULL)), columns,
							rechecked, outer);
}

void
hwc_foreign_planning(FdwRoutine *routine)
{
	routine->GetForeignRelSize = hwc_estimate_size;
	routine->GetForeignPaths = add_paths;
	routine->GetForeignJoinPaths = hwc_plan_remote_join;
	routine->GetForeignUpperPaths = hwc_plan_remote_grouping;
	routine->GetForeignPlan = make_plan;
}

bool
hwc_plans_queries(const FdwRoutine *routine)
{
	return routine != NULL && routine->GetForeignPaths == add_paths;
}
