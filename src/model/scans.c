/*
 * scans.c
 *	  Formulas for scans of tables, indexes and functions.
 *
 * A page that is visited out of order costs several cache misses before any
 * tuple is read: its entry in the buffer table, its descriptor and its header.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/guc.h"

#include "inspect/inspect.h"
#include "model/walk.h"

/* The buffer table's entry and the descriptor together, for each page. */
#define BUFFER_HEADER_BYTES 128

/* Of a binary search in a leaf page: a few in the line pointers, the rest in entries. */
#define LEAF_SEARCH_MISSES 6

/* The same where the search starts near the key. */
#define GUESSED_SEARCH_MISSES 5

/* The kernel maps this many buffers into a process at a time. */
#define PAGES_PER_FAULT 8

typedef struct Columns
{
	Bitmapset *used;
	int last;
} Columns;

static bool
find_columns(Node *node, Columns *columns)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Var))
		return expression_tree_walker(node, find_columns, columns);
	if (((Var *) node)->varattno > 0)
	{
		columns->used = bms_add_member(columns->used, ((Var *) node)->varattno);
		columns->last = Max(columns->last, ((Var *) node)->varattno);
	}
	return false;
}

bool
hwc_returns_whole_tuples(const HwcPredictor *predictor, const Plan *plan)
{
	List *outputs = plan->targetlist;
	ListCell *cell;

	if (IsA(plan, Append) && ((const Append *) plan)->appendplans != NIL)
		return hwc_returns_whole_tuples(predictor, llast(((const Append *) plan)->appendplans));
	if (hwc_is_batched(plan) && ((const Scan *) plan)->scanrelid > 0)
		outputs = ((const CustomScan *) plan)->custom_scan_tlist;
	else if (!IsA(plan, SeqScan) && !IsA(plan, IndexScan) && !IsA(plan, BitmapHeapScan))
		return false;
	foreach(cell, outputs)
	{
		const Var *column = (const Var *) lfirst_node(TargetEntry, cell)->expr;

		if (!IsA(column, Var) || column->varattno != foreach_current_index(cell) + 1)
			return false;
	}
	return list_length(outputs) ==
		   hwc_table_size(predictor, ((const Scan *) plan)->scanrelid).columns;
}

/* Takes tuples apart for the filter, and those that pass for the target list. */
static void
extract_columns(HwcWork *work, double examined)
{
	bool stays_whole =
		work->request.packed && hwc_returns_whole_tuples(work->predictor, work->plan);
	Columns filter = {0};
	Columns all;
	double values;

	find_columns((Node *) hwc_work_filter(work), &filter);
	all = (Columns){bms_copy(filter.used), filter.last};
	find_columns((Node *) hwc_work_outputs(work), &all);

	if (work->batched)
	{
		/* Columns on the way to a wanted one are stepped over, which is about half the work. */
		double first = (bms_num_members(filter.used) + filter.last) / 2.0;

		values =
			examined * first + work->rows * ((bms_num_members(all.used) + all.last) / 2.0 - first);
		hwc_formula_execute(work->formula, values, "values", HWC_FIG_BATCH_COLUMN);

		/* The parent has to measure the values and make a tuple of them again. */
		if (stays_whole)
			hwc_formula_execute(work->formula, 2 * work->rows * bms_num_members(all.used),
								"columns", HWC_FIG_COLUMN);
	}
	else
	{
		values = examined * filter.last + (stays_whole ? 0 : work->rows * (all.last - filter.last));
		hwc_formula_execute(work->formula, values, "columns", HWC_FIG_COLUMN);
	}
	hwc_predict_output(work, examined);
}

/* A worker is a new process, and has to fault in the shared buffers that it touches. */
static void
map_pages(HwcWork *work, const HwcRelationSize *relation, double faults)
{
	double processes = work->request.processes;
	double mappings = Min(relation->pages, NBuffers) / PAGES_PER_FAULT;
	const char *huge_pages =
		processes > 1 ? GetConfigOption("huge_pages_status", true, false) : "on";

	if (huge_pages == NULL || strcmp(huge_pages, "on") != 0)
		hwc_formula_add(
			work->formula, (1 - processes) * mappings * expm1(-faults / processes / mappings),
			"page faults", work->formula->figures[HWC_FIG_PAGE_FAULT], HWC_CAUSE_PAGE_FAULTS);
}

/* What does not fit in shared buffers is taken to come from the kernel's cache. */
static void
visit_pages(HwcWork *work, const HwcRelationSize *relation, double pages)
{
	hwc_formula_execute(work->formula, pages, "pages", HWC_FIG_BUFFER);
	if (work->predictor->prediction->pages)
		*work->predictor->prediction->pages +=
			Min(pages, relation->pages * (1 - relation->unvisited));
	if (work->actual == NULL)
		hwc_formula_read(work->formula,
						 pages * (1 - hwc_share(NBuffers, relation->pages)) * BLCKSZ);
}

static void
count_actual_reads(HwcWork *work)
{
	if (work->actual)
		hwc_formula_read(work->formula, work->actual->pages_read * BLCKSZ);
}

