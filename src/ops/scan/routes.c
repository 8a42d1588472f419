/*
 * routes.c
 *	  Matches a scan's key filters, and the columns that its conditions fix, with B-trees.
 *
 * The indexes are those that the table has when the scan runs, so no plan depends on one.  An index
 * qualifies by the planner's rules, and its equality must be of the same kind as the join's.  Only
 * core's own comparisons are then called, so row security has nothing to fear from the keys.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "access/btree/key_series.h"
#include "expr/key_filters.h"
#include "model/walk.h"
#include "ops/scan/routes.h"
#include "vector/key_filter.h"

static int
count_keys(const HwcKeyFilter *filter)
{
	return Max(filter->keys.nkeys, 1);
}

static HwcKind
kind_of_key(const HwcKeyFilter *filter, int key)
{
	return filter->keys.nkeys > 0 ? filter->keys.keys[key].kind : HWC_KIND_SIGNED;
}

/* Which of a filter's keys is this column of the table, or -1. */
static int
key_for(const HwcKeyFilter *filter, const int *positions, AttrNumber attribute)
{
	for (int k = 0; k < count_keys(filter); k++)
		if (positions[k] == attribute - 1)
			return k;
	return -1;
}

static Expr *
without_relabels(Expr *expr)
{
	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	return expr;
}

/* The constant or the statement's parameter that a condition equates a column with, or NULL. */
static Expr *
operand_equal_to(const OpExpr *condition, AttrNumber attribute, HwcKind kind)
{
	if (!IsA(condition, OpExpr) ||
		hwc_equality_kind(condition->opfuncid, condition->inputcollid) != kind)
		return NULL;
	for (int side = 0; side < 2; side++)
	{
		const Var *column = (Var *) without_relabels(list_nth(condition->args, side));
		Expr *other = without_relabels(list_nth(condition->args, 1 - side));

		if (IsA(column, Var) && column->varattno == attribute &&
			(IsA(other, Const) ||
			 (IsA(other, Param) && ((Param *) other)->paramkind == PARAM_EXTERN)))
			return other;
	}
	return NULL;
}

static bool
find_fixed_value(HwcNode *scan, AttrNumber attribute, HwcKind kind, Datum *value)
{
	ListCell *cell;

	foreach(cell, hwc_node_filter(scan))
	{
		Expr *operand = operand_equal_to(lfirst(cell), attribute, kind);
		bool isnull;

		if (operand == NULL)
			continue;
		*value = ExecEvalExpr(ExecInitExpr(operand, NULL), scan->css.ss.ps.ps_ExprContext, &isnull);
		if (kind == HWC_KIND_SIGNED)
			*value = hwc_sign_extend(*value, get_typlen(exprType((Node *) operand)));
		return !isnull;
	}
	return false;
}

/* Takes as many of the index's leading columns as have values.  Is a key among them? */
static bool
match_columns(HwcNode *scan, const int *positions, HwcRoute *route)
{
	Relation index = route->index;
	int most = Min(IndexRelationGetNumberOfKeyAttributes(index), HWC_MAX_BTREE_KEYS);
	bool has_key = false;

	for (int c = 0; c < most && index->rd_index->indkey.values[c] > 0; c++)
	{
		AttrNumber attribute = index->rd_index->indkey.values[c];
		Oid equality = hwc_btree_equality(index, c);
		HwcKind kind = OidIsValid(equality) ? hwc_equality_kind(equality, index->rd_indcollation[c])
											: HWC_KIND_OPAQUE;
		HwcRouteColumn *column = &route->columns[c];

		/* A float key may be of another width than the column. */
		if (kind == HWC_KIND_OPAQUE || kind == HWC_KIND_FLOAT)
			break;
		column->key = key_for(route->filter, positions, attribute);
		if (column->key >= 0 && kind_of_key(route->filter, column->key) == kind)
			has_key = true;
		else if (find_fixed_value(scan, attribute, kind, &column->value))
			column->key = -1;
		else
			break;
		route->ncolumns++;
	}
	return has_key;
}

static double
rows_per_key(const HwcRoute *route, const HwcRelationSize *table)
{
	Form_pg_index form = route->index->rd_index;
	double distinct = 1;

	if (form->indisunique && route->ncolumns == form->indnkeyatts)
		return 1;
	for (int c = 0; c < route->ncolumns; c++)
	{
		double stated = hwc_stated_distinct(table->id, form->indkey.values[c]);

		if (stated <= 0)
			stated = stated < 0 ? -stated * table->tuples : DEFAULT_NUM_DISTINCT;
		distinct = Max(distinct, stated);
	}
	return table->tuples / distinct;
}

