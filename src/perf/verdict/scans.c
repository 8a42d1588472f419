/*
 * scans.c
 *	  Finds scans that read far more of a table than the query needs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "optimizer/plancat.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "node/operator.h"
#include "perf/verdict/conditions.h"

/* A filter that hides a column must remove so many rows for each that it keeps. */
#define SELECTIVE 20

/* An index spares a scan's time, less about this much for each row that it finds. */
#define INDEXED_ROW_NS 300

/* A table is bloated if its rows would fit into this share of its pages, of which it has many. */
#define BLOATED_SHARE 0.3
#define MANY_PAGES 500

static char *
say_removed(const HwcNodeReport *scan)
{
	double removed = scan->removed_by_filter;

	return psprintf("its filter keeps %s of %s rows",
					hwc_format_count(Max(scan->actual.examined - removed, scan->actual.rows)),
					hwc_format_count(scan->actual.examined));
}

bool
hwc_find_hidden_column(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	double removed = node->removed_by_filter;
	List *keys;
	ListCell *cell;

	if (removed < HWC_MANY_ROWS || removed < SELECTIVE * (node->actual.examined - removed))
		return false;
	keys = hwc_search_keys(node);
	foreach(cell, keys)
	{
		const HwcSearchKey *key = lfirst(cell);
		const char *column;

		if (key->is_column || !key->is_filter || key->search > HWC_SEARCH_RANGE ||
			!hwc_column_is_indexed(hwc_table_of(node), key->column))
			continue;
		column =
			quote_identifier(get_attname(RelationGetRelid(hwc_table_of(node)), key->column, false));
		finding->ns = node->own_ns;
		finding->evidence = psprintf("%s, and %s cannot use the index on %s", say_removed(node),
									 hwc_abridge(key->text), column);
		finding->sql = key->is_immutable ? hwc_propose_index(node) : NULL;
		finding->advice = psprintf("Compare %s itself with a value or a range of its own type%s",
								   column, finding->sql ? ", or index the expression" : "");
		return true;
	}
	return false;
}

bool
hwc_find_missing_index(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	finding->sql = hwc_propose_index(node);
	finding->ns = node->own_ns - INDEXED_ROW_NS * (node->actual.examined - node->removed_by_filter);
	finding->evidence = say_removed(node);
	finding->advice = "Add an index (CONCURRENTLY, if the table is being written to)";
	return finding->sql != NULL;
}

bool
hwc_find_heap_fetches(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	double fetches = hwc_explained_number(node, "Heap Fetches");

	if (fetches < HWC_MANY_ROWS || node->relation == NULL)
		return false;

	/* A visit to the table costs about as much as three index entries, and one search as ten. */
	finding->ns =
		node->own_ns * 3 * fetches /
		(3 * fetches + node->actual.examined + (node->batched ? 0 : 10 * node->actual.loops));
	finding->evidence = psprintf("it makes %s heap fetches, for pages that are not all-visible",
								 hwc_format_count(fetches));
	finding->advice = "Vacuum the table, and have autovacuum visit it more often";
	finding->sql = psprintf("VACUUM %s;", node->relation);
	return true;
}

static double
table_count(PGFunction counter, Relation table)
{
	return (double) DatumGetInt64(
		DirectFunctionCall1(counter, ObjectIdGetDatum(RelationGetRelid(table))));
}

/* The cumulative statistics follow deletions, but are of no use soon after they were reset. */
static double
live_rows(Relation table)
{
	double live = table_count(pg_stat_get_live_tuples, table);
	double counted = table->rd_rel->reltuples;

	return live + table_count(pg_stat_get_dead_tuples, table) >= counted / 2 ? live : counted;
}

static bool
has_known_widths(Relation table)
{
	for (int a = 0; a < RelationGetNumberOfAttributes(table); a++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), a);

		if (!column->attisdropped && column->attlen < 0 &&
			get_attavgwidth(RelationGetRelid(table), column->attnum) == 0)
			return false;
	}
	return true;
}

bool
hwc_find_bloat(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	Relation table = hwc_table_of(node);
	double bytes;
	double rows;
	double needed;

	if (table == NULL || hwc_kind_of(node->state->plan) != T_SeqScan || node->actual.loops == 0)
		return false;
	bytes = (double) RelationGetNumberOfBlocks(table) * BLCKSZ;
	if (bytes < MANY_PAGES * BLCKSZ || !has_known_widths(table))
		return false;
	rows = Max(live_rows(table), node->actual.examined /
									 (node->state->plan->parallel_aware ? 1 : node->actual.loops));
	needed = rows *
			 (double) (MAXALIGN(SizeofHeapTupleHeader) + sizeof(ItemIdData) +
					   MAXALIGN(get_relation_data_width(RelationGetRelid(table), NULL))) *
			 100 / RelationGetFillFactor(table, HEAP_DEFAULT_FILLFACTOR);
	if (needed > BLOATED_SHARE * bytes)
		return false;
	finding->ns = node->own_ns * (1 - needed / bytes);
	finding->evidence =
		psprintf("the table takes %s, and its %s rows need about %s", hwc_format_bytes(bytes),
				 hwc_format_count(rows), hwc_format_bytes(needed));
	finding->advice = "Rewrite the table, which locks it meanwhile (pg_repack does not)";
	finding->sql = psprintf("VACUUM FULL %s;", node->relation);
	return true;
}
