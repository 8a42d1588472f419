/*
 * estimates.c
 *	  Finds wrong row estimates that led to a worse plan, and that statistics would mend.
 *
 * Most wrong estimates do no harm, since the plan would be the same anyway.  Two kinds do.  Too few
 * rows make a nested loop look cheap.  Too many make the planner pass an index over.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_statistic_ext.h"
#include "statistics/statistics.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "node/operator.h"
#include "perf/verdict/conditions.h"

#define WRONG_FACTOR 10

/* Statistics are stale once this share of the table has changed, as for autovacuum. */
#define STALE_SHARE 0.1

static double
expected_rows(const HwcNodeReport *scan)
{
	return scan->plan_rows * scan->actual.loops;
}

/* A join's key filter may have dropped some of these rows since. */
static double
matching_rows(const HwcNodeReport *scan)
{
	return Max(scan->actual.examined - scan->removed_by_filter, scan->actual.rows);
}

/* The time of the nested loop above that ran its inner side for far more rows than expected. */
static double
time_of_misled_loop(const HwcNodeReport *scan)
{
	for (const HwcNodeReport *node = scan; node->parent && !node->subplan; node = node->parent)
	{
		const HwcNodeReport *join = node->parent;
		const HwcNodeReport *inner = hwc_input_of(join, 1);

		if (node->actual.rows < WRONG_FACTOR * expected_rows(node))
			break;

		/* hwc's joins change their method when the rows arrive, unless they test every pair. */
		if (inner && (join->tag == T_NestLoop ||
					  (hwc_kind_of(join->state->plan) == T_NestLoop &&
					   join->removed_by_join_filter > WRONG_FACTOR * join->actual.rows)))
			return join->own_ns + hwc_repeated_ns(inner);
	}
	return 0;
}

static bool
passed_index_over(const HwcNodeReport *scan)
{
	List *keys = hwc_search_keys(scan);
	ListCell *cell;

	if (hwc_kind_of(scan->state->plan) != T_SeqScan ||
		expected_rows(scan) < WRONG_FACTOR * matching_rows(scan) ||
		expected_rows(scan) < scan->actual.examined / 100 ||
		matching_rows(scan) > scan->actual.examined / 100)
		return false;
	foreach(cell, keys)
	{
		const HwcSearchKey *key = lfirst(cell);

		if (key->is_column && hwc_column_is_indexed(hwc_table_of(scan), key->column))
			return true;
	}
	return false;
}

/* Fills in the time and the evidence, if the scan's estimate was wrong and that did harm. */
static bool
find_harm(const HwcNodeReport *scan, HwcFinding *finding)
{
	bool was_low = scan->actual.rows > expected_rows(scan);

	if (hwc_table_of(scan) == NULL || scan->actual.loops == 0)
		return false;
	finding->ns = was_low ? time_of_misled_loop(scan) : passed_index_over(scan) ? scan->own_ns : 0;
	finding->evidence =
		psprintf("it returns %s rows where %s were expected, so the planner %s",
				 hwc_format_count(matching_rows(scan)), hwc_format_count(expected_rows(scan)),
				 was_low ? "chose a nested loop" : "passed an index over");
	return finding->ns > 0;
}

/* Why ANALYZE would change the statistics of the scan's table, or NULL. */
static const char *
staleness(const HwcNodeReport *scan)
{
	Relation table = hwc_table_of(scan);
	Datum id = ObjectIdGetDatum(RelationGetRelid(table));
	Bitmapset *columns = hwc_tested_columns(scan);
	double changed = (double) DatumGetInt64(DirectFunctionCall1(pg_stat_get_mod_since_analyze, id));

	for (int column = 0; (column = bms_next_member(columns, column)) > 0;)
		if (!SearchSysCacheExists3(STATRELATTINH, id, Int16GetDatum(column), BoolGetDatum(false)))
			return "missing";
	if (table->rd_rel->reltuples < 0)
		return "missing";

	/* Changes are counted only some time after their commit, but growth shows at once. */
	if (changed > STALE_SHARE * table->rd_rel->reltuples ||
		RelationGetNumberOfBlocks(table) > (1 + STALE_SHARE) * table->rd_rel->relpages)
		return "out of date";
	return NULL;
}

bool
hwc_find_stale_statistics(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	const char *state = find_harm(node, finding) ? staleness(node) : NULL;

	if (state == NULL)
		return false;
	finding->advice = psprintf("The table's statistics are %s", state);
	finding->sql = psprintf("ANALYZE %s;", node->relation);
	return true;
}

static bool
has_joint_statistics(Relation table, const Bitmapset *columns)
{
	bool found = false;
	ListCell *cell;

	foreach(cell, RelationGetStatExtList(table))
	{
		HeapTuple tuple = SearchSysCache1(STATEXTOID, ObjectIdGetDatum(lfirst_oid(cell)));
		const int2vector *keys;
		int covered = 0;

		if (tuple == NULL)
			continue;
		keys = &((Form_pg_statistic_ext) GETSTRUCT(tuple))->stxkeys;
		for (int k = 0; k < keys->dim1; k++)
			covered += bms_is_member(keys->values[k], columns);
		found |= covered == bms_num_members(columns);
		ReleaseSysCache(tuple);
	}
	return found;
}

bool
hwc_find_correlated_columns(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	Bitmapset *columns = NULL;
	List *names = NIL;
	List *keys;
	ListCell *cell;

	/* Joint statistics do nothing for the conditions that a join gives to its inner side. */
	if (!find_harm(node, finding) || staleness(node) ||
		(node->actual.loops > 1 && !node->state->plan->parallel_aware))
		return false;
	keys = hwc_search_keys(node);
	foreach(cell, keys)
	{
		const HwcSearchKey *key = lfirst(cell);

		if (key->is_column && key->search <= HWC_SEARCH_RANGE &&
			!bms_is_member(key->column, columns) && list_length(names) < STATS_MAX_DIMENSIONS)
		{
			columns = bms_add_member(columns, key->column);
			names = lappend(names, (void *) key->text);
		}
	}
	if (list_length(names) < 2 || has_joint_statistics(hwc_table_of(node), columns))
		return false;
	finding->advice = "Tell the planner that these columns depend on each other";
	finding->sql = psprintf(
		"CREATE STATISTICS %s ON %s FROM %s; ANALYZE %s;",
		quote_identifier(psprintf("%s_joint_%d", RelationGetRelationName(hwc_table_of(node)),
								  list_length(RelationGetStatExtList(hwc_table_of(node))) + 1)),
		hwc_join_words(names, ", "), node->relation, node->relation);
	return true;
}
