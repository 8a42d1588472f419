/*
 * sizes.c
 *	  Chooses between the server's estimate of a table's size and what a local ANALYZE has counted.
 *
 * A count is better than an estimate, above all for a view.  So ANALYZE also records the server's
 * estimate of that time, in place of the table's pages.  As for a local table, the count is then
 * scaled by how the pages have changed, and it is dropped once they have changed by much.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "remote/estimates/estimates.h"
#include "remote/estimates/known.h"
#include "remote/options.h"

/* What core assumes of a heap table that has never been analysed */
#define UNKNOWN_PAGES 10

/* Local statistics are out of date once the table has grown or shrunk by this factor. */
#define MAX_DRIFT 1.5

/* A table that costs less than this to read is not worth a question about its indexes. */
#define MIN_SEARCHED_COST 30

/* A search that costs more than this share of a scan is taken to be one. */
#define MAX_SEARCH_COST_SHARE 0.5

/* An index is not expected to help in finding more than this share of the rows. */
#define MAX_SEARCHED_SHARE 0.05

/* The pages for which core's formula for a scan gives the server's cost, at default settings */
static BlockNumber
pages_of(HwcRemoteEstimate whole)
{
	double pages =
		Max(whole.cost - DEFAULT_CPU_TUPLE_COST * whole.rows, whole.rows / MaxHeapTuplesPerPage);

	return (BlockNumber) Max(1, Min(rint(pages), PG_INT32_MAX));
}

BlockNumber
hwc_pages_at_analysis(Oid table, Oid user)
{
	hwc_forget_table(table);
	return pages_of(hwc_known_estimate(hwc_know_table(table, user), NULL));
}

static bool
is_close(double pages, double analysed_pages)
{
	return pages <= analysed_pages * MAX_DRIFT && analysed_pages <= pages * MAX_DRIFT;
}

bool
hwc_analysis_is_current(const RelOptInfo *rel, Oid table)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(table));
	const FormData_pg_class *form = (Form_pg_class) GETSTRUCT(tuple);
	bool is_current = form->reltuples >= 0 && is_close(rel->pages, form->relpages);

	ReleaseSysCache(tuple);
	return is_current;
}

/* Core has already filled in its own guesses, and takes those that it finds there. */
static void
set_widths(RelOptInfo *rel, Oid table, HwcKnownTable *known)
{
	ListCell *cell;

	foreach(cell, rel->reltarget->exprs)
	{
		const Var *column = lfirst(cell);
		int32 width;

		if (IsA(column, Var) && column->varno == (int) rel->relid && column->varattno > 0 &&
			get_typlen(column->vartype) < 0 &&
			(width = hwc_known_width(known, column->varattno)) > 0)
			rel->attr_widths[column->varattno - rel->min_attr] = width;
	}
}

void
hwc_estimate_size(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	HwcKnownTable *known = hwc_know_table(table, hwc_user_of(rel));
	HwcRemoteEstimate whole = hwc_known_estimate(known, NULL);

	if (whole.rows > 0)
	{
		BlockNumber pages = pages_of(whole);

		/* An image's rows are a count too, and a later one. */
		if (rel->tuples >= 0 && is_close(pages, rel->pages) && !hwc_table_options(table).published)
			rel->tuples = rint(rel->tuples * pages / rel->pages);
		else
			rel->tuples = whole.rows;
		rel->pages = pages;
		set_widths(rel, table, known);
	}
	else if (rel->tuples < 0)
	{
		rel->pages = UNKNOWN_PAGES;
		rel->tuples = (double) UNKNOWN_PAGES * BLCKSZ /
					  (double) (rel->reltarget->width + MAXALIGN(SizeofHeapTupleHeader));
	}
	set_baserel_size_estimates(root, rel);
}

/* The attribute of the relation, if the operand is one and the other has none of them, or else 0 */
static AttrNumber
compared_attribute(PlannerInfo *root, const RelOptInfo *rel, Node *operand, Node *other)
{
	const Var *column =
		(Var *) (IsA(operand, RelabelType) ? (Node *) ((RelabelType *) operand)->arg : operand);

	if (!IsA(column, Var) || column->varno != (int) rel->relid || column->varattno <= 0 ||
		bms_is_member((int) rel->relid, pull_varnos(root, other)))
		return 0;
	return column->varattno;
}

/* The attribute that a B-tree would need in order to serve the condition, or 0 */
static AttrNumber
searched_attribute(PlannerInfo *root, const RelOptInfo *rel, const Expr *condition)
{
	const ScalarArrayOpExpr *any = (const ScalarArrayOpExpr *) condition;
	const OpExpr *test = (const OpExpr *) condition;

	if (IsA(condition, ScalarArrayOpExpr) && any->useOr && get_oprrest(any->opno) == F_EQSEL)
		return compared_attribute(root, rel, linitial(any->args), lsecond(any->args));
	if (!IsA(condition, OpExpr) || list_length(test->args) != 2)
		return 0;
	switch (get_oprrest(test->opno))
	{
		case F_EQSEL:
		case F_SCALARLTSEL:
		case F_SCALARLESEL:
		case F_SCALARGTSEL:
		case F_SCALARGESEL:
			return Max(compared_attribute(root, rel, linitial(test->args), lsecond(test->args)),
					   compared_attribute(root, rel, lsecond(test->args), linitial(test->args)));
		default:
			return 0;
	}
}

Cost
hwc_cost_of_search(PlannerInfo *root, const RelOptInfo *rel, List *conditions, double rows)
{
	HwcKnownTable *known =
		hwc_find_known_table(planner_rt_fetch(rel->relid, root)->relid, hwc_user_of(rel));
	Cost scan = known ? hwc_known_estimate(known, NULL).cost : 0;
	Bitmapset *keys = NULL;
	HwcRemoteEstimate search;
	ListCell *cell;

	if (scan < MIN_SEARCHED_COST || rows > MAX_SEARCHED_SHARE * rel->tuples)
		return -1;
	foreach(cell, conditions)
	{
		AttrNumber key = searched_attribute(root, rel, lfirst_node(RestrictInfo, cell)->clause);

		if (key > 0)
			keys = bms_add_member(keys, key);
	}
	if (keys == NULL)
		return -1;

	/* The server has priced equalities.  A range or a list counts as so many more of them. */
	search = hwc_known_estimate(known, keys);
	if (search.rows == 0 || search.cost > MAX_SEARCH_COST_SHARE * scan)
		return -1;
	return search.cost * Max(1, HWC_REPEATED_SEARCH_SHARE * rows / search.rows);
}

bool
hwc_server_keeps_history(PlannerInfo *root, const RelOptInfo *rel)
{
	HwcKnownTable *known =
		hwc_find_known_table(planner_rt_fetch(rel->relid, root)->relid, hwc_user_of(rel));

	return known != NULL && hwc_known_estimate(known, NULL).keeps_history;
}
