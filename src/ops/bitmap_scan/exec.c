/*
 * exec.c
 *	  HwcBitmapScan: fetches the tuples of a bitmap that core's nodes have built.
 *
 * Entries of exact pages that are in shared buffers are collected, and fetched together.  A
 * page that is lossy, or that comes from the read-ahead, is fetched by itself while it is pinned.
 * As in core, the index conditions are checked again only on pages where the bitmap asks for it.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/tidbitmap.h"
#include "pgstat.h"

#include "access/heap/read_ahead.h"
#include "node/explain.h"
#include "node/input.h"
#include "ops/bitmap_scan/bitmap_scan.h"
#include "ops/index_scan/tuple_scan.h"

enum
{
	STAT_RECHECK_REMOVED
};

typedef struct BitmapPage
{
	BlockNumber block;
	Buffer buffer; /* if the read-ahead has pinned it */
	bool recheck;
	int noffsets; /* -1 if it is lossy */
	OffsetNumber offsets[MaxHeapTuplesPerPage];
} BitmapPage;

typedef struct BitmapNode
{
	HwcTupleScan tuples; /* an entry's owner is 1 if its tuple needs the recheck, or else 0 */
	TIDBitmap *bitmap;
	HwcBitmapIterator *iterator;
	HwcReadAhead *read_ahead;
	BlockNumber blocks; /* a lossy range may reach past the table's end */
	bool finished;
	bool page_waits; /* has "page" been taken from the bitmap, but not yet added? */
	BitmapPage page;

	HwcStage recheck;
	HwcHeapBatch doubtful; /* the tuples of a batch that need it */
} BitmapNode;

static void
build_bitmap(BitmapNode *scan)
{
	ScanState *state = &scan->tuples.node.css.ss;

	scan->bitmap = (TIDBitmap *) MultiExecProcNode(outerPlanState(state));
	scan->iterator = hwc_bitmap_begin(scan->bitmap);
	scan->blocks = RelationGetNumberOfBlocks(state->ss_currentRelation);
	hwc_read_ahead_start(scan->read_ahead, scan->bitmap, scan->blocks);
}

/* Makes the next page wait in "page".  False at the end. */
static bool
peek_page(BitmapNode *scan)
{
	BitmapPage *page = &scan->page;

	if (scan->page_waits || scan->finished)
		return scan->page_waits;
	page->noffsets = hwc_bitmap_next(scan->iterator, &page->block, page->offsets, &page->recheck);
	scan->finished = page->block >= scan->blocks;
	if (scan->finished)
		return false;
	page->buffer = hwc_read_ahead_next(scan->read_ahead);
	scan->page_waits = true;
	return true;
}

static bool
is_fetched_alone(const BitmapPage *page)
{
	return page->noffsets < 0 || page->buffer != InvalidBuffer;
}

static void
add_page(BitmapNode *scan)
{
	BitmapPage *page = &scan->page;
	int n = page->noffsets;

	scan->page_waits = false;
	if (page->buffer != InvalidBuffer)
		hwc_heap_fetcher_adopt(&scan->tuples.fetcher, page->block, page->buffer);
	if (n < 0)
	{
		n = hwc_heap_last_offset(&scan->tuples.fetcher, page->block);
		n = Min(n, MaxHeapTuplesPerPage);
	}
	for (int i = 0; i < n; i++)
	{
		ItemPointerData tid;

		ItemPointerSet(&tid, page->block,
					   page->noffsets < 0 ? FirstOffsetNumber + i : page->offsets[i]);
		hwc_entries_add(scan->tuples.entries, page->recheck, NULL, &tid, 1);
	}
}

/* Adds the entries of some pages.  Either all of them need the recheck's columns, or none does. */
static bool
read_pages(HwcTupleScan *tuples, const HwcEntryRequest *request)
{
	BitmapNode *scan = (BitmapNode *) tuples;
	const BitmapPage *page = &scan->page;
	bool recheck;
	bool alone;

	if (scan->bitmap == NULL)
		build_bitmap(scan);
	if (!peek_page(scan))
		return false;
	recheck = page->recheck;
	alone = is_fetched_alone(page);
	hwc_heap_fetcher_set_columns(&tuples->fetcher,
								 recheck && scan->doubtful.nattributes > tuples->heap.nattributes
									 ? &scan->doubtful
									 : &tuples->heap);
	do
		add_page(scan);
	while (!alone && !hwc_entries_suffice(tuples->entries, request->wanted) && peek_page(scan) &&
		   !is_fetched_alone(page) && page->recheck == recheck);
	return true;
}

