/*
 * plan.c
 *	  Decides whether an Index Scan or an Index Only Scan becomes an HwcIndexScan.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "access/btree/reader.h"
#include "access/heap/locator.h"
#include "inspect/harm.h"
#include "inspect/operands.h"
#include "model/predict.h"
#include "ops/divide.h"
#include "ops/index_scan/index_scan.h"
#include "ops/index_scan/match.h"
#include "ops/index_scan/plan.h"
#include "ops/scan/scan.h"
#include "settings.h"

/* Core puts so many entries into a bitmap in the time that fetching a tuple takes. */
#define ENTRIES_PER_FETCH 8

static Node *
name_table_columns(Node *node, List *index_targetlist)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var) && ((Var *) node)->varno == INDEX_VAR)
		return (Node *) list_nth_node(TargetEntry, index_targetlist, ((Var *) node)->varattno - 1)
			->expr;
	return expression_tree_mutator(node, name_table_columns, index_targetlist);
}

/* A name, for one, is stored as something else. */
static bool
stores_as(Relation index, int column, Oid type)
{
	return getBaseType(type) == getBaseType(TupleDescAttr(index->rd_att, column)->atttypid);
}

static bool
describe_index_only(IndexOnlyScan *scan, Relation index, HwcIndexAccess *access)
{
	ListCell *cell;

	foreach(cell, scan->indextlist)
	{
		const Var *column = (const Var *) lfirst_node(TargetEntry, cell)->expr;

		if (!IsA(column, Var) || !stores_as(index, foreach_current_index(cell), column->vartype))
			return false;
		access->columns = lappend_int(access->columns, column->varattno);
	}
	access->scan.plan.targetlist =
		(List *) name_table_columns((Node *) scan->scan.plan.targetlist, scan->indextlist);
	access->scan.plan.qual =
		(List *) name_table_columns((Node *) scan->scan.plan.qual, scan->indextlist);
	access->shown = (List *) name_table_columns((Node *) scan->indexqual, scan->indextlist);
	return true;
}

/*
 * A scan that leaves its rows' other columns for a Limit to fetch may need only the index.  Returns
 * the table's column for each of the index's, or NIL.
 */
static List *
columns_beside_locator(const Scan *scan, Relation index)
{
	Bitmapset *needed = NULL;
	List *columns = NIL;

	/* An index-only scan's predicate locks cover whole pages. */
	if (!hwc_has_locator(scan->plan.targetlist) || IsolationIsSerializable())
		return NIL;
	pull_varattnos((Node *) list_make2(scan->plan.targetlist, scan->plan.qual), scan->scanrelid,
				   &needed);
	needed =
		bms_del_member(needed, SelfItemPointerAttributeNumber - FirstLowInvalidHeapAttributeNumber);
	for (int c = 0; c < IndexRelationGetNumberOfAttributes(index); c++)
	{
		AttrNumber column = index->rd_index->indkey.values[c];

		if (column != 0 && !stores_as(index, c, get_atttype(index->rd_index->indrelid, column)))
			column = 0;
		columns = lappend_int(columns, column);
		needed = bms_del_member(needed, column - FirstLowInvalidHeapAttributeNumber);
	}
	return bms_is_empty(needed) ? columns : NIL;
}

static void
describe_keys(Relation index, HwcIndexAccess *access)
{
	Bitmapset *fixed = NULL;
	int count;
	ListCell *cell;

	foreach(cell, access->keys)
	{
		const Expr *key = lfirst(cell);

		if (IsA(key, OpExpr) && hwc_key_is_equality(index, key))
			fixed = bms_add_member(fixed, hwc_key_column(key));
	}
	count = bms_num_members(fixed);
	access->finds_one = index->rd_index->indisunique && index->rd_index->indimmediate &&
						count == IndexRelationGetNumberOfKeyAttributes(index);
	access->is_plain_prefix = count == list_length(access->keys) &&
							  bms_next_member(fixed, count) < 0 &&
							  RelationGetIndexPredicate(index) == NIL;
	access->direct =
		hwc_btree_can_read(index, access->keys, access->direction) && !IsolationIsSerializable();
}

/* Another extension may have made an index up for the planner. */
static bool
is_btree(Oid id)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(id));
	bool result;

	if (!HeapTupleIsValid(tuple))
		return false;
	result = ((Form_pg_class) GETSTRUCT(tuple))->relam == BTREE_AM_OID;
	ReleaseSysCache(tuple);
	return result;
}

