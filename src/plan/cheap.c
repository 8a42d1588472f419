/*
 * cheap.c
 *	  Corrects core's cost for two of the planner's precautions, and compares it with the minimum.
 *
 * The planner takes a new table to have ten pages, and any scan to return at least one row.  Both
 * guard against a bad plan, but both make a statement that ends at once look expensive.  A nested
 * loop whose outer side is guessed to have one row errs the other way.  Tiny partitions do not
 * count, however many there are.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_statistic.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "plan/cheap.h"

/* The planner takes a table that has never been vacuumed or analysed to have at least so many. */
#define ASSUMED_PAGES 10

/* ANALYZE reads every row of a table this small, at the default statistics target. */
#define FULLY_SAMPLED_ROWS 30000

/* Up to this cost, some 600 rows, pricing a scan takes longer than batches would save. */
#define TINY_PARTITION_COST 14

/*
 * By how much the assumed size of new tables inflates the cost, if all tables together are small.
 */
static double
cost_inflation(const PlannedStmt *statement)
{
	double inflation = 1;
	double all_pages = 0;
	ListCell *cell;

	foreach(cell, statement->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);
		Relation table;
		BlockNumber pages;

		if (entry->rtekind == RTE_FUNCTION || entry->rtekind == RTE_TABLEFUNC ||
			entry->rtekind == RTE_VALUES || entry->rtekind == RTE_NAMEDTUPLESTORE ||
			entry->self_reference || entry->relkind == RELKIND_FOREIGN_TABLE)
			return 1;
		if (entry->rtekind != RTE_RELATION || entry->relkind != RELKIND_RELATION)
			continue;

		table = table_open(entry->relid, NoLock);
		pages = table->rd_rel->relpages;
		if (table->rd_rel->reltuples < 0)
		{
			pages = RelationGetNumberOfBlocks(table);
			inflation *= (double) ASSUMED_PAGES / Max(pages, 1);
		}
		table_close(table, NoLock);
		all_pages += pages;
		if (all_pages >= ASSUMED_PAGES)
			return 1;
	}
	return inflation;
}

/* Did ANALYZE list every value of the column, and find each in more than one row? */
static bool
has_only_common_values(Oid relid, AttrNumber column)
{
	Relation table = table_open(relid, NoLock);
	double rows = table->rd_rel->reltuples;
	HeapTuple statistics;
	AttStatsSlot common;
	double listed;

	table_close(table, NoLock);
	if (rows < 2 || rows > FULLY_SAMPLED_ROWS)
		return false;
	statistics = SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(relid), Int16GetDatum(column),
								 BoolGetDatum(false));
	if (statistics == NULL)
		return false;

	listed = 0;
	if (get_attstatsslot(&common, statistics, STATISTIC_KIND_MCV, InvalidOid, ATTSTATSSLOT_NUMBERS))
	{
		listed = rows * ((Form_pg_statistic) GETSTRUCT(statistics))->stanullfrac;
		for (int v = 0; v < common.nnumbers && rows * common.numbers[v] > 1.5; v++)
			listed += rows * common.numbers[v];
		free_attstatsslot(&common);
	}
	ReleaseSysCache(statistics);
	return listed > rows - 0.5;
}

/* If ANALYZE listed all of a column's values, an estimate of one row means that none matches. */
bool
hwc_filter_matches_nothing(Oid table, List *conditions, double rows)
{
	const OpExpr *test = list_length(conditions) == 1 ? linitial(conditions) : NULL;
	const Var *column;

	if (rows > 1 || test == NULL || !IsA(test, OpExpr) || !IsA(llast(test->args), Const))
		return false;
	column = linitial(test->args);
	if (IsA(column, RelabelType))
		column = (const Var *) ((const RelabelType *) column)->arg;
	return IsA(column, Var) && has_only_common_values(table, column->varattno);
}