static void
begin(HwcNode *node, int eflags)
{
	BitmapNode *scan = (BitmapNode *) node;
	Relation table = node->css.ss.ss_currentRelation;
	TupleDesc desc = RelationGetDescr(table);
	List *conditions = hwc_bitmap_scan_plan(node)->recheck;
	HwcProgram *program = hwc_node_program(node, desc, NULL);
	HwcProgram *recheck_program = hwc_node_program(node, desc, NULL);

	outerPlanState(node) = hwc_input_init_child(node, outerPlan(hwc_node_plan(node)), eflags);
	hwc_heap_batch_init(&scan->tuples.heap, desc,
						hwc_program_columns(program, (Node *) hwc_node_output_exprs(node)));
	hwc_tuple_scan_init(&scan->tuples, NULL, false);
	scan->tuples.read = read_pages;
	scan->read_ahead = hwc_read_ahead_create(table);
	hwc_node_init_output(node, program, NULL);

	hwc_heap_batch_init(&scan->doubtful, desc,
						hwc_program_columns(recheck_program, (Node *) conditions));
	hwc_stage_init(&scan->recheck, recheck_program, conditions, NIL);
}

/* Removes the tuples that fail the recheck.  plan.c has made sure that the recheck is harmless. */
static void
recheck_batch(BitmapNode *scan)
{
	HwcHeapBatch *heap = &scan->tuples.heap;
	HwcHeapBatch *doubtful = &scan->doubtful;
	const HwcRowNumber *is_doubtful = scan->tuples.owners;
	HwcRowNumber passed[HWC_BATCH_ROWS];
	int npassed;
	int kept = 0;

	hwc_heap_batch_start(doubtful, heap->batch.nrows);
	for (int row = 0; row < heap->batch.nrows; row++)
		if (is_doubtful[row])
			doubtful->tuples[doubtful->batch.nrows++] = heap->tuples[row];
	if (doubtful->batch.nrows == 0)
		return;

	npassed = hwc_stage_select(&scan->recheck, &doubtful->batch, false, passed);
	if (npassed == doubtful->batch.nrows)
		return;
	for (int row = 0, checked = 0, next = 0; row < heap->batch.nrows; row++)
	{
		bool passes = is_doubtful[row] && next < npassed && passed[next] == checked;

		heap->tuples[kept] = heap->tuples[row];
		kept += passes || !is_doubtful[row];
		checked += is_doubtful[row];
		next += passes;
	}
	scan->tuples.node.stats.sums[STAT_RECHECK_REMOVED] += heap->batch.nrows - kept;
	heap->batch.nrows = kept;
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	HwcTupleScan *tuples = (HwcTupleScan *) node;
	Relation table = node->css.ss.ss_currentRelation;
	MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);

	while (hwc_tuple_scan_next(tuples, eager))
	{
		if (pgstat_should_count_relation(table))
			HWC_TUPLES_FETCHED(table) += tuples->heap.batch.nrows;
		recheck_batch((BitmapNode *) node);
		if (tuples->heap.batch.nrows > 0)
			break;
	}
	MemoryContextSwitchTo(caller);
	return tuples->heap.batch.nrows > 0 ? &tuples->heap.batch : NULL;
}

static void
drop_bitmap(BitmapNode *scan)
{
	if (scan->page_waits && scan->page.buffer != InvalidBuffer)
		ReleaseBuffer(scan->page.buffer);
	if (scan->bitmap)
	{
		hwc_read_ahead_stop(scan->read_ahead);
		hwc_bitmap_end(scan->iterator);
		tbm_free(scan->bitmap);
	}
	scan->bitmap = NULL;
	scan->finished = scan->page_waits = false;
}

static void
rescan(HwcNode *node)
{
	BitmapNode *scan = (BitmapNode *) node;

	drop_bitmap(scan);
	hwc_tuple_scan_restart(&scan->tuples);
	hwc_stage_reset(&scan->recheck);
	if (outerPlanState(node)->chgParam == NULL)
		ExecReScan(outerPlanState(node));
}

static void
end(HwcNode *node)
{
	drop_bitmap((BitmapNode *) node);
	hwc_tuple_scan_end((HwcTupleScan *) node);
}

static void
explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	hwc_explain_conditions(node, "Recheck Cond", hwc_bitmap_scan_plan(node)->recheck, ancestors,
						   es);
}

static void
explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	hwc_explain_removed(node, "Rows Removed by Index Recheck",
						(double) stats->sums[STAT_RECHECK_REMOVED], es);
}

const HwcNodeMethods hwc_bitmap_scan_methods = {
	.size = sizeof(BitmapNode),
	.begin = begin,
	.produce = produce,
	.rescan = rescan,
	.end = end,
	.explain_plan = explain_plan,
	.explain_run = explain_run,
};
