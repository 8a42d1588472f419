/*
 * catalog.c
 *	  What the model needs to know of tables and indexes, and a finished plan does not say.
 *
 * Only relations of the plan are opened, and the planner has locked those.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_index.h"
#include "catalog/pg_statistic.h"
#include "optimizer/plancat.h"
#include "parser/parsetree.h"
#include "storage/smgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "model/walk.h"

#define INDEX_ENTRIES_PER_PAGE 300

/* The planner has just measured the table.  Doing so again takes a system call, or three. */
static bool
recall_size(Relation relation, BlockNumber *pages, HwcRelationSize *size)
{
	Form_pg_class class = relation->rd_rel;

	if (relation->rd_smgr == NULL || class->reltuples < 0 || class->relpages == 0)
		return false;
	*pages = relation->rd_smgr->smgr_cached_nblocks[MAIN_FORKNUM];
	size->tuples = (double) class->reltuples / class->relpages * *pages;
	size->all_visible = hwc_share(class->relallvisible, *pages);
	return *pages != InvalidBlockNumber;
}

HwcRelationSize
hwc_table_size(const HwcPredictor *predictor, Index scanrelid)
{
	HwcRelationSize size = {rt_fetch(scanrelid, predictor->statement->rtable)->relid};
	Relation relation = RelationIdGetRelation(size.id);
	BlockNumber pages = 0;

	if (relation != NULL)
	{
		if (!recall_size(relation, &pages, &size))
			estimate_rel_size(relation, NULL, &pages, &size.tuples, &size.all_visible);
		size.columns = RelationGetNumberOfAttributes(relation);
		RelationClose(relation);
	}
	size.tuples = Max(size.tuples, 1);
	size.pages = Max(pages, 1);
	return size;
}

HwcRelationSize
hwc_index_size(Oid index, const HwcRelationSize *table)
{
	HwcRelationSize size = {index, table->tuples, table->tuples / INDEX_ENTRIES_PER_PAGE};
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(index));

	if (tuple != NULL)
	{
		Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);

		if (class->reltuples > 0)
			size = (HwcRelationSize){index, class->reltuples, class->relpages};
		ReleaseSysCache(tuple);
	}
	size.pages = Max(size.pages, 1);
	return size;
}

static HeapTuple
statistics_of(Oid table, AttrNumber column)
{
	return SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(table), Int16GetDatum(column),
						   BoolGetDatum(false));
}

/* The square of the correlation, as the planner uses it. */
double
hwc_stated_order(Oid table, AttrNumber column)
{
	HeapTuple statistics = statistics_of(table, column);
	AttStatsSlot slot;
	double order = 0;

	if (statistics == NULL)
		return 0;
	if (get_attstatsslot(&slot, statistics, STATISTIC_KIND_CORRELATION, InvalidOid,
						 ATTSTATSSLOT_NUMBERS))
	{
		order = slot.nnumbers > 0 ? slot.numbers[0] * slot.numbers[0] : 0;
		free_attstatsslot(&slot);
	}
	ReleaseSysCache(statistics);
	return Min(order, 1);
}

double
hwc_stated_distinct(Oid table, AttrNumber column)
{
	HeapTuple statistics = statistics_of(table, column);
	double distinct;

	if (statistics == NULL)
		return 0;
	distinct = ((Form_pg_statistic) GETSTRUCT(statistics))->stadistinct;
	ReleaseSysCache(statistics);
	return distinct;
}

/* 0 if unknown */
static double
distinct_values(const HwcRelationSize *table, AttrNumber column)
{
	double distinct = hwc_stated_distinct(table->id, column);

	return distinct < 0 ? -distinct * table->tuples : distinct;
}

/* The table's column at a position of the index, from 1; 0 for an expression. */
static AttrNumber
indexed_column(Oid index, int position)
{
	HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
	AttrNumber column = 0;

	if (tuple != NULL)
	{
		Form_pg_index form = (Form_pg_index) GETSTRUCT(tuple);

		if (position >= 1 && position <= form->indnatts)
			column = form->indkey.values[position - 1];
		ReleaseSysCache(tuple);
	}
	return column;
}

static bool
is_unique_on(Oid index, int columns)
{
	HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
	bool unique = false;

	if (tuple != NULL)
	{
		Form_pg_index form = (Form_pg_index) GETSTRUCT(tuple);

		unique = form->indisunique && form->indnkeyatts <= columns;
		ReleaseSysCache(tuple);
	}
	return unique;
}

double
hwc_index_order(Oid index, const HwcRelationSize *table)
{
	return hwc_stated_order(table->id, indexed_column(index, 1));
}

