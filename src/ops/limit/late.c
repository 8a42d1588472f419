/*
 * late.c
 *	  Chooses the columns that an HwcLimit fetches, and takes them out of the plan below it.
 *
 * A page of results is a few rows of many, and most of their columns are only carried along through
 * a sort, a join or a Gather, or past an OFFSET.  A locator takes the place of all such columns of
 * a table.  The nodes still see the same rows in the same order, and evaluate the same expressions.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "access/heap/locator.h"
#include "inspect/inspect.h"
#include "model/walk.h"
#include "ops/limit/columns.h"
#include "ops/limit/late.h"
#include "ops/limit/limit.h"
#include "ops/scan/scan.h"

/* Fetching a row takes about as long as carrying this many. */
#define CARRIED_PER_FETCH 16

/* Carrying fewer rows takes less time than the node's set-up. */
#define MIN_CARRIED_ROWS 1000

/* Narrower columns cost little more than their locator. */
#define MIN_DEFERRED_WIDTH 32

/* Beside so many rows, a few hundred more from each worker go unnoticed. */
#define MANY_GATHERED_ROWS 10000

/* The outputs that come from one table, or from the members of one Append */
typedef struct Source
{
	List *origins; /* of the first of them */
	List *columns; /* the Var of each in the first scan */
	int width;
	HwcLateColumns late;
} Source;

const HwcPlanField hwc_late_fields[] = {
	HWC_SCALAR_FIELD(HwcLateColumns, locator),	HWC_SCALAR_FIELD(HwcLateColumns, scan),
	HWC_NODE_FIELD(HwcLateColumns, outputs),	HWC_NODE_FIELD(HwcLateColumns, scans),
	HWC_NODE_FIELD(HwcLateColumns, attributes), HWC_END_OF_FIELDS,
};

/* The members of a UNION ALL may each take two columns from different tables. */
static Source *
source_for(List **sources, List *origins)
{
	List *scans = NIL;
	Source *source;
	ListCell *cell;

	foreach(cell, origins)
		scans = lappend_int(scans, (int) ((HwcColumnOrigin *) lfirst(cell))->scan->scanrelid);
	foreach(cell, *sources)
		if (equal(((Source *) lfirst(cell))->late.scans, scans))
			return lfirst(cell);

	source = palloc(sizeof(Source));
	*source = (Source){.origins = origins, .late.scans = scans};
	foreach(cell, origins)
		source->late.attributes = lappend(source->late.attributes, NIL);
	*sources = lappend(*sources, source);
	return source;
}

static void
add_output(Source *source, int output, List *origins, const HwcPlace *place)
{
	Var *column = ((HwcColumnOrigin *) linitial(origins))->column;
	ListCell *origin;
	ListCell *attributes;

	source->width +=
		hwc_carried_width(rt_fetch(column->varno, place->statement->rtable)->relid, column);
	source->columns = lappend(source->columns, column);
	source->late.outputs = lappend_int(source->late.outputs, output);
	forboth(origin, origins, attributes, source->late.attributes)
		lfirst(attributes) =
			lappend_int(lfirst(attributes), ((HwcColumnOrigin *) lfirst(origin))->column->varattno);
}

/* Beyond one fetch for each page, a table that is not in memory would be read again and again. */
bool
hwc_fetching_last_pays(HwcPageFigures page)
{
	return page.width >= MIN_DEFERRED_WIDTH && page.fetched <= page.table_pages &&
		   page.carried >= Max(MIN_CARRIED_ROWS, CARRIED_PER_FETCH * page.fetched);
}

int
hwc_carried_width(Oid table, const Var *column)
{
	int width = get_attavgwidth(table, column->varattno);

	return Max(width > 0 ? width : get_typavgwidth(column->vartype, column->vartypmod),
			   (int) sizeof(Datum));
}

/*
 * A locator is not always the row's ctid, so the scan must have no other use for that.  Nor could
 * its subqueries be moved into a node of their own any more.  A search for nearest neighbours loses
 * the ctid of each row that it has to put in order itself.
 */
static bool
can_give_locators(Scan *scan, const HwcPlace *place)
{
	Node *expressions = (Node *) hwc_plan_expressions(&scan->plan);

	if (IsA(scan, IndexScan) && ((IndexScan *) scan)->indexorderby != NIL)
		return false;
	return hwc_table_refusal(scan, place) == NULL && !hwc_uses_special_columns(expressions) &&
		   !contain_subplans(expressions);
}

