/*
 * cached.c
 *	  Works out which part of a sequential scan the column cache serves, now or once it is filled.
 *
 * This follows the cache's reader.  A page comes from the cache if that has every column which the
 * scan needs in many pages.  Any other column is fetched from the heap for just the rows that need
 * it, and is not worth filling.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "access/heap/locator.h"
#include "cache/state.h"
#include "inspect/inspect.h"
#include "model/cached.h"
#include "model/walk.h"

/* A column with at most so many distinct values is taken to have a dictionary. */
#define DICTIONARY_VALUES 1000

/* Bounds rule pages out only if the column follows the table's order this closely. */
#define CLUSTERED 0.98

/* Numbers are taken to need half of their width in the cache. */
#define PACKED_SHARE 0.5

/* Filling a string takes as long as filling one integer for every so many bytes. */
#define BYTES_PER_FILLED_VALUE 4

/* A numeric that the cache has rebuilt has a longer header than it has in its tuple. */
bool
hwc_could_tell_cached_values(const PlannedStmt *statement)
{
	return hwc_statement_calls(statement, F_PG_COLUMN_SIZE);
}

HwcOutlook *
hwc_outlook_for(const PlannedStmt *statement)
{
	return hwc_could_tell_cached_values(statement) ? NULL : hwc_outlook_create();
}

static Node *
name_cached_results(Node *node, HwcTableOutlook *outlook)
{
	HwcDerivation derivation;
	AttrNumber attribute;

	if (node == NULL)
		return NULL;
	if (hwc_find_derivation((Expr *) node, &derivation) &&
		(attribute = hwc_outlook_attribute(outlook, &derivation)) != 0)
		return (Node *) makeVar(derivation.column->varno, attribute, exprType(node), -1, InvalidOid,
								0);
	return expression_tree_mutator(node, name_cached_results, outlook);
}

List *
hwc_with_cached_results(HwcCacheView view, Oid table, List *exprs)
{
	const HwcTableOutlook *outlook = view.outlook ? hwc_outlook_table(view.outlook, table) : NULL;

	if (outlook == NULL || !outlook->has_expressions)
		return exprs;
	return (List *) name_cached_results((Node *) exprs, unconstify(HwcTableOutlook *, outlook));
}

/* The column that a condition compares with a value that is the same for all rows, or NULL. */
static const Var *
compared_column(const Node *condition)
{
	List *operands = IsA(condition, OpExpr) ? ((const OpExpr *) condition)->args
					 : IsA(condition, ScalarArrayOpExpr)
						 ? ((const ScalarArrayOpExpr *) condition)->args
					 : IsA(condition, NullTest) ? list_make1(((const NullTest *) condition)->arg)
												: list_make1(unconstify(Node *, condition));
	const Var *column = NULL;
	ListCell *cell;

	foreach(cell, operands)
	{
		Node *operand = lfirst(cell);

		if (IsA(operand, RelabelType))
			operand = (Node *) ((RelabelType *) operand)->arg;
		if (IsA(operand, Var) && column == NULL)
			column = (const Var *) operand;
		else if (IsA(operand, SubPlan) || contain_var_clause(operand))
			return NULL;
	}
	return column;
}

static bool
has_dictionary(Oid table, AttrNumber attribute)
{
	double distinct = hwc_stated_distinct(table, attribute);

	return distinct > 0 && distinct <= DICTIONARY_VALUES;
}

static bool
is_number(Oid type)
{
	return type == NUMERICOID || get_typbyval(type);
}

bool
hwc_is_tested_encoded(const Node *condition, Oid table)
{
	const Var *column = compared_column(condition);

	return column != NULL &&
		   (is_number(column->vartype) || has_dictionary(table, column->varattno));
}

static bool
bounds_can_decide(const Node *condition, Oid table)
{
	const Var *column = IsA(condition, OpExpr) ? compared_column(condition) : NULL;

	if (column == NULL || !is_number(column->vartype))
		return false;
	switch (get_oprrest(((const OpExpr *) condition)->opno))
	{
		case F_EQSEL:
		case F_SCALARLTSEL:
		case F_SCALARLESEL:
		case F_SCALARGTSEL:
		case F_SCALARGESEL:
			return hwc_stated_order(table, column->varattno) >= CLUSTERED;
		default:
			return false;
	}
}

/* Only what all conditions let through is known, so each is given an equal part in that. */
static double
skipped_share(const HwcScanNeeds *needs)
{
	double deciding = 0;
	ListCell *cell;

	foreach(cell, needs->conditions)
		deciding += bounds_can_decide(lfirst(cell), needs->table.id);
	return deciding > 0 ? 1 - pow(needs->passed, deciding / list_length(needs->conditions)) : 0;
}