static bool
scan_is_empty(const Scan *scan, const PlannedStmt *statement)
{
	return !scan->plan.parallel_aware &&
		   hwc_filter_matches_nothing(rt_fetch(scan->scanrelid, statement->rtable)->relid,
									  scan->plan.qual, scan->plan.plan_rows);
}

typedef struct Shortcut
{
	bool is_empty;
	Cost saved; /* the part of the node's cost that it will never incur, or that cannot shrink */
} Shortcut;

static Cost
cost_of_tiny_partitions(const Append *append)
{
	Cost cost = 0;
	ListCell *cell;

	foreach(cell, append->appendplans)
	{
		const Plan *member = lfirst(cell);

		if (IsA(member, SeqScan) && member->total_cost <= TINY_PARTITION_COST)
			cost += member->total_cost;
	}
	return cost;
}

/* A join whose input is empty ends at once, and never runs its other side. */
static Shortcut
shortcut_of(Plan *plan, const PlannedStmt *statement)
{
	Shortcut outer;
	Shortcut inner = {0};
	JoinType type;

	check_stack_depth();
	if (IsA(plan, SeqScan))
		return (Shortcut){.is_empty = scan_is_empty((Scan *) plan, statement)};
	if (IsA(plan, Append))
		return (Shortcut){.saved = cost_of_tiny_partitions((Append *) plan)};
	if (outerPlan(plan) == NULL)
		return (Shortcut){0};
	outer = shortcut_of(outerPlan(plan), statement);

	/* A Limit is charged only a part of its child's cost. */
	if (IsA(plan, Limit))
		outer.saved *= Min(plan->total_cost / Max(outerPlan(plan)->total_cost, 1), 1);
	if (innerPlan(plan) != NULL)
		inner = shortcut_of(innerPlan(plan), statement);
	if (!IsA(plan, NestLoop) && !IsA(plan, HashJoin))
		return (Shortcut){IsA(plan, Hash) && outer.is_empty, outer.saved + inner.saved};

	type = ((Join *) plan)->jointype;
	if (IsA(plan, NestLoop) && outer.is_empty)
		return (Shortcut){true, plan->total_cost - outerPlan(plan)->total_cost + outer.saved};
	if (IsA(plan, HashJoin) && inner.is_empty && (type == JOIN_INNER || type == JOIN_SEMI))
		return (Shortcut){true, plan->total_cost - plan->startup_cost + inner.saved};
	return (Shortcut){false, outer.saved + inner.saved};
}

/* Is there a nested loop over two sizeable inputs, which is cheap only if the outer has one row? */
static bool
may_be_quadratic(const Plan *plan)
{
	check_stack_depth();
	if (plan == NULL || plan->total_cost < 2 * HWC_SIZEABLE_INPUT_COST)
		return false;
	if (IsA(plan, NestLoop) && ((const NestLoop *) plan)->nestParams == NIL &&
		outerPlan(plan)->plan_rows <= 1 &&
		Min(outerPlan(plan)->total_cost, innerPlan(plan)->total_cost) >= HWC_SIZEABLE_INPUT_COST &&
		!hwc_plan_returns_one_row(outerPlan(plan)) && !hwc_plan_returns_one_row(innerPlan(plan)))
		return true;
	return may_be_quadratic(outerPlan(plan)) || may_be_quadratic(innerPlan(plan));
}

bool
hwc_is_too_cheap(const PlannedStmt *statement)
{
	Cost cost = statement->planTree->total_cost;

	if (cost < HWC_MIN_STATEMENT_COST && may_be_quadratic(statement->planTree))
		cost = HWC_MIN_STATEMENT_COST;
	if (cost >= HWC_MIN_STATEMENT_COST)
		cost -= shortcut_of(statement->planTree, statement).saved;
	return cost < HWC_MIN_STATEMENT_COST ||
		   cost / cost_inflation(statement) < HWC_MIN_STATEMENT_COST;
}
