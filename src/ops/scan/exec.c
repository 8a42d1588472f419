/*
 * exec.c
 *	  HwcScan: a sequential scan that produces batches.
 *
 * The batches extract a column only when the node's output stage asks for it, so
 * rows that the filter rejects cost just the columns that the filter reads.
 *
 * Many scans are stopped after a few rows, by EXISTS, LIMIT or SELECT INTO, and no estimate says
 * which.  So for a parent that reads rows and may stop, the scan starts out like core's, one tuple
 * at a time.  It turns to batches, and sets them up, only once it has gone on for a while.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"

#include "access/heap/reader.h"
#include "ops/scan/scan.h"

#define FIRST_LAZY_ROWS 16

/* After so many tuples, the cost of a first batch is small beside the work done. */
#define SINGLE_TUPLES 512

typedef struct ScanNode
{
	HwcNode node;
	HwcHeapReader reader;
	HwcHeapBatch heap;
	Oid role; /* that started the executor */

	/* How far to read ahead of a consumer that may stop.  Both grow with each batch. */
	int lazy_rows;
	int lazy_pages;

	/* For single tuples; NULL if the scan always starts with batches */
	ProjectionInfo *projection;
	ExprState *filter;
	int64 produced_before; /* the statistic at the last rescan */
} ScanNode;

static Relation
relation_of(HwcNode *node)
{
	return node->css.ss.ss_currentRelation;
}

static Snapshot
snapshot_of(HwcNode *node)
{
	return node->css.ss.ps.state->es_snapshot;
}

static void
prepare_batches(void *argument)
{
	ScanNode *scan = argument;
	HwcNode *node = &scan->node;
	MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);
	TupleDesc desc = RelationGetDescr(relation_of(node));
	HwcProgram *program = hwc_node_program(node, desc, NULL);

	hwc_heap_batch_init(&scan->heap, desc,
						hwc_program_columns(program, (Node *) hwc_node_output_exprs(node)));
	hwc_heap_reader_aim(&scan->reader, &scan->heap);
	hwc_node_init_output(node, program, NULL);
	MemoryContextSwitchTo(caller);
}

/* The expressions get no parent node, which keeps the JIT from compiling them for a few rows. */
static void
prepare_single_tuples(ScanNode *scan)
{
	HwcNode *node = &scan->node;
	List *targetlist = NIL;
	ListCell *cell;

	foreach(cell, node->outputs)
	{
		Expr *output = lfirst(cell) ? lfirst(cell) : (Expr *) makeBoolConst(false, true);

		targetlist = lappend(targetlist,
							 makeTargetEntry(output, foreach_current_index(cell) + 1, NULL, false));
	}
	scan->projection =
		ExecBuildProjectionInfo(targetlist, node->css.ss.ps.ps_ExprContext, node->slot, NULL,
								RelationGetDescr(relation_of(node)));
	scan->filter = ExecInitQual(hwc_node_filter(node), NULL);
	node->before_batches = true;
}

static void
begin(HwcNode *node, int eflags)
{
	ScanNode *scan = (ScanNode *) node;

	scan->role = GetUserId();
	hwc_heap_reader_init(&scan->reader, relation_of(node), node->css.ss.ps.state);
	if (hwc_scan_plan(node)->starts_with_tuples)
		prepare_single_tuples(scan);
	else
		prepare_batches(scan);
	scan->lazy_rows = FIRST_LAZY_ROWS;
	scan->lazy_pages = 1;
}

static void
start_reading(ScanNode *scan)
{
	if (scan->reader.scan == NULL)
		scan->reader.scan =
			table_beginscan(relation_of(&scan->node), snapshot_of(&scan->node), 0, NULL);
}

static bool
has_gone_on(const ScanNode *scan)
{
	return scan->node.stats.produced - scan->produced_before >= SINGLE_TUPLES;
}

static bool
produce_row(HwcNode *node)
{
	ScanNode *scan = (ScanNode *) node;
	ExprContext *econtext = node->css.ss.ps.ps_ExprContext;

	start_reading(scan);
	while (!has_gone_on(scan))
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(econtext);
		if ((econtext->ecxt_scantuple = hwc_heap_reader_next_tuple(&scan->reader)) == NULL)
			return false;
		node->stats.produced++;
		if (ExecQual(scan->filter, econtext))
			return ExecProject(scan->projection) != NULL;
		InstrCountFiltered1(node, 1);
	}
	scan->lazy_rows = SINGLE_TUPLES / 2;
	return false;
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	ScanNode *scan = (ScanNode *) node;
	int rows = eager ? HWC_BATCH_ROWS : scan->lazy_rows;
	int pages = eager ? HWC_MAX_PINNED_PAGES : scan->lazy_pages;

	if (node->output.program == NULL)
	{
		if (scan->reader.finished)
			return NULL;
		hwc_compile_as(scan->role, prepare_batches, scan);
	}
	start_reading(scan);

	/* Under SERIALIZABLE, merely reading a page can cause an error. */
	if (!IsolationIsSerializable())
		scan->lazy_pages = Min(scan->lazy_pages + 1, HWC_MAX_PINNED_PAGES);
	scan->lazy_rows = Min(4 * scan->lazy_rows, HWC_BATCH_ROWS);

	if (hwc_heap_reader_next(&scan->reader, &scan->heap, rows, pages))
		return &scan->heap.batch;
	hwc_scratch_release(&scan->heap.scratch);
	return NULL;
}

static void
rescan(HwcNode *node)
{
	ScanNode *scan = (ScanNode *) node;

	/* The next scan is likely to be as long as this one was. */
	node->before_batches = scan->projection != NULL && !has_gone_on(scan);
	scan->produced_before = node->stats.produced;
	scan->lazy_rows = FIRST_LAZY_ROWS;
	scan->lazy_pages = 1;

	hwc_heap_reader_reset(&scan->reader);
	if (scan->reader.scan)
		table_rescan(scan->reader.scan, NULL);
}

static void
end(HwcNode *node)
{
	ScanNode *scan = (ScanNode *) node;

	hwc_heap_reader_reset(&scan->reader);
	if (scan->reader.scan)
		table_endscan(scan->reader.scan);
}

static Size
shared_size(HwcNode *node, int nworkers)
{
	return table_parallelscan_estimate(relation_of(node), snapshot_of(node));
}

static void
shared_attach(HwcNode *node, void *shared)
{
	((ScanNode *) node)->reader.scan = table_beginscan_parallel(relation_of(node), shared);
}

static void
shared_init(HwcNode *node, void *shared, dsm_segment *segment, int nworkers)
{
	table_parallelscan_initialize(relation_of(node), shared, snapshot_of(node));
	shared_attach(node, shared);
}

static void
shared_reset(HwcNode *node, void *shared)
{
	table_parallelscan_reinitialize(relation_of(node), shared);
}

const HwcNodeMethods hwc_scan_methods = {
	.size = sizeof(ScanNode),
	.begin = begin,
	.produce = produce,
	.produce_row = produce_row,
	.rescan = rescan,
	.end = end,
	.shared_size = shared_size,
	.shared_init = shared_init,
	.shared_reset = shared_reset,
	.shared_attach = shared_attach,
};