double
hwc_index_first_values(Oid index, const HwcRelationSize *table)
{
	return distinct_values(table, indexed_column(index, 1));
}

double
hwc_index_matches(Oid index, const HwcRelationSize *table, List *conditions)
{
	double independent = table->tuples;
	double dependent = table->tuples;
	ListCell *cell;

	foreach(cell, conditions)
	{
		const OpExpr *condition = lfirst(cell);
		const Var *key = IsA(condition, OpExpr) ? linitial(condition->args) : NULL;
		double distinct;

		if (key == NULL || !IsA(key, Var) || get_oprrest(condition->opno) != F_EQSEL)
			return -1;
		distinct = distinct_values(table, indexed_column(index, key->varattno));
		if (distinct < 1)
			return -1;
		independent /= distinct;
		dependent = Min(dependent, table->tuples / distinct);
	}

	/* Columns that share an index are often related, so take a value between the two extremes. */
	return is_unique_on(index, list_length(conditions))
			   ? 1
			   : sqrt(Max(independent, 1) * Max(dependent, 1));
}

static double
scan_column_order(const HwcPredictor *predictor, const Plan *plan, const Var *var)
{
	const RangeTblEntry *entry = rt_fetch(var->varno, predictor->statement->rtable);
	const HwcOperator *op = hwc_operator_of(plan);

	if (entry->rtekind != RTE_RELATION)
		return 0;
	if (op != NULL && op->ordering_index != NULL)
		return indexed_column(op->ordering_index(plan), 1) == var->varattno;
	if (IsA(plan, IndexScan))
		return indexed_column(((const IndexScan *) plan)->indexid, 1) == var->varattno;
	return hwc_stated_order(entry->relid, var->varattno);
}

double
hwc_column_order(const HwcPredictor *predictor, const Plan *plan, const Expr *expr)
{
	/* Follows the column down the side that drives each join. */
	while (IsA(expr, Var) && ((const Var *) expr)->varattno > 0)
	{
		const Var *var = (const Var *) expr;
		List *source;

		if (!IS_SPECIAL_VARNO(var->varno))
			return scan_column_order(predictor, plan, var);
		if (IsA(plan, IndexOnlyScan))
			return var->varattno == 1;
		if (IsA(plan, Sort))
			return var->varattno == ((const Sort *) plan)->sortColIdx[0];

		if (var->varno == INDEX_VAR && IsA(plan, CustomScan))
			source = ((const CustomScan *) plan)->custom_scan_tlist;
		else if (var->varno == OUTER_VAR && outerPlan(plan) != NULL &&
				 !(IsA(plan, Agg) && ((const Agg *) plan)->aggstrategy != AGG_SORTED))
		{
			plan = outerPlan(plan);
			source = plan->targetlist;
		}
		else
			break;
		if (var->varattno > list_length(source))
			break;
		expr = list_nth_node(TargetEntry, source, var->varattno - 1)->expr;
		if (IsA(expr, Var) && ((const Var *) expr)->varno == INDEX_VAR && IsA(plan, CustomScan) &&
			source != plan->targetlist)
			break;
	}
	return 0;
}

double
hwc_share_of_commonest_value(Oid table, AttrNumber column)
{
	HeapTuple statistics = statistics_of(table, column);
	AttStatsSlot common;
	double share = 0;

	if (statistics == NULL)
		return share;
	if (get_attstatsslot(&common, statistics, STATISTIC_KIND_MCV, InvalidOid, ATTSTATSSLOT_NUMBERS))
	{
		share = common.nnumbers > 0 ? common.numbers[0] : 0;
		free_attstatsslot(&common);
	}
	ReleaseSysCache(statistics);
	return share;
}

double
hwc_share_of_rare_values(Oid table, AttrNumber column)
{
	HeapTuple statistics = statistics_of(table, column);
	AttStatsSlot common;
	double share = 1;

	if (statistics == NULL)
		return share;
	if (get_attstatsslot(&common, statistics, STATISTIC_KIND_MCV, InvalidOid, ATTSTATSSLOT_NUMBERS))
	{
		double distinct = ((Form_pg_statistic) GETSTRUCT(statistics))->stadistinct;

		for (int v = 0; v < common.nnumbers; v++)
			share -= common.numbers[v];
		if (distinct > common.nnumbers)
			share *= distinct / (distinct - common.nnumbers);
		else if (distinct > 0)
			share = distinct * common.numbers[common.nnumbers - 1];
		free_attstatsslot(&common);
	}
	ReleaseSysCache(statistics);
	return share;
}
