/*
 * scan.c
 *	  HwcScan: a sequential scan that produces batches.
 *
 * The batches extract a column only when the node's output stage asks for it, so
 * rows that the filter rejects cost just the columns that the filter reads.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"

#include "exec/heap_reader.h"
#include "exec/scan.h"

#define FIRST_LAZY_ROWS 16

typedef struct ScanNode
{
	HwcNode node;
	HwcHeapReader reader;
	HwcHeapBatch heap;

	/* How far to read ahead of a consumer that may stop.  Both grow with each batch. */
	int lazy_rows;
	int lazy_pages;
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
begin(HwcNode *node, int eflags)
{
	ScanNode *scan = (ScanNode *) node;
	TupleDesc desc = RelationGetDescr(relation_of(node));
	HwcProgram *program = hwc_node_program(node, desc, NULL);

	hwc_heap_batch_init(&scan->heap, desc,
						hwc_program_columns(program, (Node *) hwc_node_output_exprs(node)));
	hwc_heap_reader_init(&scan->reader, relation_of(node), node->css.ss.ps.state, &scan->heap);
	hwc_node_init_output(node, program, NULL);
	scan->lazy_rows = FIRST_LAZY_ROWS;
	scan->lazy_pages = 1;
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	ScanNode *scan = (ScanNode *) node;
	int rows = eager ? HWC_BATCH_ROWS : scan->lazy_rows;
	int pages = eager ? HWC_MAX_PINNED_PAGES : scan->lazy_pages;

	if (scan->reader.scan == NULL)
		scan->reader.scan = table_beginscan(relation_of(node), snapshot_of(node), 0, NULL);

	scan->lazy_rows = Min(4 * scan->lazy_rows, HWC_BATCH_ROWS);

	/* Under SERIALIZABLE, merely reading a page can cause an error. */
	if (!IsolationIsSerializable())
		scan->lazy_pages = Min(scan->lazy_pages + 1, HWC_MAX_PINNED_PAGES);

	if (hwc_heap_reader_next(&scan->reader, &scan->heap, rows, pages))
		return &scan->heap.batch;
	hwc_scratch_release(&scan->heap.scratch);
	return NULL;
}

static void
rescan(HwcNode *node)
{
	ScanNode *scan = (ScanNode *) node;

	hwc_heap_reader_reset(&scan->reader);
	scan->lazy_rows = FIRST_LAZY_ROWS;
	scan->lazy_pages = 1;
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
	.plan = {"HwcScan", hwc_node_create},
	.operator_id = HWC_OP_SCAN,
	.size = sizeof(ScanNode),
	.begin = begin,
	.produce = produce,
	.rescan = rescan,
	.end = end,
	.shared_size = shared_size,
	.shared_init = shared_init,
	.shared_reset = shared_reset,
	.shared_attach = shared_attach,
};