static void
price(HwcRoute *route, const HwcRelationSize *table)
{
	HwcRelationSize index = hwc_index_size(RelationGetRelid(route->index), table);
	HwcLookUpPrices prices = hwc_price_look_ups(
		table, &index, hwc_btree_can_read_columns(route->index, route->ncolumns), NBuffers);
	double keys = (double) route->filter->build_rows;
	double rows = Min(keys * rows_per_key(route, table), table->tuples);
	double order = hwc_index_order(index.id, table);
	double pages = order * (keys + rows / table->tuples * table->pages) + (1 - order) * rows;

	route->prices = prices;
	route->search_ns = keys * hwc_price_of_search(&prices) + rows * prices.entry;
	route->total_ns =
		route->search_ns + rows * prices.tuple + Min(pages, table->pages) * prices.page;
}

/* Is it an index of all rows, with a key of the filter?  Telling that takes no lock. */
static bool
may_serve(Oid index, const HwcKeyFilter *filter, const int *positions)
{
	HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
	Form_pg_index form;
	bool serves = false;

	if (!HeapTupleIsValid(tuple))
		return false;
	form = (Form_pg_index) GETSTRUCT(tuple);
	for (int c = 0; c < form->indnkeyatts; c++)
		serves |= key_for(filter, positions, form->indkey.values[c]) >= 0;
	serves &= form->indisvalid && heap_attisnull(tuple, Anum_pg_index_indpred, NULL);
	ReleaseSysCache(tuple);
	return serves;
}

/* A pass would not wait for whoever has locked an index, so neither do we. */
static Relation
open_if_usable(Oid id)
{
	Relation index;

	if (ReindexIsProcessingIndex(id) || !ConditionalLockRelationOid(id, AccessShareLock))
		return NULL;
	index = index_open(id, NoLock);

	/* A new index may lack the old versions in HOT chains that our snapshot still sees. */
	if (index->rd_rel->relam == BTREE_AM_OID &&
		(!index->rd_index->indcheckxmin ||
		 TransactionIdPrecedes(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data),
							   TransactionXmin)))
		return index;
	index_close(index, NoLock);
	return NULL;
}

static int
compare_routes(const ListCell *first, const ListCell *second)
{
	double a = ((const HwcRoute *) lfirst(first))->total_ns;
	double b = ((const HwcRoute *) lfirst(second))->total_ns;

	return (a > b) - (a < b);
}

/* A join on one integer sends two filters with the same keys. */
static bool
is_repeated(const HwcRoute *route, List *routes)
{
	ListCell *cell;

	foreach(cell, routes)
	{
		const HwcRoute *other = lfirst(cell);

		if (other->index == route->index && other->ncolumns == route->ncolumns &&
			other->filter->build_rows == route->filter->build_rows)
			return true;
	}
	return false;
}

List *
hwc_routes_open(HwcNode *scan, const HwcRelationSize *table)
{
	List *indexes = RelationGetIndexList(scan->css.ss.ss_currentRelation);
	List *routes = NIL;
	HwcKeyFilter *filter;
	const int *positions;
	int next = 0;
	ListCell *cell;

	while ((filter = hwc_key_filters_next_listable(scan->output.key_filters, &next, &positions)))
		foreach(cell, indexes)
		{
			HwcRoute route = {.filter = filter};

			if (!may_serve(lfirst_oid(cell), filter, positions) ||
				(route.index = open_if_usable(lfirst_oid(cell))) == NULL)
				continue;
			if (!match_columns(scan, positions, &route) || is_repeated(&route, routes))
			{
				index_close(route.index, NoLock);
				continue;
			}
			price(&route, table);
			routes = lappend(routes, memcpy(palloc(sizeof(route)), &route, sizeof(route)));
		}
	list_sort(routes, compare_routes);
	return routes;
}

void
hwc_routes_close(List *routes)
{
	ListCell *cell;

	foreach(cell, routes)
		index_close(((HwcRoute *) lfirst(cell))->index, NoLock);
}

int
hwc_route_keys(const HwcRoute *route, Datum **values)
{
	HwcKeyFilter *filter = route->filter;
	int width = count_keys(filter);
	Size bytes = sizeof(Datum) * filter->build_rows * (width + route->ncolumns);
	Datum *listed;
	int nlisted;
	int count = 0;

	if (bytes > Min(work_mem * (Size) 1024, MaxAllocSize))
		return -1;
	listed = palloc(sizeof(Datum) * filter->build_rows * width);
	*values = palloc(sizeof(Datum) * filter->build_rows * route->ncolumns);
	nlisted = filter->list_keys(filter, listed);

	for (int row = 0; row < nlisted; row++)
	{
		bool fits = true;

		for (int c = 0; c < route->ncolumns; c++)
		{
			Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(route->index), c);
			HwcRouteColumn column = route->columns[c];
			Datum value = column.key < 0 ? column.value : listed[row * width + column.key];

			/* The index would expand such a key for each comparison. */
			if (attribute->attlen == -1 && hwc_is_toasted(value))
				return -1;
			fits &= !attribute->attbyval || hwc_sign_extend(value, attribute->attlen) == value;
			(*values)[count * route->ncolumns + c] = value;
		}
		count += fits;
	}
	pfree(listed);
	return count;
}
