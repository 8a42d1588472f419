/*
 * plan.c
 *	  Decides whether a Seq Scan becomes an HwcScan.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "access/heap/reader.h"
#include "cache/reader.h"
#include "inspect/inspect.h"
#include "model/walk.h"
#include "ops/divide.h"
#include "ops/scan/scan.h"
#include "settings.h"

const char *
hwc_table_refusal(const Scan *scan, const HwcPlace *place)
{
	List *expressions = hwc_plan_expressions(unconstify(Plan *, &scan->plan));
	Relation relation;
	bool readable;

	if (!hwc_scan_enabled)
		return "hwc.enable_scan is off";
	if (place->cursor_reaches)
		return "a cursor may scroll it or ask for its current row";
	if (hwc_uses_transaction_columns((Node *) expressions))
		return "it reads xmin, xmax, cmin or cmax";
	if (hwc_uses_special_columns(llast(expressions)))
		return "its index is on the whole row";

	relation = table_open(rt_fetch(scan->scanrelid, place->statement->rtable)->relid, NoLock);
	readable =
		hwc_heap_reader_supports(relation) && (RelationGetNumberOfAttributes(relation) > 0 ||
											   !hwc_uses_special_columns((Node *) expressions));
	table_close(relation, NoLock);
	return readable ? NULL : "hwc does not read this kind of table";
}

/* Does the cache have any of the table, or is it about to? */
static bool
may_be_cached(const Scan *scan, const HwcPlace *place)
{
	Oid table = rt_fetch(scan->scanrelid, place->statement->rtable)->relid;
	const HwcTableOutlook *outlook =
		place->cache.outlook ? hwc_outlook_table(place->cache.outlook, table) : NULL;

	return outlook != NULL &&
		   (place->cache.moment != HWC_CACHE_AS_IT_IS || hwc_outlook_share(outlook, 0) > 0);
}

static bool
reads_varlena(Node *node, void *context)
{
	if (node != NULL && IsA(node, Var))
		return get_typlen(((Var *) node)->vartype) == -1;
	return expression_tree_walker(node, reads_varlena, context);
}

/* Kernels leave TOASTed values to core.  That is a loss unless the filter drops most rows. */
static bool
may_filter_in_vain(Plan *scan, const HwcPlace *place)
{
	return reads_varlena((Node *) scan->qual, NULL) &&
		   2 * scan->plan_rows > hwc_table_size(place->survey, ((Scan *) scan)->scanrelid).tuples;
}

/* Under one of core's nodes, batches gain only on the rows that a filter drops, or by the cache. */
static bool
suits_batches(Plan *scan, const HwcPlace *place)
{
	if (place->feeds_batches)
		return true;
	if (place->lazy && !hwc_runs_in_batches((Node *) list_make2(scan->qual, scan->targetlist)))
		return false;
	if (place->lazy && may_filter_in_vain(scan, place))
		return false;
	return (scan->qual != NIL && hwc_runs_in_batches(linitial(scan->qual))) ||
		   (!place->lazy && may_be_cached((Scan *) scan, place));
}

/* Starting with tuples sets the expressions up twice, which a subplan does not allow. */
static bool
starts_with_tuples(Plan *scan, const HwcPlace *place)
{
	return !place->feeds_batches && place->demand != HWC_DEMAND_ALL && !hwc_force &&
		   !contain_subplans((Node *) hwc_plan_expressions(scan));
}

CustomScan *
hwc_make_table_scan(Scan *scan, const HwcPlace *place)
{
	HwcScanPlan data = {.starts_with_tuples = starts_with_tuples(&scan->plan, place),
						.may_use_cache = place->cache.outlook != NULL,
						.may_look_up = hwc_index_enabled && enable_indexscan && enable_bitmapscan};
	HwcPlace here = *place;

	/* If each process reads the whole table, the statistics count the leader's pass alone. */
	here.under_gather &= scan->plan.parallel_aware;
	return hwc_make_scan(scan, &hwc_scan_operator, &data, &here);
}

static Plan *
replace(Plan *plan, const HwcPlace *place)
{
	SeqScan *scan = (SeqScan *) plan;
	const char *refusal = hwc_table_refusal(&scan->scan, place);

	if (refusal)
		return hwc_refuse(plan, refusal);
	if (!hwc_force && !suits_batches(plan, place))
		return hwc_refuse(plan, "its parent reads rows, and no filter would gain from batches");
	return hwc_if_faster(plan, hwc_make_table_scan(&scan->scan, place), place);
}

static bool
has_trait(const Plan *plan, HwcTrait trait)
{
	return trait == HWC_MAY_GIVE_BATCHES;
}

static bool
allows_workers(const Scan *scan, const PlannedStmt *statement)
{
	Relation table = table_open(rt_fetch(scan->scanrelid, statement->rtable)->relid, NoLock);
	bool allows = RelationGetParallelWorkers(table, -1) != 0;

	table_close(table, NoLock);
	return allows;
}

/* One process would get all rows of a smaller table, and so all the work on them. */
static bool
has_pages_for_all(const Scan *scan, const HwcDivision *division)
{
	return parallel_setup_cost == 0 ||
		   hwc_table_size(division->survey, scan->scanrelid).pages > division->workers;
}

Plan *
hwc_divide_scan(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	Plan *part;

	if (split->columns != NIL || !allows_workers((Scan *) plan, division->statement) ||
		!has_pages_for_all((Scan *) plan, division))
		return NULL;
	part = hwc_divided_copy(plan, division);
	part->parallel_aware = true;
	return part;
}

static void
add_actuals(const HwcNodeStats *stats, HwcActual *actual)
{
	actual->cached_pages = (double) stats->sums[HWC_CACHED_PAGES];
	actual->heap_pages = (double) stats->sums[HWC_HEAP_PAGES];
	actual->skipped_pages = (double) stats->sums[HWC_SKIPPED_PAGES];
	actual->filled_pages = (double) stats->sums[HWC_FILLED_PAGES];
}

static const HwcPlanField fields[] = {
	HWC_SCALAR_FIELD(HwcScanPlan, starts_with_tuples),
	HWC_SCALAR_FIELD(HwcScanPlan, may_use_cache),
	HWC_SCALAR_FIELD(HwcScanPlan, may_look_up),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_scan_operator = {
	.custom_scan = {"HwcScan", hwc_node_create},
	.totals = "scan",
	.methods = &hwc_scan_methods,
	.fields = fields,
	.data_size = sizeof(HwcScanPlan),
	.replaces = {T_SeqScan},
	.replace = replace,
	.has_trait = has_trait,
	.prepare = hwc_push_derivations,
	.predict_core = hwc_predict_scan,
	.divide = hwc_divide_scan,
	.predict = hwc_predict_scan,
	.takes_key_filter = true,
	.add_actuals = add_actuals,
};