const char *
hwc_describe_index_access(Plan *plan, const HwcPlace *place, HwcIndexAccess *access)
{
	IndexScan *plain = IsA(plan, IndexScan) ? (IndexScan *) plan : NULL;
	IndexOnlyScan *only = (IndexOnlyScan *) plan;
	const char *refusal = hwc_table_refusal((Scan *) plan, place);
	Relation index;

	if (plain)
		*access = (HwcIndexAccess){plain->scan, plain->indexid, plain->indexorderdir,
								   plain->indexqual, plain->indexqualorig};
	else
		*access = (HwcIndexAccess){only->scan, only->indexid, only->indexorderdir, only->indexqual};
	if (refusal)
		return refusal;
	if (!is_btree(access->index))
		return "the index is no B-tree";

	index = index_open(access->index, AccessShareLock);
	if (plain != NULL)
		access->columns = columns_beside_locator(&plain->scan, index);
	if (plain == NULL && !describe_index_only(only, index, access))
		refusal = "the index holds something other than the table's columns";
	else
		describe_keys(index, access);
	index_close(index, NoLock);

	/* The order of a scan that needs none is the index's too. */
	if (ScanDirectionIsNoMovement(access->direction))
		access->direction = ForwardScanDirection;
	return refusal;
}

/*
 * Of the inputs of a BitmapAnd, the one that depends on the loop and has far fewer entries than the
 * others, or NULL.  Checking their conditions in its tuples then costs less than reading them.
 */
static Plan *
narrowest_input(const BitmapAnd *intersection, const Bitmapset *parameters)
{
	Plan *narrowest = NULL;
	double entries = 0;
	ListCell *cell;

	foreach(cell, intersection->bitmapplans)
	{
		Plan *input = lfirst(cell);

		entries += input->plan_rows;
		if (IsA(input, BitmapIndexScan) && bms_overlap(input->extParam, parameters) &&
			(narrowest == NULL || input->plan_rows < narrowest->plan_rows))
			narrowest = input;
	}
	return narrowest && narrowest->plan_rows * ENTRIES_PER_FETCH <= entries ? narrowest : NULL;
}

/*
 * The operands that core evaluates whenever a search of the narrowest input does, or a filter of
 * its tuples.  Core always searches the first input, and the second if the first has an entry.
 */
static List *
operands_evaluated_with(List *inputs, const Plan *narrowest)
{
	List *operands = NIL;

	for (int i = 0; i < (narrowest == linitial(inputs) ? 2 : 1); i++)
		if (IsA(list_nth(inputs, i), BitmapIndexScan))
			operands = list_concat(
				operands,
				hwc_stable_operands(list_nth_node(BitmapIndexScan, inputs, i)->indexqualorig));
	return operands;
}

const char *
hwc_describe_bitmap_access(BitmapHeapScan *plan, const Bitmapset *parameters, const HwcPlace *place,
						   HwcIndexAccess *access)
{
	const char *refusal = hwc_table_refusal(&plan->scan, place);
	Plan *bitmap = outerPlan(plan);
	Relation index;
	ListCell *cell;

	*access = (HwcIndexAccess){.scan = plan->scan,
							   .direction = ForwardScanDirection,
							   .shown = plan->bitmapqualorig,
							   .is_bitmap = true};
	outerPlan(&access->scan) = NULL;
	if (refusal)
		return refusal;
	if (IsA(bitmap, BitmapAnd))
	{
		List *inputs = ((BitmapAnd *) bitmap)->bitmapplans;
		List *others;

		if ((bitmap = narrowest_input((BitmapAnd *) bitmap, parameters)) == NULL ||
			!hwc_expr_is_harmless_after((Node *) plan->bitmapqualorig, parameters,
										operands_evaluated_with(inputs, bitmap)))
			return "its inner side intersects bitmaps";
		access->shown = ((BitmapIndexScan *) bitmap)->indexqualorig;
		others = list_difference(plan->bitmapqualorig, access->shown);
		access->scan.plan.qual = list_concat(others, plan->scan.plan.qual);
	}

	foreach(cell, IsA(bitmap, BitmapOr) ? ((BitmapOr *) bitmap)->bitmapplans : list_make1(bitmap))
	{
		const BitmapIndexScan *arm = lfirst(cell);

		if (!IsA(arm, BitmapIndexScan) || !is_btree(arm->indexid))
			return "its inner side's bitmap is no union of B-tree scans";
		access->more_indexes = lappend_oid(access->more_indexes, arm->indexid);
		access->more_keys = lappend(access->more_keys, arm->indexqual);
	}
	access->index = linitial_oid(access->more_indexes);
	access->keys = linitial(access->more_keys);
	access->more_indexes = list_delete_first(access->more_indexes);
	access->more_keys = list_delete_first(access->more_keys);
	if (access->more_indexes == NIL)
	{
		index = index_open(access->index, AccessShareLock);
		describe_keys(index, access);
		index_close(index, NoLock);
	}
	return NULL;
}

