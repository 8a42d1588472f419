/*
 * memory.c
 *	  Finds work that more memory would spare: work_mem, shared buffers or the column cache.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "cache/outlook.h"
#include "inspect/inspect.h"
#include "node/node.h"
#include "perf/verdict/facts.h"
#include "settings.h"

#define MEGABYTE (1024.0 * 1024.0)

/* Beside its columns, a row in memory has headers and pointers, and a group has states too. */
#define ROW_OVERHEAD 64
#define GROUP_OVERHEAD 192
#define BITMAP_BYTES_PER_PAGE 128

/* Each run of a merge, or partition of a hash, needs a buffer of about this size. */
#define SPILL_BUFFER_BYTES (256 * 1024.0)

/* The share of a scan's work that the column cache typically spares */
#define HEAP_SHARE 0.7

#define WORTH_CACHING_PAGES 1000

/* Memory is taken in powers of two, so a limit that is just enough would not do. */
static char *
set_work_mem(double bytes)
{
	double megabytes = exp2(ceil(log2(Max(Max(1.25 * bytes, 2048.0 * work_mem) / MEGABYTE, 1))));

	return psprintf("SET work_mem = '%.0fMB';", Min(megabytes, MAX_KILOBYTES / 1024));
}

static bool
spills(const HwcReport *report, const HwcNodeReport *node)
{
	return report->ran ? node->spilled : node->prediction.formula.spilled_bytes > 0;
}

/* What one process would hold at a time if it did not spill. */
static double
bytes_to_hold(const HwcReport *report, const HwcNodeReport *node)
{
	const char *build_side = hwc_explained_text(node, "Build Side");
	const HwcNodeReport *held = node;
	bool groups = hwc_kind_of(node->state->plan) == T_Agg;

	if (!groups && hwc_input_of(node, 0))
		held = hwc_input_of(node, hwc_input_of(node, 1) &&
									  !(build_side && strcmp(build_side, "outer") == 0));
	return (report->ran ? held->actual.examined / Max(held->actual.loops, 1) : held->plan_rows) *
		   (held->state->plan->plan_width + (groups ? GROUP_OVERHEAD : ROW_OVERHEAD));
}

/*
 * The share of a node's work, apart from I/O, that is due to spilling.  A sort with one merge pass
 * is no slower than one in memory, and a join only copies its rows once more.
 */
static double
spilling_share(const HwcReport *report, const HwcNodeReport *node)
{
	double memory = work_mem * 1024.0;
	NodeTag kind = hwc_kind_of(node->state->plan);

	if (!report->ran || kind == T_Agg ||
		bytes_to_hold(report, node) / memory > memory / SPILL_BUFFER_BYTES)
		return 0.5;
	return kind == T_Sort ? 0 : 0.2;
}

/* All nodes that spill share one remedy, so the slowest of them gets the finding. */
bool
hwc_find_spill(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	const HwcReport *report = facts->report;
	double written = report->temporary_bytes;
	double needed = 0;
	ListCell *cell;

	if (!spills(report, node))
		return false;
	foreach(cell, report->nodes)
	{
		const HwcNodeReport *other = lfirst(cell);
		double working;
		double io;

		if (!spills(report, other))
			continue;
		if (other->own_ns > node->own_ns ||
			(other->own_ns == node->own_ns && other->number < node->number))
			return false;

		/* The later batches of one of core's hash joins are the work of the Hash's parent. */
		working = other->own_ns - other->spent.of[HWC_IO];
		io = other->spent.of[HWC_IO];
		if (other->tag == T_Hash)
		{
			working += hwc_working_ns(other->parent);
			io += other->parent->spent.of[HWC_IO];
		}
		finding->ns += io + working * spilling_share(report, other);
		needed = Max(needed, bytes_to_hold(report, other));

		/* Aggregates such as count(DISTINCT) hold more than their groups show. */
		if (other->batched && hwc_kind_of(other->state->plan) == T_Agg)
			needed = Max(needed, 2048 * hwc_explained_number(other, "Disk Usage") /
									 Max(other->actual.loops, 1));
		written += report->ran ? 0 : other->prediction.formula.spilled_bytes;
	}
	finding->evidence = psprintf("it does not fit into work_mem, and the query %s %s to temporary "
								 "files",
								 report->ran ? "writes" : "would write", hwc_format_bytes(written));
	finding->advice = "Give this query more memory, which each of its sorts and hashes may take";
	finding->sql = set_work_mem(needed);
	return true;
}

