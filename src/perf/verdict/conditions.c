/*
 * conditions.c
 *	  Takes a scan's conditions apart, and proposes an index for them.
 *
 * A run shows only what all conditions remove together.  So an index is proposed if it serves all
 * of them, or if the statistics say that its columns have many values.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/sysattr.h"
#include "catalog/pg_statistic.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "inspect/inspect.h"
#include "ops/bitmap_scan/bitmap_scan.h"
#include "ops/index_scan/index_scan.h"
#include "perf/verdict/conditions.h"

/* An index pays off if the scan keeps at most one row in so many. */
#define SELECTIVE 50

static Index
scanned_entry(const HwcNodeReport *scan)
{
	return ((const Scan *) scan->state->plan)->scanrelid;
}

static List *
filter_of(const HwcNodeReport *scan)
{
	return scan->batched ? hwc_node_filter(hwc_node_of(scan->state)) : scan->state->plan->qual;
}

static List *
index_conditions_of(const HwcNodeReport *scan)
{
	const Plan *plan = scan->state->plan;

	if (IsA(plan, IndexScan))
		return ((const IndexScan *) plan)->indexqualorig;
	if (IsA(plan, BitmapHeapScan))
		return ((const BitmapHeapScan *) plan)->bitmapqualorig;
	if (hwc_operator_of(plan) == &hwc_index_scan_operator)
		return hwc_index_scan_plan(hwc_node_of(scan->state))->shown;
	if (hwc_operator_of(plan) == &hwc_bitmap_scan_operator)
		return hwc_bitmap_scan_plan(hwc_node_of(scan->state))->recheck;
	return NIL;
}

Bitmapset *
hwc_tested_columns(const HwcNodeReport *scan)
{
	return hwc_attributes_of((Node *) list_make2(filter_of(scan), index_conditions_of(scan)),
							 (int) scanned_entry(scan));
}

/* Does it need more than the plain columns of the table's row? */
static bool
looks_beyond_row(Node *node, const HwcNodeReport *scan)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varno != (int) scanned_entry(scan) || ((Var *) node)->varattno <= 0;
	return IsA(node, Param) || IsA(node, SubPlan) ||
		   expression_tree_walker(node, looks_beyond_row, (void *) scan);
}

static Node *
refer_to_first_entry(Node *node, void *context)
{
	const Var *var = (const Var *) node;

	if (node && IsA(node, Var))
		return (Node *) makeVar(1, var->varattno, var->vartype, var->vartypmod, var->varcollid, 0);
	return expression_tree_mutator(node, refer_to_first_entry, context);
}

static bool
classify_operator(Oid operator, Oid key_type, HwcSearch *search)
{
	Oid family = lookup_type_cache(key_type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	int strategy = OidIsValid(family) ? get_op_opfamily_strategy(operator, family) : 0;

	switch (get_opcode(operator))
	{
		case F_TEXTLIKE:
		case F_TEXTICLIKE:
		case F_TEXTREGEXEQ:
		case F_TEXTICREGEXEQ:
			*search = HWC_SEARCH_PATTERN;
			return true;
		case F_ARRAYCONTAINS:
		case F_ARRAYOVERLAP:
		case F_JSONB_CONTAINS:
		case F_JSONB_EXISTS:
		case F_TS_MATCH_VQ:
			*search = HWC_SEARCH_CONTAINS;
			return true;
		default:
			*search = strategy == BTEqualStrategyNumber ? HWC_SEARCH_EQUAL : HWC_SEARCH_RANGE;
			return strategy != 0;
	}
}

/* The side of the condition that an index could hold, or NULL. */
static Node *
searched_side(Node *condition, HwcSearch *search)
{
	List *args;
	Oid operator;
	Node *key;
	bool commuted;

	if (IsA(condition, OpExpr))
	{
		args = ((OpExpr *) condition)->args;
		operator=((OpExpr *) condition)->opno;
	}
	else if (IsA(condition, ScalarArrayOpExpr) && ((ScalarArrayOpExpr *) condition)->useOr)
	{
		args = ((ScalarArrayOpExpr *) condition)->args;
		operator=((ScalarArrayOpExpr *) condition)->opno;
	}
	else
		return NULL;
	if (list_length(args) != 2 || contain_volatile_functions(condition))
		return NULL;

	commuted = contain_var_clause(lsecond(args));
	key = commuted ? lsecond(args) : linitial(args);
	if (commuted == contain_var_clause(linitial(args)) ||
		!classify_operator(operator, exprType(key), search) ||
		(commuted && (*search > HWC_SEARCH_RANGE || !IsA(condition, OpExpr))))
		return NULL;
	while (IsA(key, RelabelType))
		key = (Node *) ((RelabelType *) key)->arg;
	return key;
}

static List *
add_keys(List *keys, const HwcNodeReport *scan, List *conditions, bool is_filter)
{
	Relation table = hwc_table_of(scan);
	List *context = deparse_context_for(RelationGetRelationName(table), RelationGetRelid(table));
	ListCell *cell;

	foreach(cell, conditions)
	{
		HwcSearchKey *key = palloc0(sizeof(HwcSearchKey));
		Node *side = searched_side(lfirst(cell), &key->search);
		int column;

		if (side == NULL || looks_beyond_row(side, scan))
			continue;
		if (bms_get_singleton_member(hwc_attributes_of(side, (int) scanned_entry(scan)), &column))
			key->column = (AttrNumber) column;
		key->is_column = IsA(side, Var);
		key->is_immutable = !contain_mutable_functions(side);
		key->is_filter = is_filter;
		key->text = deparse_expression(refer_to_first_entry(side, NULL), context, false, false);
		if (!key->is_column)
			key->text = psprintf("(%s)", key->text);
		keys = lappend(keys, key);
	}
	return keys;
}

List *
hwc_search_keys(const HwcNodeReport *scan)
{
	if (hwc_table_of(scan) == NULL)
		return NIL;
	return add_keys(add_keys(NIL, scan, index_conditions_of(scan), false), scan, filter_of(scan),
					true);
}

bool
hwc_column_is_indexed(Relation table, AttrNumber column)
{
	bool found = false;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));
		Form_pg_index index;

		if (tuple == NULL)
			continue;
		index = (Form_pg_index) GETSTRUCT(tuple);
		found |= column > 0 && index->indisvalid && index->indkey.values[0] == column &&
				 heap_attisnull(tuple, Anum_pg_index_indpred, NULL);
		ReleaseSysCache(tuple);
	}
	return found;
}

