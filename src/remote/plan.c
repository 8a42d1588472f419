/*
 * plan.c
 *	  Plans the scan of a foreign table, from local statistics and without a connection.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planmain.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "plan/harm.h"
#include "remote/options.h"
#include "remote/shipping.h"
#include "remote/wrapper.h"

/* What core assumes of a heap table that has never been analysed */
#define UNKNOWN_PAGES 10

/* A condition must not see rows that one of a lower security level would hide. */
static HwcShipping
shipping_of(RestrictInfo *condition, RelOptInfo *rel)
{
	if (!restriction_is_securely_promotable(condition, rel))
		return HWC_SHIP_NEVER;
	return hwc_shipping_of(condition->clause, rel->relid);
}

static void
estimate_size(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	if (rel->tuples < 0)
	{
		rel->pages = UNKNOWN_PAGES;
		rel->tuples = (double) UNKNOWN_PAGES * BLCKSZ /
					  (double) (rel->reltarget->width + MAXALIGN(SizeofHeapTupleHeader));
	}
	set_baserel_size_estimates(root, rel);
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	HwcRemoteOptions options = hwc_table_options(table);
	List *shipped = NIL;
	double sent_rows;
	Cost startup = options.startup_cost + rel->baserestrictcost.startup;
	Cost run;
	ListCell *cell;

	foreach(cell, rel->baserestrictinfo)
		if (shipping_of(lfirst(cell), rel) != HWC_SHIP_NEVER)
			shipped = lappend(shipped, lfirst(cell));
	sent_rows =
		rel->tuples * clauselist_selectivity(root, shipped, (int) rel->relid, JOIN_INNER, NULL);
	run = seq_page_cost * rel->pages +
		  (cpu_tuple_cost + rel->baserestrictcost.per_tuple) * rel->tuples +
		  options.tuple_cost * sent_rows + rel->reltarget->cost.per_tuple * rel->rows;
	add_path(rel, (Path *) hwc_foreign_path(root, rel, startup, startup + run));
}

static void
refuse(Oid table, const char *what, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot %s foreign table \"%s\"", what, get_rel_name(table)),
			errdetail_internal("%s", detail));
}

static List *
attributes_to_fetch(PlannerInfo *root, RelOptInfo *rel, Oid table, List *local_conditions)
{
	const PlanRowMark *mark = get_plan_rowmark(root->rowMarks, rel->relid);
	Relation relation = table_open(table, NoLock);
	List *attributes = hwc_table_attributes(relation);
	Bitmapset *used = NULL;
	ListCell *cell;

	table_close(relation, NoLock);
	pull_varattnos((Node *) list_make2(rel->reltarget->exprs, local_conditions), rel->relid, &used);
#define IS_USED(attribute) bms_is_member((attribute) -FirstLowInvalidHeapAttributeNumber, used)
	if (mark && mark->strength != LCS_NONE)
		refuse(table, "lock rows in", "hwc_fdw is read-only.");

	/* Core asks every member of an inheritance tree for its ctid, but never looks at ours. */
	if (mark == NULL && !bms_is_member((int) rel->relid, root->all_result_relids))
		for (int a = SelfItemPointerAttributeNumber; a > TableOidAttributeNumber; a--)
			if (IS_USED(a))
				refuse(table, "read this system column of", "hwc_fdw provides only tableoid.");

	foreach(cell, attributes)
		if (!IS_USED(lfirst_int(cell)) && !IS_USED(InvalidAttrNumber))
			attributes = foreach_delete_current(attributes, cell);
#undef IS_USED
	return attributes;
}

/* The rows that a LIMIT directly above the scan can take, or 0.  The Limit node stays. */
static int
limit_of(const PlannerInfo *root)
{
	const Query *query = root->parse;

	/* Core's figure is only an estimate unless both are constants. */
	if (root->limit_tuples < 0 || root->limit_tuples >= PG_INT32_MAX ||
		!IsA(query->limitCount, Const) || (query->limitOffset && !IsA(query->limitOffset, Const)))
		return 0;
	if (query->sortClause != NIL || root->rowMarks != NIL ||
		bms_membership(root->all_baserels) != BMS_SINGLETON)
		return 0;
	return (int) root->limit_tuples;
}

static bool
may_raise(Expr *condition)
{
	return contain_leaked_vars((Node *) condition) && !hwc_expr_is_harmless((Node *) condition);
}

static ForeignScan *
make_plan(PlannerInfo *root, RelOptInfo *rel, Oid table, ForeignPath *path, List *targetlist,
		  List *conditions, Plan *outer)
{
	List *remote = NIL;
	List *shipping = NIL;
	List *local = NIL;
	List *rechecked = NIL;
	HwcShipping earlier = HWC_SHIP_ALWAYS;
	List *private;
	ListCell *cell;

	foreach(cell, conditions)
	{
		RestrictInfo *condition = lfirst(cell);
		HwcShipping when = shipping_of(condition, rel);

		if (condition->pseudoconstant)
			continue;

		/* They come in core's order, in which one may keep the next from raising an error. */
		if (may_raise(condition->clause))
			when = Max(when, earlier);
		earlier = Max(earlier, when);

		if (when != HWC_SHIP_NEVER)
		{
			remote = lappend(remote, condition->clause);
			shipping = lappend_int(shipping, when);
		}
		if (when == HWC_SHIP_ALWAYS)
			rechecked = lappend(rechecked, condition->clause);
		else
			local = lappend(local, condition->clause);
	}
	private = list_make3(attributes_to_fetch(root, rel, table, local), shipping,
						 makeInteger(local == NIL ? limit_of(root) : 0));
	return make_foreignscan(targetlist, local, rel->relid, remote, private, NIL, rechecked, outer);
}

void
hwc_foreign_planning(FdwRoutine *routine)
{
	routine->GetForeignRelSize = estimate_size;
	routine->GetForeignPaths = add_paths;
	routine->GetForeignPlan = make_plan;
}
