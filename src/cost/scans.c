/*
 * scans.c
 *	  Formulas for scans of tables, indexes and functions.
 *
 * A page that is visited out of order costs several cache misses before any
 * tuple is read: its entry in the buffer table, its descriptor and its header.
 */
#include "postgres.h"

#include <math.h>

#include "cost/scans.h"
#include "kernel/cpu.h"

/* The buffer table's entry and the descriptor together, for each page. */
#define BUFFER_HEADER_BYTES 128

/* Of a binary search in a leaf page: a few in the line pointers, the rest in entries. */
#define LEAF_SEARCH_MISSES 6

/* The same where the search starts near the key. */
#define GUESSED_SEARCH_MISSES 5

/* The kernel maps this many buffers into a process at a time. */
#define PAGES_PER_FAULT 8

/* Mapping them, and unmapping them while the leader waits for the worker's exit, in plain faults */
#define FAULTS_PER_MAPPING 3

/* Mapping so much of the column cache, and unmapping it, takes as long as one page fault. */
#define CACHED_BYTES_PER_FAULT 16384

/* Loads that are this many bytes apart are no longer fetched ahead at all. */
#define PREFETCHED_GAP 512

/* A worker is a new process, and has to fault in the shared buffers that it touches. */
static void
map_pages(HwcFormula *formula, const HwcScanFigures *scan, const HwcRelationSize *relation,
		  double faults)
{
	double mappings = Min(relation->pages, scan->buffers) / PAGES_PER_FAULT;

	if (!scan->faults_buffers)
		return;
	faults = (1 - scan->processes) * mappings * expm1(-faults / scan->processes / mappings);
	hwc_formula_add(formula, faults, "mappings",
					FAULTS_PER_MAPPING * formula->figures[HWC_FIG_PAGE_FAULT],
					HWC_CAUSE_PAGE_FAULTS);
	formula->page_faults += faults;
}

/* What does not fit in shared buffers is taken to come from the kernel's cache. */
static void
visit_pages(HwcFormula *formula, const HwcScanFigures *scan, const HwcRelationSize *relation,
			double pages)
{
	hwc_formula_execute(formula, pages, "pages", HWC_FIG_BUFFER);
	if (!scan->measured)
		hwc_formula_read(formula, pages * (1 - hwc_share(scan->buffers, relation->pages)) * BLCKSZ);
}

/* The kernel keeps a page once it has come from the disk. */
static void
count_measured_reads(HwcFormula *formula, const HwcScanFigures *scan, double pages, double in_order)
{
	if (!scan->measured)
		return;
	hwc_formula_read(formula, scan->pages_read * BLCKSZ);
	hwc_formula_read_disk(formula, Min(scan->pages_read, pages) * scan->cold_share, in_order);
}

void
hwc_cost_table_scan(HwcFormula *formula, const HwcScanFigures *scan, const HwcRelationSize *table,
					double tuples)
{
	double pages = tuples / table->tuples * table->pages;

	hwc_formula_execute(formula, tuples, "tuples",
						scan->batched ? HWC_FIG_BATCH_SCAN_ROW : HWC_FIG_SCAN_ROW);
	visit_pages(formula, scan, table, pages);
	map_pages(formula, scan, table, pages / PAGES_PER_FAULT);
	count_measured_reads(formula, scan, table->pages, 1);
	hwc_formula_stream(formula, pages * BLCKSZ, table->pages * BLCKSZ);
	hwc_formula_random(formula, 2 * pages, table->pages * BLCKSZ, HWC_ACCESS_DEPENDENT);
}

/*
 * The processor fetches ahead only while loads are close together.  Core goes through a page's
 * tuples twice, for their visibility and for their values, and the first time two loads overlap.
 */
void
hwc_cost_wide_tuples(HwcFormula *formula, const HwcRelationSize *table, double tuples)
{
	double bytes = table->pages * BLCKSZ;
	double gap = Max(bytes / table->tuples - HWC_CACHE_LINE, 0);

	hwc_formula_random(formula, tuples * hwc_share(gap, PREFETCHED_GAP) / 2, bytes,
					   HWC_ACCESS_DEPENDENT);
}

/* Of so many visits, those that find a page which the previous visit did not leave cached. */
static double
cold_visits(double visits, double pages, double in_order)
{
	return in_order * Min(visits, pages) + (1 - in_order) * visits;
}