/* How often the processes together go through the node's whole input. */
static double
passes(const HwcWork *work)
{
	return work->request.loops / (work->plan->parallel_aware ? work->request.processes : 1);
}

static void
scan_table(HwcWork *work, HwcFigure per_tuple)
{
	HwcRelationSize table = hwc_table_size(work->predictor, ((Scan *) work->plan)->scanrelid);
	double tuples = work->actual ? work->actual->examined
								 : passes(work) * work->request.fraction * table.tuples;
	double pages = tuples / table.tuples * table.pages;

	hwc_formula_execute(work->formula, tuples, "tuples", per_tuple);
	visit_pages(work, &table, pages);
	map_pages(work, &table, pages / PAGES_PER_FAULT);
	count_actual_reads(work);
	hwc_formula_stream(work->formula, pages * BLCKSZ, table.pages * BLCKSZ);
	hwc_formula_random(work->formula, 2 * pages, table.pages * BLCKSZ, HWC_ACCESS_DEPENDENT);
	extract_columns(work, tuples);
}

void
hwc_predict_seq_scan(HwcWork *work)
{
	scan_table(work, HWC_FIG_SCAN_ROW);
}

void
hwc_predict_batch_scan(HwcWork *work)
{
	scan_table(work, HWC_FIG_BATCH_SCAN_ROW);
}

/* Of so many visits, those that find a page which the previous visit did not leave cached. */
static double
cold_visits(double visits, double pages, double in_order)
{
	return in_order * Min(visits, pages) + (1 - in_order) * visits;
}

static void
search_index(HwcWork *work, const HwcRelationSize *index, double entries, HwcAccess access)
{
	double searches = work->request.loops;
	double in_order = work->request.keys_in_order;
	double per_page = Max(index->tuples / index->pages, 2);
	double levels = 1 + ceil(log(index->pages) / log(Max(per_page, 100)));
	double leaves = entries / per_page;
	double cold = cold_visits(searches, index->pages, in_order);

	map_pages(work, index, cold + leaves / PAGES_PER_FAULT);
	hwc_formula_stream(work->formula, leaves * BLCKSZ, index->pages * BLCKSZ);
	if (access == HWC_ACCESS_PREFETCHED)
	{
		hwc_formula_execute(work->formula, searches, "index searches", HWC_FIG_BATCH_INDEX_SEARCH);
		visit_pages(work, index, cold + leaves);
		hwc_formula_random(work->formula, 2 * cold * GUESSED_SEARCH_MISSES, index->pages * BLCKSZ,
						   access);
		return;
	}

	hwc_formula_execute(work->formula, searches, "index searches", HWC_FIG_INDEX_SEARCH);
	hwc_formula_execute(work->formula, searches * (levels - 1), "pages", HWC_FIG_BUFFER);
	visit_pages(work, index, searches + leaves);
	hwc_formula_mispredict(work->formula,
						   searches * (1 - in_order) * log2(Max(index->tuples, 2)) / 2);
	hwc_formula_random(work->formula, cold * LEAF_SEARCH_MISSES, index->pages * BLCKSZ, access);
	hwc_formula_random(work->formula, cold * LEAF_SEARCH_MISSES,
					   index->pages * (BLCKSZ / per_page + BUFFER_HEADER_BYTES), access);
}

static void
fetch_tuples(HwcWork *work, const HwcRelationSize *table, double pages, double tuples)
{
	bool overlaps = work->batched && (work->request.looks_up || pages >= 2 * work->request.loops);
	HwcAccess access = overlaps ? HWC_ACCESS_PREFETCHED : HWC_ACCESS_DEPENDENT;
	double bytes = table->pages * BLCKSZ;

	visit_pages(work, table, pages);
	map_pages(work, table, pages);
	hwc_formula_random(work->formula, (work->batched ? 1 : 3) * pages,
					   table->pages * BUFFER_HEADER_BYTES, access);

	/* The page's header, a line pointer and the first tuple; further tuples are near by. */
	hwc_formula_random(work->formula, 3 * pages, bytes, access);
	hwc_formula_stream(work->formula, tuples * bytes / table->tuples, bytes);

	/* A prefetch still has to wait for the page tables. */
	if (overlaps)
		hwc_formula_translate(work->formula, 2 * pages, bytes);
}

/* The entries that the index conditions select, which the plan gives only after the filter. */
static double
index_entries(const HwcWork *work, Oid index, const HwcRelationSize *table, List *conditions)
{
	const Plan *plan = work->plan;
	double matches;
	double affordable;

	if (work->actual || hwc_work_filter(work) == NIL)
		return hwc_predict_examined(work);
	matches = hwc_index_matches(index, table, conditions);
	if (matches >= 0)
		return Max(work->rows, passes(work) * work->request.fraction * matches);

	affordable = (plan->total_cost - plan->startup_cost) / Max(cpu_tuple_cost, 1e-6);
	return Max(work->rows, Min(hwc_predict_examined(work),
							   work->request.loops * work->request.fraction * affordable));
}

