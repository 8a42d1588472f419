/*
 * exec.c
 *	  HwcBitmapScan: fetches the tuples of a bitmap that core's nodes have built.
 *
 * Entries of exact pages that are in shared buffers are collected, and fetched together.  A
 * page that is lossy, or that comes from the read-ahead, is fetched by itself while it is pinned.
 * As in core, the index conditions are checked again only on pages where the bitmap asks for it.
 *
 * In a parallel scan, the first process to arrive builds the bitmap in shared memory, and all then
 * take their pages from it.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/tidbitmap.h"
#include "pgstat.h"
#include "storage/condition_variable.h"
#include "utils/wait_event.h"

#include "access/heap/read_ahead.h"
#include "node/explain.h"
#include "node/input.h"
#include "ops/bitmap_scan/bitmap_scan.h"
#include "ops/index_scan/tuple_scan.h"

enum
{
	STAT_RECHECK_REMOVED
};

typedef struct Shared
{
	pg_atomic_flag is_claimed;	 /* by the process that builds the bitmap */
	dsa_pointer_atomic iterator; /* invalid until it has */
	ConditionVariable built;
} Shared;

typedef struct BitmapNode
{
	HwcTupleScan tuples; /* an entry's owner is 1 if its tuple needs the recheck, or else 0 */
	Shared *shared;
	TIDBitmap *bitmap; /* if this process has built it */
	bool is_reading;
	HwcReadAhead *read_ahead;
	HwcBitmapPage *page; /* taken from the bitmap, but not yet added */

	HwcStage recheck;
	HwcHeapBatch doubtful; /* the tuples of a batch that need it */
} BitmapNode;

static void
build_bitmap(BitmapNode *scan)
{
	scan->bitmap = (TIDBitmap *) MultiExecProcNode(outerPlanState(scan));
}

/* Builds the bitmap, or waits for the process that does. */
static dsa_pointer
share_bitmap(BitmapNode *scan)
{
	Shared *shared = scan->shared;
	dsa_pointer iterator;

	if (pg_atomic_test_set_flag(&shared->is_claimed))
	{
		build_bitmap(scan);
		iterator = tbm_prepare_shared_iterate(scan->bitmap);
		pg_write_barrier();
		dsa_pointer_atomic_write(&shared->iterator, iterator);
		ConditionVariableBroadcast(&shared->built);
	}
	while (!DsaPointerIsValid(iterator = dsa_pointer_atomic_read(&shared->iterator)))
		ConditionVariableSleep(&shared->built, WAIT_EVENT_PARALLEL_BITMAP_SCAN);
	ConditionVariableCancelSleep();
	pg_read_barrier();
	return iterator;
}

static void
start_reading(BitmapNode *scan)
{
	dsa_area *area = scan->tuples.node.css.ss.ps.state->es_query_dsa;
	dsa_pointer shared = InvalidDsaPointer;

	if (scan->shared)
		shared = share_bitmap(scan);
	else
		build_bitmap(scan);
	hwc_read_ahead_start(scan->read_ahead, hwc_bitmap_begin(scan->bitmap, area, shared));
	scan->is_reading = true;
}

/* Makes the next page wait in "page".  False at the end. */
static bool
peek_page(BitmapNode *scan)
{
	if (scan->page == NULL)
		scan->page = hwc_read_ahead_next(scan->read_ahead);
	return scan->page != NULL;
}

static bool
is_fetched_alone(const HwcBitmapPage *page)
{
	return page->noffsets < 0 || page->buffer != InvalidBuffer;
}

static void
add_page(BitmapNode *scan)
{
	HwcBitmapPage *page = scan->page;
	int n = page->noffsets;

	scan->page = NULL;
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
	pfree(page);
}

/* Adds the entries of some pages.  Either all of them need the recheck's columns, or none does. */
static bool
read_pages(HwcTupleScan *tuples, const HwcEntryRequest *request)
{
	BitmapNode *scan = (BitmapNode *) tuples;
	bool recheck;
	bool alone;

	if (!scan->is_reading)
		start_reading(scan);
	if (!peek_page(scan))
		return false;
	recheck = scan->page->recheck;
	alone = is_fetched_alone(scan->page);
	hwc_heap_fetcher_set_columns(&tuples->fetcher,
								 recheck && scan->doubtful.nattributes > tuples->heap.nattributes
									 ? &scan->doubtful
									 : &tuples->heap);
	do
		add_page(scan);
	while (!alone && !hwc_entries_suffice(tuples->entries, request->wanted) && peek_page(scan) &&
		   !is_fetched_alone(scan->page) && scan->page->recheck == recheck);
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
	if (scan->page && scan->page->buffer != InvalidBuffer)
		ReleaseBuffer(scan->page->buffer);
	if (scan->page)
		pfree(scan->page);
	if (scan->is_reading)
		hwc_read_ahead_stop(scan->read_ahead);
	if (scan->bitmap)
		tbm_free(scan->bitmap);
	scan->page = NULL;
	scan->bitmap = NULL;
	scan->is_reading = false;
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

static Size
shared_size(HwcNode *node, int nworkers)
{
	return sizeof(Shared);
}

static void
shared_attach(HwcNode *node, void *shared)
{
	((BitmapNode *) node)->shared = shared;
}

/* Without a segment there are no workers, and the bitmap is a private one. */
static void
shared_init(HwcNode *node, void *memory, dsm_segment *segment, int nworkers)
{
	Shared *shared = memory;

	pg_atomic_init_flag(&shared->is_claimed);
	dsa_pointer_atomic_init(&shared->iterator, InvalidDsaPointer);
	ConditionVariableInit(&shared->built);
	shared_attach(node, segment ? shared : NULL);
}

static void
shared_reset(HwcNode *node, void *memory)
{
	Shared *shared = memory;
	dsa_pointer iterator = dsa_pointer_atomic_read(&shared->iterator);

	if (DsaPointerIsValid(iterator))
		tbm_free_shared_area(node->css.ss.ps.state->es_query_dsa, iterator);
	dsa_pointer_atomic_write(&shared->iterator, InvalidDsaPointer);
	pg_atomic_clear_flag(&shared->is_claimed);
}

const HwcNodeMethods hwc_bitmap_scan_methods = {
	.size = sizeof(BitmapNode),
	.begin = begin,
	.produce = produce,
	.rescan = rescan,
	.end = end,
	.explain_plan = explain_plan,
	.explain_run = explain_run,
	.shared_size = shared_size,
	.shared_init = shared_init,
	.shared_reset = shared_reset,
	.shared_attach = shared_attach,
};
