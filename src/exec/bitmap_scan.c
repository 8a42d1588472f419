/*
 * bitmap_scan.c
 *	  HwcBitmapScan: fetches the tuples of a bitmap that core's nodes have built.
 *
 * The node's filter starts with the index conditions, and checks them on every row,
 * so it need not know which pages are lossy.  On such a page it tries every offset.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/tidbitmap.h"
#include "pgstat.h"
#include "utils/spccache.h"

#include "exec/index_scan.h"
#include "exec/input.h"
#include "exec/tuple_scan.h"

typedef struct BitmapNode
{
	HwcTupleScan tuples;
	TIDBitmap *bitmap;
	HwcBitmapIterator *iterator;
	BlockNumber blocks; /* a lossy range may reach past the table's end */
	bool finished;
} BitmapNode;

static void
build_bitmap(BitmapNode *scan)
{
	ScanState *state = &scan->tuples.node.css.ss;

	scan->bitmap = (TIDBitmap *) MultiExecProcNode(outerPlanState(state));
	scan->iterator = hwc_bitmap_begin(scan->bitmap);
	scan->blocks = RelationGetNumberOfBlocks(state->ss_currentRelation);
}

static bool
read_pages(HwcTupleScan *tuples, int wanted)
{
	BitmapNode *scan = (BitmapNode *) tuples;

	if (scan->bitmap == NULL)
		build_bitmap(scan);
	while (!scan->finished && !hwc_entries_suffice(tuples->entries, wanted))
	{
		OffsetNumber offsets[MaxHeapTuplesPerPage];
		BlockNumber block;
		int n = hwc_bitmap_next(scan->iterator, &block, offsets);

		scan->finished = block == InvalidBlockNumber || block >= scan->blocks;
		for (int i = 0; !scan->finished && i < (n < 0 ? MaxHeapTuplesPerPage : n); i++)
		{
			ItemPointerData tid;

			ItemPointerSet(&tid, block, n < 0 ? FirstOffsetNumber + i : offsets[i]);
			hwc_entries_add(tuples->entries, 0, NULL, &tid, 1);
		}
	}
	return tuples->entries->count > 0;
}

static void
begin(HwcNode *node, int eflags)
{
	BitmapNode *scan = (BitmapNode *) node;
	Relation table = node->css.ss.ss_currentRelation;
	HwcProgram *program = hwc_node_program(node, RelationGetDescr(table), NULL);

	outerPlanState(node) = hwc_input_init_child(node, outerPlan(hwc_node_plan(node)), eflags);
	hwc_heap_batch_init(&scan->tuples.heap, RelationGetDescr(table),
						hwc_program_columns(program, (Node *) hwc_node_output_exprs(node)));
	hwc_tuple_scan_init(&scan->tuples, false);
	scan->tuples.read = read_pages;
	scan->tuples.fetcher.reads_ahead =
		get_tablespace_io_concurrency(table->rd_rel->reltablespace) > 0;
	hwc_node_init_output(node, program, NULL);
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	HwcTupleScan *tuples = (HwcTupleScan *) node;
	Relation table = node->css.ss.ss_currentRelation;
	MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);
	bool found = hwc_tuple_scan_next(tuples, eager);

	MemoryContextSwitchTo(caller);
	if (found && pgstat_should_count_relation(table))
		HWC_TUPLES_FETCHED(table) += tuples->heap.batch.nrows;
	return found ? &tuples->heap.batch : NULL;
}

static void
drop_bitmap(BitmapNode *scan)
{
	if (scan->bitmap)
	{
		hwc_bitmap_end(scan->iterator);
		tbm_free(scan->bitmap);
	}
	scan->bitmap = NULL;
	scan->finished = false;
}

static void
rescan(HwcNode *node)
{
	BitmapNode *scan = (BitmapNode *) node;

	drop_bitmap(scan);
	hwc_tuple_scan_restart(&scan->tuples);
	scan->tuples.lazy_rows = 1;
	if (outerPlanState(node)->chgParam == NULL)
		ExecReScan(outerPlanState(node));
}

static void
end(HwcNode *node)
{
	drop_bitmap((BitmapNode *) node);
	hwc_tuple_scan_end((HwcTupleScan *) node);
}

const HwcNodeMethods hwc_bitmap_scan_methods = {
	.plan = {"HwcBitmapScan", hwc_node_create},
	.operator_id = HWC_OP_SCAN,
	.size = sizeof(BitmapNode),
	.begin = begin,
	.produce = produce,
	.rescan = rescan,
	.end = end,
};