/* 1 if that is not known. */
static double
distinct_values(Relation table, const HwcSearchKey *key)
{
	HeapTuple tuple =
		SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(RelationGetRelid(table)),
						Int16GetDatum(key->is_column ? key->column : 0), BoolGetDatum(false));
	double values;

	if (tuple == NULL)
		return 1;
	values = ((Form_pg_statistic) GETSTRUCT(tuple))->stadistinct;
	ReleaseSysCache(tuple);
	return Max(values < 0 ? -values * table->rd_rel->reltuples : values, 1);
}

static List *
add_once(List *texts, const char *text)
{
	ListCell *cell;

	foreach(cell, texts)
		if (strcmp(lfirst(cell), text) == 0)
			return texts;
	return lappend(texts, (void *) text);
}

/* The column by which an index scan without conditions orders its rows, or NULL. */
static const char *
ordering_column(const HwcNodeReport *scan)
{
	const Plan *plan = scan->state->plan;
	Oid index = InvalidOid;
	HeapTuple tuple;
	AttrNumber column;

	if (IsA(plan, IndexScan) && ((const IndexScan *) plan)->indexorderby == NIL)
		index = ((const IndexScan *) plan)->indexid;
	else if (hwc_operator_of(plan) == &hwc_index_scan_operator)
		index = hwc_index_scan_plan(hwc_node_of(scan->state))->index;
	tuple = index_conditions_of(scan) ? NULL : SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
	if (tuple == NULL)
		return NULL;
	column = ((Form_pg_index) GETSTRUCT(tuple))->indkey.values[0];
	ReleaseSysCache(tuple);
	return column > 0
			   ? quote_identifier(get_attname(RelationGetRelid(hwc_table_of(scan)), column, false))
			   : NULL;
}

/* The equalities come first, and then one range, or else the order that the query needs. */
static char *
propose_btree(const HwcNodeReport *scan, List *keys)
{
	Relation table = hwc_table_of(scan);
	const HwcSearchKey *range = NULL;
	const HwcSearchKey *last = NULL;
	List *columns = NIL;
	int served = 0;
	double values = 1;
	ListCell *cell;

	foreach(cell, keys)
	{
		const HwcSearchKey *key = lfirst(cell);

		if (!key->is_immutable || key->search > HWC_SEARCH_RANGE)
			continue;
		if (key->search == HWC_SEARCH_EQUAL)
		{
			columns = add_once(columns, key->text);
			values *= key->is_filter ? distinct_values(table, key) : 1;
		}
		else if (range == NULL || strcmp(range->text, key->text) == 0)
			range = key;
		else
			continue;
		served += key->is_filter;
		last = key;
	}
	if (served == 0 || (served < list_length(filter_of(scan)) && values < SELECTIVE))
		return NULL;
	if (range || ordering_column(scan))
		columns = add_once(columns, range ? range->text : ordering_column(scan));
	if (list_length(columns) == 1 && last->is_column && hwc_column_is_indexed(table, last->column))
		return NULL;
	return psprintf("CREATE INDEX ON %s (%s);", hwc_name_of_whole_table(table),
					hwc_join_words(columns, ", "));
}

static char *
propose_gin(const HwcNodeReport *scan, const HwcSearchKey *key)
{
	bool trigrams = key->search == HWC_SEARCH_PATTERN;

	if (key->search < HWC_SEARCH_CONTAINS || !key->is_immutable || !key->is_filter)
		return NULL;
	return psprintf("%sCREATE INDEX ON %s USING gin (%s%s);",
					trigrams ? "CREATE EXTENSION IF NOT EXISTS pg_trgm; " : "",
					hwc_name_of_whole_table(hwc_table_of(scan)), key->text,
					trigrams ? " gin_trgm_ops" : "");
}

char *
hwc_propose_index(const HwcNodeReport *scan)
{
	double removed = scan->removed_by_filter;
	List *keys;
	char *sql;

	/* A scan that reads a few rows at a time would have as many searches in any other index. */
	if (removed < HWC_MANY_ROWS || removed < SELECTIVE * scan->actual.loops ||
		removed < SELECTIVE * (scan->actual.examined - removed))
		return NULL;
	keys = hwc_search_keys(scan);
	sql = propose_btree(scan, keys);
	if (sql == NULL && keys != NIL && list_length(filter_of(scan)) == 1)
		sql = propose_gin(scan, llast(keys));
	return sql;
}