/* The bytes that a row takes in a cached column.  Attribute 0 stands for the row count. */
static double
row_bytes(const HwcTableOutlook *outlook, const HwcRelationSize *table, AttrNumber attribute)
{
	double page_bytes = hwc_outlook_page_bytes(outlook, attribute);
	Oid type;
	double width;

	if (page_bytes > 0)
		return page_bytes * table->pages / table->tuples;
	if (attribute == 0)
		return sizeof(HwcPageProof) * table->pages / table->tuples;
	if (has_dictionary(table->id, attribute))
		return sizeof(uint16);
	type = get_atttype(table->id, attribute);
	if ((width = get_attavgwidth(table->id, attribute)) == 0)
		width = get_typavgwidth(type, -1);
	return is_number(type) ? PACKED_SHARE * width : width;
}

/* Takes the columns that are not yet cached to be filled, if the cache and the time allow it. */
static void
expect_fill(HwcCacheView view, const HwcTableOutlook *outlook, const HwcRelationSize *table,
			const Bitmapset *columns, HwcCachedFigures *cached)
{
	const double *figures = hwc_figures()->values;
	double bytes = 0;
	double values = 0;
	double reading_ns =
		(outlook->attainable - cached->share) * table->pages * BLCKSZ / figures[HWC_FIG_SEQUENTIAL];

	for (int a = -1; (a = bms_next_member(columns, a)) >= 0;)
	{
		double missing = Max(outlook->attainable - hwc_outlook_share(outlook, (AttrNumber) a), 0);
		double width = row_bytes(outlook, table, (AttrNumber) a);

		bytes += missing * table->tuples * width;
		values += a > 0 ? missing * Max(width / BYTES_PER_FILLED_VALUE, 1) : 0;
	}
	if (reading_ns + values * table->tuples * figures[HWC_FIG_CACHE_FILL] > view.fill_limit_ns ||
		!hwc_outlook_has_room(outlook, bytes))
		return;

	if (view.moment == HWC_CACHE_FILLED)
		cached->share = outlook->attainable;
	else
		cached->filled_values = values;
	for (int a = -1; view.announces_fill && (a = bms_next_member(columns, a)) >= 0;)
		hwc_outlook_want(outlook, (AttrNumber) a,
						 table->tuples * row_bytes(outlook, table, (AttrNumber) a));
}

double
hwc_values_to_fill(const HwcScanNeeds *needs)
{
	Bitmapset *columns = hwc_attributes_of((Node *) list_make2(needs->conditions, needs->outputs),
										   (int) needs->varno);
	double values = 0;

	/* A cached expression has no statistics.  It is taken to be made from a whole tuple. */
	for (int a = -1; (a = bms_next_member(columns, a)) >= 0;)
	{
		double width = a <= needs->table.columns
						   ? get_attavgwidth(needs->table.id, (AttrNumber) a)
						   : needs->table.pages * BLCKSZ / needs->table.tuples / 2;

		values += Max(width / BYTES_PER_FILLED_VALUE, 1);
	}
	return values / Max(bms_num_members(columns), 1);
}

static double
least_share(const HwcTableOutlook *outlook, const Bitmapset *columns)
{
	double least = 1;

	for (int a = -1; least > 0 && (a = bms_next_member(columns, a)) >= 0;)
	{
		double share = hwc_outlook_share(outlook, (AttrNumber) a);

		least = Min(least, share);
	}
	return least;
}

HwcCachedFigures
hwc_cached_figures(HwcCacheView view, const HwcScanNeeds *needs)
{
	const HwcRelationSize *table = &needs->table;
	const HwcTableOutlook *outlook =
		view.outlook ? hwc_outlook_table(view.outlook, table->id) : NULL;
	HwcCachedFigures cached = {0};
	Bitmapset *returned;
	Bitmapset *dense;
	double needed;

	if (outlook == NULL)
		return cached;
	cached.all_visible = outlook->all_visible;
	cached.skipped = skipped_share(needs);

	/* The share of the pages in which some row is returned */
	needed = -expm1(-needs->passed * needs->kept * table->tuples / table->pages);
	returned = hwc_attributes_of((Node *) needs->outputs, (int) needs->varno);
	dense =
		hwc_attributes_of((Node *) list_make2(needs->conditions, needs->keys), (int) needs->varno);
	dense = bms_add_member(dense, 0);
	if (needed * HWC_SPARSE_PAGES > 1)
		dense = bms_add_members(dense, returned);

	cached.share = least_share(outlook, dense);
	if (view.moment != HWC_CACHE_AS_IT_IS && cached.share < outlook->attainable)
		expect_fill(view, outlook, table, dense, &cached);
	if (cached.share == 0)
		return cached;

	cached.fetched = needed;
	if (!hwc_uses_special_columns((Node *) needs->outputs) || hwc_has_locator(needs->outputs))
		cached.fetched *= 1 - least_share(outlook, bms_difference(returned, dense));
	for (int a = -1; (a = bms_next_member(dense, a)) >= 0;)
		cached.row_bytes += row_bytes(outlook, table, (AttrNumber) a);
	return cached;
}