static void
search_index(HwcFormula *formula, const HwcScanFigures *scan, const HwcRelationSize *index,
			 double entries, HwcAccess access)
{
	double searches = scan->loops;
	double per_page = Max(index->tuples / index->pages, 2);
	double levels = 1 + ceil(log(index->pages) / log(Max(per_page, 100)));
	double leaves = entries / per_page;
	double cold = cold_visits(searches, index->pages, scan->keys_in_order);

	map_pages(formula, scan, index, cold + leaves / PAGES_PER_FAULT);
	hwc_formula_stream(formula, leaves * BLCKSZ, index->pages * BLCKSZ);
	if (access == HWC_ACCESS_PREFETCHED)
	{
		hwc_formula_execute(formula, searches, "index searches", HWC_FIG_BATCH_INDEX_SEARCH);
		visit_pages(formula, scan, index, cold + leaves);
		hwc_formula_random(formula, 2 * cold * GUESSED_SEARCH_MISSES, index->pages * BLCKSZ,
						   access);
		return;
	}

	hwc_formula_execute(formula, searches, "index searches", HWC_FIG_INDEX_SEARCH);
	hwc_formula_execute(formula, searches * (levels - 1), "pages", HWC_FIG_BUFFER);
	visit_pages(formula, scan, index, searches + leaves);
	hwc_formula_mispredict(formula,
						   searches * (1 - scan->keys_in_order) * log2(Max(index->tuples, 2)) / 2);
	hwc_formula_random(formula, cold * LEAF_SEARCH_MISSES, index->pages * BLCKSZ, access);
	hwc_formula_random(formula, cold * LEAF_SEARCH_MISSES,
					   index->pages * (BLCKSZ / per_page + BUFFER_HEADER_BYTES), access);
}

static void
fetch_tuples(HwcFormula *formula, const HwcScanFigures *scan, const HwcRelationSize *table,
			 double pages, double tuples)
{
	bool overlaps = scan->batched && (scan->looks_up || pages >= 2 * scan->loops);
	HwcAccess access = overlaps ? HWC_ACCESS_PREFETCHED : HWC_ACCESS_DEPENDENT;
	double bytes = table->pages * BLCKSZ;

	visit_pages(formula, scan, table, pages);
	map_pages(formula, scan, table, pages);
	hwc_formula_random(formula, (scan->batched ? 1 : 3) * pages, table->pages * BUFFER_HEADER_BYTES,
					   access);

	/* The page's header, a line pointer and the first tuple; further tuples are near by. */
	hwc_formula_random(formula, 3 * pages, bytes, access);
	hwc_formula_stream(formula, tuples * bytes / table->tuples, bytes);

	/* In a large table, the walks of the page tables for a buffer and its header miss the cache. */
	if (scan->measured && bytes > formula->figures[HWC_FIG_LLC_SIZE])
		hwc_formula_random(formula, (overlaps ? 1 : 2) * pages, bytes, HWC_ACCESS_DEPENDENT);

	/* A prefetch still has to wait for the page tables, and a pin for the loads before it. */
	if (overlaps)
	{
		hwc_formula_translate(formula, pages, bytes);
		hwc_formula_random(formula, pages, bytes, HWC_ACCESS_DEPENDENT);
	}
}

void
hwc_cost_cached_scan(HwcFormula *formula, const HwcScanFigures *scan, const HwcRelationSize *table,
					 const HwcCachedFigures *cached, double tuples)
{
	double pages = cached->share * tuples / table->tuples * table->pages;
	double checked = pages * (1 - cached->all_visible);
	double bytes = cached->share * (1 - cached->skipped) * cached->row_bytes;

	hwc_formula_execute(formula, Min(tuples, table->tuples) * cached->filled_values,
						"values filled", HWC_FIG_CACHE_FILL);
	hwc_formula_execute(formula, pages - checked, "cached pages", HWC_FIG_CACHED_PAGE);
	hwc_formula_execute(formula, checked, "pages checked", HWC_FIG_CHECKED_PAGE);
	hwc_formula_stream(formula, tuples * bytes, table->tuples * bytes);
	if (!scan->measured)
		hwc_formula_read(formula, checked * (1 - hwc_share(scan->buffers, table->pages)) * BLCKSZ);
	else
		hwc_formula_random(formula, checked, table->pages * BLCKSZ, HWC_ACCESS_DEPENDENT);
	map_pages(formula, scan, table, checked / PAGES_PER_FAULT);

	if (cached->fetched > 0)
		fetch_tuples(formula, scan, table, pages * cached->fetched, pages * cached->fetched);
	if (scan->processes > 1)
		hwc_formula_add(formula,
						Min(tuples, table->tuples * scan->processes) * bytes *
							(1 - 1 / scan->processes) / CACHED_BYTES_PER_FAULT,
						"page faults", formula->figures[HWC_FIG_PAGE_FAULT], HWC_CAUSE_PAGE_FAULTS);
}

void
hwc_cost_scattered_values(HwcFormula *formula, double rows, double tuples, int columns)
{
	double lines = tuples * sizeof(int32) / HWC_CACHE_LINE;

	hwc_formula_random(formula, Min(rows, lines) * columns, lines * HWC_CACHE_LINE * columns,
					   HWC_ACCESS_PREFETCHED);
}