CustomScan *
hwc_make_index_scan(HwcIndexAccess *access, const HwcPlace *place, List *parameters)
{
	HwcIndexScanPlan data = {.index = access->index,
							 .direction = access->direction,
							 .columns = access->columns,
							 .keys = access->keys,
							 .shown = access->shown,
							 .is_bitmap = access->is_bitmap,
							 .more_indexes = access->more_indexes,
							 .more_keys = access->more_keys};
	ListCell *cell;

	foreach(cell, parameters)
	{
		const NestLoopParam *parameter = lfirst(cell);

		data.params = lappend_int(data.params, parameter->paramno);
		data.sources = lappend_int(data.sources, parameter->paramval->varattno - 1);
	}
	return hwc_make_scan(&access->scan, &hwc_index_scan_operator, &data, place);
}

/* A parent that may stop early may also want to mark a row, or to go back. */
const char *
hwc_index_refusal_at(const HwcPlace *place)
{
	if (!hwc_index_enabled)
		return "hwc.enable_index is off";
	if (!place->feeds_batches && place->demand == HWC_DEMAND_SOME)
		return "its parent reads rows, and may stop or go back";
	return NULL;
}

static Plan *
replace(Plan *plan, const HwcPlace *place)
{
	const char *refusal = hwc_index_refusal_at(place);
	HwcIndexAccess access;

	if (refusal || (refusal = hwc_describe_index_access(plan, place, &access)) != NULL)
		return hwc_refuse(plan, refusal);
	return hwc_if_faster(plan, hwc_make_index_scan(&access, place, NIL), place);
}

static bool
has_trait(const Plan *plan, HwcTrait trait)
{
	return trait == HWC_MAY_GIVE_BATCHES;
}

/* The processes take the leaves of a B-tree in turn, so each has its rows in the index's order. */
static Plan *
divide(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	if (!hwc_is_batched(plan) &&
		!is_btree(IsA(plan, IndexScan) ? ((IndexScan *) plan)->indexid
									   : ((IndexOnlyScan *) plan)->indexid))
		return NULL;
	return hwc_divide_scan(plan, split, division);
}

static Oid
ordering_index(const Plan *plan)
{
	return ((const HwcIndexScanPlan *) hwc_operator_data(plan))->index;
}

static void
add_actuals(const HwcNodeStats *stats, HwcActual *actual)
{
	actual->heap_fetches = (double) stats->sums[HWC_INDEX_STAT_HEAP_FETCHES];
}

static const HwcPlanField fields[] = {
	HWC_SCALAR_FIELD(HwcIndexScanPlan, index),
	HWC_SCALAR_FIELD(HwcIndexScanPlan, direction),
	HWC_NODE_FIELD(HwcIndexScanPlan, columns),
	HWC_EXPR_FIELD(HwcIndexScanPlan, keys),
	HWC_EXPR_FIELD(HwcIndexScanPlan, shown),
	HWC_NODE_FIELD(HwcIndexScanPlan, params),
	HWC_NODE_FIELD(HwcIndexScanPlan, sources),
	HWC_SCALAR_FIELD(HwcIndexScanPlan, is_bitmap),
	HWC_NODE_FIELD(HwcIndexScanPlan, more_indexes),
	HWC_EXPR_FIELD(HwcIndexScanPlan, more_keys),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_index_scan_operator = {
	.custom_scan = {"HwcIndexScan", hwc_node_create},
	.totals = "scan",
	.methods = &hwc_index_scan_methods,
	.fields = fields,
	.data_size = sizeof(HwcIndexScanPlan),
	.replaces = {T_IndexScan, T_IndexOnlyScan},
	.replace = replace,
	.has_trait = has_trait,
	.prepare = hwc_narrow_index_scan,
	.predict_core = hwc_predict_core_index_scan,
	.divide = divide,
	.predict = hwc_predict_index_scan,
	.ordering_index = ordering_index,
	.add_actuals = add_actuals,
};