static bool
is_worth_fetching(const Source *source, const Plan *limit, const HwcPlace *place)
{
	double loops = Max(hwc_surveyed_loops(place->survey, limit), 1);
	HwcPageFigures page = {.width = source->width, .fetched = limit->plan_rows};
	ListCell *cell;

	foreach(cell, source->origins)
	{
		Scan *scan = ((HwcColumnOrigin *) lfirst(cell))->scan;

		if (!can_give_locators(scan, place))
			return false;
		page.carried += hwc_surveyed_rows(place->survey, &scan->plan) / loops;
		page.table_pages += hwc_table_size(place->survey, scan->scanrelid).pages;
	}
	return hwc_fetching_last_pays(page);
}

static bool
returns_sorted_rows(const Plan *plan)
{
	while (IsA(plan, Agg) || IsA(plan, Group) || IsA(plan, Result) || IsA(plan, Unique))
		if ((plan = outerPlan(plan)) == NULL)
			return false;
	return IsA(plan, Sort);
}

/*
 * A worker sends nothing until its rows fill a part of its queue.  With narrower rows it would have
 * to find more of them before the Limit got the first.
 */
static bool
waits_for_workers(Plan *plan, const HwcPlace *place)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, Hash) || hwc_has_trait(plan, HWC_READS_ALL_INPUT))
		return false;
	if (IsA(plan, Gather) || IsA(plan, GatherMerge))
		return !returns_sorted_rows(outerPlan(plan)) &&
			   hwc_surveyed_rows(place->survey, plan) < MANY_GATHERED_ROWS;
	foreach(cell, hwc_plan_children(plan))
		if (waits_for_workers(*(Plan **) lfirst(cell), place))
			return true;
	return false;
}

static List *
choose_sources(Plan *limit, const HwcPlace *place)
{
	List *sources = NIL;
	ListCell *cell;

	for (int output = 1; output <= list_length(limit->targetlist); output++)
	{
		List *origins =
			hwc_can_drop_column(limit, output) ? hwc_origins_of(outerPlan(limit), output) : NIL;

		if (origins != NIL)
			add_output(source_for(&sources, origins), output, origins, place);
	}
	foreach(cell, sources)
		if (!is_worth_fetching(lfirst(cell), limit, place))
			sources = foreach_delete_current(sources, cell);
	return sources;
}

static Expr *
make_locator(const Scan *scan)
{
	return (Expr *) makeVar((int) scan->scanrelid, SelfItemPointerAttributeNumber, TIDOID,
							HWC_LOCATOR_TYPMOD, InvalidOid, 0);
}

static Expr *
make_scan_number(const Scan *scan)
{
	return (Expr *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
							  Int32GetDatum((int32) scan->scanrelid), false, true);
}

/* The Limit's result as it was, from its narrowed child and from the tables. */
static List *
restore_outputs(List *targetlist, List *sources, const Bitmapset *dropped)
{
	List *outputs = copyObject(targetlist);
	ListCell *cell;
	ListCell *output;
	ListCell *column;

	foreach(cell, outputs)
	{
		Var *var = (Var *) lfirst_node(TargetEntry, cell)->expr;

		if (IsA(var, Var))
			var->varattno = (AttrNumber) hwc_column_after(dropped, var->varattno);
	}
	foreach(cell, sources)
	{
		const Source *source = lfirst(cell);

		forboth(output, source->late.outputs, column, source->columns)
			list_nth_node(TargetEntry, outputs, lfirst_int(output) - 1)->expr = lfirst(column);
	}
	return outputs;
}

List *
hwc_defer_columns(Limit *limit, const HwcPlace *place)
{
	Plan *plan = &limit->plan;
	Plan original = *plan;
	List *sources = limit->limitCount != NULL ? choose_sources(plan, place) : NIL;
	Bitmapset *dropped = NULL;
	List *packed = NIL;
	ListCell *cell;
	ListCell *output;

	if (sources == NIL || waits_for_workers(plan, place))
		return NIL;
	foreach(cell, sources)
	{
		HwcLateColumns *late = &((Source *) lfirst(cell))->late;

		late->locator = hwc_add_column_beside(plan, linitial_int(late->outputs), make_locator);
		if (list_length(late->scans) > 1)
			late->scan = hwc_add_column_beside(plan, linitial_int(late->outputs), make_scan_number);
		foreach(output, late->outputs)
			dropped = bms_add_member(dropped, lfirst_int(output));
	}
	hwc_drop_columns(plan, dropped);
	plan->targetlist = restore_outputs(original.targetlist, sources, dropped);
	plan->plan_width = original.plan_width;

	foreach(cell, sources)
	{
		HwcLateColumns *late = &((Source *) lfirst(cell))->late;

		late->locator = hwc_column_after(dropped, late->locator);
		late->scan = hwc_column_after(dropped, late->scan);
		packed = lappend(packed, hwc_pack_fields(hwc_late_fields, late, NULL));
	}
	return packed;
}