void
hwc_cost_index_scan(HwcFormula *formula, const HwcScanFigures *scan, const HwcIndexFigures *visits)
{
	const HwcRelationSize *table = &visits->table;
	double runs = cold_visits(Min(scan->loops, visits->fetches), table->pages, scan->keys_in_order);
	double dense_pages = Max(runs, visits->fetches / table->tuples * table->pages);

	search_index(formula, scan, &visits->index, visits->entries, visits->access);

	/* Half of either figure is for the entry, and half for its tuple. */
	hwc_formula_execute(formula, visits->entries / 2, "index entries",
						visits->access == HWC_ACCESS_PREFETCHED ? HWC_FIG_BATCH_INDEX_ROW
																: HWC_FIG_INDEX_ROW);
	hwc_formula_execute(formula, visits->fetches / 2, "index entries",
						scan->batched ? HWC_FIG_BATCH_INDEX_ROW : HWC_FIG_INDEX_ROW);
	fetch_tuples(formula, scan, table,
				 visits->clustered * dense_pages + (1 - visits->clustered) * visits->fetches,
				 visits->fetches);
	count_measured_reads(formula, scan, table->pages + visits->index.pages,
						 scan->loops > 1 ? visits->clustered * scan->keys_in_order
										 : visits->clustered);
}

void
hwc_cost_bitmap_index_scan(HwcFormula *formula, const HwcScanFigures *scan,
						   const HwcRelationSize *index, double entries)
{
	search_index(formula, scan, index, entries, HWC_ACCESS_DEPENDENT);
	hwc_formula_execute(formula, entries, "bitmap entries", HWC_FIG_GROUP_ROW);
	count_measured_reads(formula, scan, index->pages, 0);
}

void
hwc_cost_bitmap_heap_scan(HwcFormula *formula, const HwcScanFigures *scan,
						  const HwcBitmapFigures *bitmap)
{
	const HwcRelationSize *table = &bitmap->table;
	double bitmaps = bitmap->bitmaps;
	double tuples = bitmap->tuples;
	double scattered_pages = -bitmaps * table->pages * expm1(-tuples / bitmaps / table->pages);
	double dense_pages = Max(Min(bitmaps, tuples), tuples / table->tuples * table->pages);

	hwc_formula_execute(formula, bitmaps, "bitmaps", HWC_FIG_INDEX_SEARCH);
	hwc_formula_execute(formula, tuples, "tuples",
						scan->batched ? HWC_FIG_BATCH_INDEX_ROW : HWC_FIG_INDEX_ROW);
	fetch_tuples(formula, scan, table,
				 bitmap->clustered * dense_pages + (1 - bitmap->clustered) * scattered_pages,
				 tuples);
	count_measured_reads(
		formula, scan, table->pages,
		Max(bitmap->clustered, hwc_share(scattered_pages, bitmaps * table->pages)));
}

/* Columns on the way to a wanted one are stepped over, which is about half the work. */
static double
batched_steps(HwcColumnSpan columns)
{
	return (columns.count + columns.last) / 2.0;
}

void
hwc_cost_extraction(HwcFormula *formula, const HwcExtractionFigures *tuples)
{
	double first = tuples->batched ? batched_steps(tuples->filter) : tuples->filter.last;
	double rest = (tuples->batched ? batched_steps(tuples->all) : tuples->all.last) - first;

	if (!tuples->batched)
	{
		hwc_formula_execute(
			formula, tuples->examined * first + (tuples->stays_whole ? 0 : tuples->returned * rest),
			"columns", HWC_FIG_COLUMN);
		return;
	}
	hwc_formula_execute(formula, tuples->examined * first + tuples->returned * rest, "values",
						HWC_FIG_BATCH_COLUMN);

	/* The parent has to measure the values and make a tuple of them again. */
	if (tuples->stays_whole)
		hwc_formula_execute(formula, 2 * tuples->returned * tuples->all.count, "columns",
							HWC_FIG_COLUMN);
}

void
hwc_cost_function_scan(HwcFormula *formula, const HwcFunctionScanFigures *scan)
{
	double bytes = scan->stored * (scan->width + HWC_TUPLE_OVERHEAD);

	hwc_formula_execute(formula, scan->stored + scan->read, "rows stored or read",
						HWC_FIG_STORE_ROW);
	if (bytes > scan->loops * scan->memory)
		hwc_formula_spill(formula, scan->stored * (scan->width + sizeof(Datum)));
	else
		hwc_formula_allocate(formula, bytes / Max(scan->loops, 1), HWC_ACCESS_DEPENDENT);
}