/* Other kinds of index have rows rechecked however much memory there is. */
static bool
uses_only_btrees(const HwcNodeReport *node)
{
	ListCell *cell;

	if (node->tag == T_BitmapIndexScan)
		return ((BitmapIndexScanState *) node->state)->biss_RelationDesc->rd_rel->relam ==
			   BTREE_AM_OID;
	foreach(cell, node->children)
		if (!((HwcNodeReport *) lfirst(cell))->subplan && !uses_only_btrees(lfirst(cell)))
			return false;
	return true;
}

bool
hwc_find_lossy_bitmap(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	double removed = node->removed_by_recheck;

	if (removed < HWC_MANY_ROWS || hwc_kind_of(node->state->plan) != T_BitmapHeapScan ||
		hwc_table_of(node) == NULL || !uses_only_btrees(node))
		return false;
	finding->ns = node->own_ns * removed / (removed + node->actual.rows);
	finding->evidence =
		psprintf("its bitmap does not fit into work_mem, so it rechecks and removes "
				 "%s rows",
				 hwc_format_count(removed));
	finding->advice = "Give this query more memory";
	finding->sql = set_work_mem((double) RelationGetNumberOfBlocks(hwc_table_of(node)) *
								BITMAP_BYTES_PER_PAGE);
	return true;
}

bool
hwc_find_cold_reads(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	Relation table = hwc_table_of(node);
	double buffers = (double) NBuffers * BLCKSZ;
	double bytes = facts->report->bytes_read;

	if (node->spilled || bytes == 0 || (table == NULL && node->tag != T_BitmapIndexScan))
		return false;
	finding->ns = node->spent.of[HWC_IO];
	finding->evidence = psprintf(
		"it waits for reads, and the query reads %s that are not in %s", hwc_format_bytes(bytes),
		table && RelationUsesLocalBuffers(table) ? "temp_buffers" : "shared buffers");
	if (table && RelationUsesLocalBuffers(table))
		finding->advice = "Raise temp_buffers before the connection first uses a temporary table";
	else if (bytes > buffers / 2)
		finding->advice =
			psprintf("Raise shared_buffers, which is %s, or read less", hwc_format_bytes(buffers));
	else if (table && hwc_kind_of(node->state->plan) == T_SeqScan)
	{
		/* A scan of a large table recycles a few buffers, so running it again would not load it. */
		finding->advice = "Load the table into shared buffers";
		finding->sql = psprintf("CREATE EXTENSION IF NOT EXISTS pg_prewarm; SELECT pg_prewarm(%s);",
								quote_literal_cstr(node->relation));
	}
	else
		finding->advice = "Run it again. If it still reads as much, raise shared_buffers";
	return true;
}

static char *
fill_cache(const HwcNodeReport *scan)
{
	Bitmapset *columns = hwc_attributes_of((Node *) hwc_expressions_of(scan),
										   (int) ((Scan *) scan->state->plan)->scanrelid);
	List *names = NIL;

	for (int column = 0; (column = bms_next_member(columns, column)) > 0;)
		names = lappend(names, quote_literal_cstr(get_attname(RelationGetRelid(hwc_table_of(scan)),
															  (AttrNumber) column, false)));
	return psprintf("SELECT hwc_cache(%s%s);", quote_literal_cstr(scan->relation),
					names ? psprintf(", ARRAY[%s]", hwc_join_words(names, ", ")) : "");
}

bool
hwc_find_uncached_table(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	const HwcActual *actual = &node->actual;
	const HwcTableOutlook *outlook;

	if (hwc_table_of(node) == NULL || actual->heap_pages < WORTH_CACHING_PAGES ||
		actual->heap_pages < actual->cached_pages + actual->skipped_pages)
		return false;
	finding->ns = HEAP_SHARE * hwc_working_ns(node) + node->spent.of[HWC_IO];
	finding->evidence = psprintf("it reads %s pages from the heap and not from the column cache",
								 hwc_format_count(actual->heap_pages));
	if (!hwc_cache_enabled)
	{
		finding->advice = "Turn the column cache on";
		finding->sql = "SET hwc.enable_cache = on;";
		return true;
	}
	outlook = node->cache_refusal
				  ? NULL
				  : hwc_outlook_table(hwc_outlook_create(), RelationGetRelid(hwc_table_of(node)));
	if (outlook == NULL || outlook->attainable < 0.5)
		return false;
	if (!hwc_outlook_has_room(outlook, actual->examined * node->state->plan->plan_width / 4))
	{
		finding->advice =
			"The column cache is full. Raise hwc.cache_size; hwc_status() says how far";
		return true;
	}
	finding->advice = "The cache fills by itself from the second scan on, or at once";
	finding->sql = fill_cache(node);
	return true;
}