void
hwc_predict_index_visits(HwcWork *work, Oid index_id, List *conditions, bool index_only,
						 HwcAccess access)
{
	HwcRelationSize table = hwc_table_size(work->predictor, ((Scan *) work->plan)->scanrelid);
	HwcRelationSize index = hwc_index_size(index_id, &table);
	double searches = work->request.loops;
	double in_order = work->request.keys_in_order;
	double entries = index_entries(work, index_id, &table, conditions);
	double clustered = hwc_index_order(index_id, &table);
	double fetches = entries;
	double runs;

	if (index_only)
	{
		fetches = work->actual ? work->actual->heap_fetches : entries * (1 - table.all_visible);
		table.unvisited = table.all_visible;
	}
	runs = cold_visits(Min(searches, fetches), table.pages, in_order);

	search_index(work, &index, entries, access);

	/* Half of either figure is for the entry, and half for its tuple. */
	hwc_formula_execute(work->formula, entries / 2, "index entries",
						access == HWC_ACCESS_PREFETCHED ? HWC_FIG_BATCH_INDEX_ROW
														: HWC_FIG_INDEX_ROW);
	hwc_formula_execute(work->formula, fetches / 2, "index entries",
						work->batched ? HWC_FIG_BATCH_INDEX_ROW : HWC_FIG_INDEX_ROW);
	fetch_tuples(work, &table,
				 clustered * Max(runs, fetches / table.tuples * table.pages) +
					 (1 - clustered) * fetches,
				 fetches);
	count_actual_reads(work);
	hwc_predict_expression(work, (Node *) conditions, searches);
	extract_columns(work, entries);
}

void
hwc_predict_index_scan(HwcWork *work)
{
	const IndexScan *scan = (const IndexScan *) work->plan;

	hwc_predict_index_visits(work, scan->indexid, scan->indexqual, false, HWC_ACCESS_DEPENDENT);
}

void
hwc_predict_index_only_scan(HwcWork *work)
{
	const IndexOnlyScan *scan = (const IndexOnlyScan *) work->plan;

	hwc_predict_index_visits(work, scan->indexid, scan->indexqual, true, HWC_ACCESS_DEPENDENT);
}

void
hwc_predict_bitmap_index_scan(HwcWork *work)
{
	const BitmapIndexScan *scan = (const BitmapIndexScan *) work->plan;
	HwcRelationSize table = hwc_table_size(work->predictor, scan->scan.scanrelid);
	HwcRelationSize index = hwc_index_size(scan->indexid, &table);

	search_index(work, &index, work->rows, HWC_ACCESS_DEPENDENT);
	hwc_formula_execute(work->formula, work->rows, "bitmap entries", HWC_FIG_GROUP_ROW);
	count_actual_reads(work);
}

void
hwc_predict_bitmap_heap_scan(HwcWork *work)
{
	Plan *bitmap = outerPlan(work->plan);
	HwcRelationSize table = hwc_table_size(work->predictor, ((Scan *) work->plan)->scanrelid);
	double bitmaps = Max(passes(work), 1e-9);
	double entries = hwc_predict_child(work, bitmap, hwc_request(work, bitmaps, 1));
	double tuples = work->actual ? work->actual->examined : entries * work->request.fraction;
	double clustered = IsA(bitmap, BitmapIndexScan)
						   ? hwc_index_order(((BitmapIndexScan *) bitmap)->indexid, &table)
						   : 0;
	double scattered_pages = -bitmaps * table.pages * expm1(-tuples / bitmaps / table.pages);
	double dense_pages = Max(Min(bitmaps, tuples), tuples / table.tuples * table.pages);

	hwc_formula_execute(work->formula, bitmaps, "bitmaps", HWC_FIG_INDEX_SEARCH);
	hwc_formula_execute(work->formula, tuples, "tuples",
						work->batched ? HWC_FIG_BATCH_INDEX_ROW : HWC_FIG_INDEX_ROW);
	fetch_tuples(work, &table, clustered * dense_pages + (1 - clustered) * scattered_pages, tuples);
	count_actual_reads(work);
	extract_columns(work, tuples);
}

void
hwc_predict_function_scan(HwcWork *work)
{
	double examined = hwc_predict_examined(work);
	double stored = work->actual ? examined : examined / Max(work->request.fraction, 1e-9);
	double bytes = stored * (work->plan->plan_width + HWC_TUPLE_OVERHEAD);

	/* The function's whole result is stored before the first row is returned. */
	hwc_predict_expression(work, (Node *) ((FunctionScan *) work->plan)->functions,
						   work->request.loops);
	hwc_formula_execute(work->formula, stored + examined, "rows stored or read", HWC_FIG_STORE_ROW);
	if (bytes > work->request.loops * HWC_WORK_MEM_BYTES)
		hwc_formula_spill(work->formula, stored * (work->plan->plan_width + sizeof(Datum)));
	else
		hwc_formula_allocate(work->formula, bytes / Max(work->request.loops, 1),
							 HWC_ACCESS_DEPENDENT);
	hwc_predict_output(work, examined);
}
