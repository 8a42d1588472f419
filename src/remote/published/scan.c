/*
 * scan.c
 *	  Runs the scan of a published table.
 *
 * The leading conditions always run on batches, so a row that fails them costs only their
 * columns.  Core takes what is left as rows.  An hwc parent takes it as batches, through a
 * second stage for the plan's own filter and target list.
 *
 * Each process of a parallel scan has its own connection.  The leader opens the image first,
 * and its remote transaction keeps that one there for the workers, whatever is published since.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "commands/explain.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "inspect/inspect.h"
#include "node/input.h"
#include "remote/client/pool.h"
#include "remote/estimates/inquiry.h"
#include "remote/published/cursor.h"
#include "remote/published/published.h"

typedef struct Shared
{
	uint64 image;
	pg_atomic_uint32 next_block;

	/* What the workers have read, for EXPLAIN */
	pg_atomic_uint64 blocks;
	pg_atomic_uint64 bytes;
} Shared;

typedef struct PublishedScan
{
	HwcSource source;
	ForeignScanState *state;
	ForeignScan *plan;
	Oid user; /* whose mapping is used, whoever reads a cursor later */
	HwcImageCursor cursor;
	HwcStage filter;
	bool started;
	bool finished;
	bool is_rescanned;
	int64 rows;

	pg_atomic_uint32 next_block; /* without shared state */
	Shared *shared;
	int64 shared_blocks; /* a worker has added so many to it, or the leader has taken them */
	int64 shared_bytes;

	/* For a parent that reads rows */
	HwcBatch *batch;
	int next_row;
	HwcScratch scratch;

	/* For a parent that reads batches */
	bool has_output;
	HwcStage output;
} PublishedScan;

static void
open_image(PublishedScan *scan)
{
	if (!hwc_image_link_is_open(&scan->cursor.link))
		hwc_image_link_open(&scan->cursor.link,
							hwc_connection_get(scan->plan->fs_server, scan->user),
							scan->shared ? scan->shared->image : 0);
}

static void
start(PublishedScan *scan)
{
	open_image(scan);
	pg_atomic_write_u32(&scan->next_block, 0);
	hwc_image_cursor_start(&scan->cursor,
						   scan->shared ? &scan->shared->next_block : &scan->next_block);
	scan->started = true;
}

static void
report_to_leader(PublishedScan *scan)
{
	const HwcImageCursor *cursor = &scan->cursor;

	pg_atomic_add_fetch_u64(&scan->shared->blocks, cursor->blocks_read - scan->shared_blocks);
	pg_atomic_add_fetch_u64(&scan->shared->bytes, cursor->link.bytes - scan->shared_bytes);
	scan->shared_blocks = cursor->blocks_read;
	scan->shared_bytes = cursor->link.bytes;
}

static HwcBatch *
next_block(PublishedScan *scan)
{
	HwcBatch *block;

	if (scan->finished)
		return NULL;
	if (!scan->started)
		start(scan);
	block = hwc_image_cursor_next(&scan->cursor);
	scan->finished = block == NULL;
	if (scan->shared && IsParallelWorker())
		report_to_leader(scan);

	/* The inner side of a loop keeps the image open for its next round. */
	if (scan->finished && !scan->is_rescanned)
		hwc_image_link_close(&scan->cursor.link);
	return block;
}

/* The batch has the table's columns, in any form. */
static HwcBatch *
next_filtered(PublishedScan *scan, bool eager)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->state->ss.ps.state->es_query_cxt);
	HwcBatch *batch;

	while ((batch = hwc_stage_next(&scan->filter, eager)) == NULL &&
		   (batch = next_block(scan)) != NULL)
		hwc_stage_feed(&scan->filter, batch);
	MemoryContextSwitchTo(caller);
	InstrCountFiltered2(scan->state, scan->filter.removed);
	scan->filter.removed = 0;
	scan->rows += batch ? batch->nrows : 0;
	return batch;
}

static void
begin(ForeignScanState *state, int eflags)
{
	PublishedScan *scan = state->fdw_state = palloc0(sizeof(PublishedScan));
	ForeignScan *plan = (ForeignScan *) state->ss.ps.plan;
	TupleDesc desc = RelationGetDescr(state->ss.ss_currentRelation);
	Bitmapset *tested = hwc_attributes_of((Node *) plan->fdw_exprs, (int) plan->scan.scanrelid);
	List *fetched = NIL;
	List *outputs = NIL;

	scan->state = state;
	scan->plan = plan;
	scan->user = HWC_FOREIGN_SCAN_USER(plan, state->ss.ps.state->es_range_table);
	if (!OidIsValid(scan->user))
		scan->user = GetUserId();
	for (int a = 1; a <= desc->natts; a++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, a - 1);
		bool is_output = list_member_int(plan->fdw_private, a);

		if (is_output || bms_is_member(a, tested))
			fetched = lappend_int(fetched, a);
		outputs = lappend(outputs, is_output ? makeVar((int) plan->scan.scanrelid, (AttrNumber) a,
													   column->atttypid, column->atttypmod,
													   column->attcollation, 0)
											 : NULL);
	}
	hwc_stage_init(&scan->filter, hwc_program_create(&state->ss.ps, desc, NULL, true),
				   plan->fdw_exprs, outputs);
	hwc_stage_keep_forms(&scan->filter, NULL);
	hwc_image_cursor_init(&scan->cursor, state->ss.ss_currentRelation, fetched, plan->fdw_exprs,
						  &state->ss.ps);
	pg_atomic_init_u32(&scan->next_block, 0);
	hwc_scratch_init(&scan->scratch);
	memset(state->ss.ss_ScanTupleSlot->tts_isnull, true, desc->natts);
}

static pg_noinline bool
prepare_rows(PublishedScan *scan)
{
	ListCell *cell;

	hwc_scratch_reset(&scan->scratch);
	scan->next_row = 0;
	if ((scan->batch = next_filtered(scan, false)) == NULL)
		return false;
	foreach(cell, scan->plan->fdw_private)
		hwc_column_flatten(&scan->batch->columns[lfirst_int(cell) - 1], scan->batch->nrows,
						   &scan->scratch);
	return true;
}

static TupleTableSlot *
next_row(ForeignScanState *state)
{
	PublishedScan *scan = state->fdw_state;
	TupleTableSlot *slot = ExecClearTuple(state->ss.ss_ScanTupleSlot);
	ListCell *cell;

	if ((scan->batch == NULL || scan->next_row == scan->batch->nrows) && !prepare_rows(scan))
		return slot;
	foreach(cell, scan->plan->fdw_private)
	{
		int c = lfirst_int(cell) - 1;

		slot->tts_values[c] = scan->batch->columns[c].values[scan->next_row];
		slot->tts_isnull[c] = hwc_is_null(&scan->batch->columns[c], scan->next_row);
	}
	scan->next_row++;
	return ExecStoreVirtualTuple(slot);
}

static void
rescan(ForeignScanState *state)
{
	PublishedScan *scan = state->fdw_state;

	scan->is_rescanned |= scan->started;
	scan->started = scan->finished = false;
	scan->batch = NULL;
	hwc_stage_reset(&scan->filter);
	if (scan->has_output)
		hwc_stage_reset(&scan->output);
}

static void
end(ForeignScanState *state)
{
	PublishedScan *scan = state->fdw_state;

	hwc_image_link_close(&scan->cursor.link);
	hwc_totals_of(HWC_REMOTE_TOTALS)->executions +=
		scan->cursor.link.image && !(state->ss.ps.state->es_top_eflags & EXEC_FLAG_EXPLAIN_ONLY);
	hwc_totals_of(HWC_REMOTE_TOTALS)->rows += scan->rows;
}

static Size
estimate_shared(ForeignScanState *state, ParallelContext *context)
{
	return sizeof(Shared);
}

static void
initialize_shared(ForeignScanState *state, ParallelContext *context, void *memory)
{
	PublishedScan *scan = state->fdw_state;
	Shared *shared = memory;

	open_image(scan);
	shared->image = scan->cursor.link.image->id;
	pg_atomic_init_u32(&shared->next_block, 0);
	pg_atomic_init_u64(&shared->blocks, 0);
	pg_atomic_init_u64(&shared->bytes, 0);
	scan->shared = shared;
}

static void
reinitialize_shared(ForeignScanState *state, ParallelContext *context, void *memory)
{
	pg_atomic_write_u32(&((Shared *) memory)->next_block, 0);
}

static void
attach_shared(ForeignScanState *state, shm_toc *toc, void *memory)
{
	((PublishedScan *) state->fdw_state)->shared = memory;
}

/* The leader takes the workers' counts, since the shared state is freed after this. */
static void
shut_down(ForeignScanState *state)
{
	PublishedScan *scan = state->fdw_state;

	if (scan->shared == NULL || IsParallelWorker())
		return;
	scan->shared_blocks += (int64) pg_atomic_read_u64(&scan->shared->blocks);
	scan->shared_bytes += (int64) pg_atomic_read_u64(&scan->shared->bytes);
	scan->shared = NULL;
	scan->finished = true;
}

/* For any other kind of Param, the deparser would look among plan nodes that it is not given. */
static Node *
make_parameters_external(Node *node, void *context)
{
	if (node == NULL)
		return NULL;
	node = expression_tree_mutator(node, make_parameters_external, context);
	if (IsA(node, Param))
		((Param *) node)->paramkind = PARAM_EXTERN;
	return node;
}

static void
explain_filter(const PublishedScan *scan, ExplainState *es)
{
	const NodeInstrumentation *counts = scan->state->ss.ps.instrument;
	List *context;
	Node *filter;

	if (scan->plan->fdw_exprs == NIL)
		return;
	context = set_deparse_context_plan(es->deparse_cxt, &scan->plan->scan.plan, NIL);
	filter = make_parameters_external((Node *) make_ands_explicit(scan->plan->fdw_exprs), NULL);
	ExplainPropertyText("Image Filter", deparse_expression(filter, context, es->verbose, false),
						es);
	if (es->analyze && counts && counts->nloops > 0)
		ExplainPropertyFloat("Rows Removed by Image Filter", NULL,
							 counts->nfiltered2 / counts->nloops, 0, es);
}

static void
explain(ForeignScanState *state, ExplainState *es)
{
	PublishedScan *scan = state->fdw_state;
	const HwcImageLink *link = &scan->cursor.link;

	explain_filter(scan, es);
	if ((state->ss.ps.state->es_top_eflags & EXEC_FLAG_EXPLAIN_ONLY) &&
		hwc_server_answers(scan->plan->fs_server, scan->user))
		open_image(scan);
	ExplainPropertyText("Published Table", link->table, es);
	if (link->image == NULL)
		return;
	ExplainPropertyText(
		"Snapshot Time",
		OidOutputFunctionCall(F_TIMESTAMPTZ_OUT, TimestampTzGetDatum(link->image->snapshot_time)),
		es);
	ExplainPropertyInteger("Image Bytes", NULL, (int64) link->image->size, es);
	ExplainPropertyInteger("Image Blocks", NULL, link->image->nblocks, es);
	if (!es->analyze)
		return;
	ExplainPropertyText("Transport", link->used_rdma ? "rdma" : "tcp", es);
	ExplainPropertyText("Transport Reason", link->transport_reason, es);
	if (link->used_rdma)
		ExplainPropertyBool("One-Sided", link->one_sided, es);
	ExplainPropertyInteger("Blocks Read", NULL, scan->cursor.blocks_read + scan->shared_blocks, es);
	ExplainPropertyInteger("Bytes Received", NULL, link->bytes + scan->shared_bytes, es);
	if (es->timing)
		ExplainPropertyFloat("Wait Time", "ms", link->reader.wait_ns / 1e6, 3, es);
}

static HwcBatch *
produce(HwcSource *source, bool eager)
{
	PublishedScan *scan = (PublishedScan *) source;
	HwcBatch *batch;

	while ((batch = hwc_stage_next(&scan->output, eager)) == NULL &&
		   (batch = next_filtered(scan, eager)) != NULL)
		hwc_stage_feed(&scan->output, batch);
	InstrCountFiltered1(scan->state, scan->output.removed);
	scan->output.removed = 0;
	return batch;
}

/* A join's filter spares the decoding of the other columns. */
static bool
accept_filter(HwcSource *source, struct HwcKeyFilter *filter, List *keys)
{
	PublishedScan *scan = (PublishedScan *) source;
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, keys)
	{
		const TargetEntry *output =
			list_nth(scan->plan->scan.plan.targetlist, lfirst_node(Var, cell)->varattno - 1);

		if (!IsA(output->expr, Var))
			return false;
		columns = lappend(columns, output->expr);
	}
	hwc_stage_add_key_filter(&scan->filter, filter, columns, false);
	return true;
}

bool
hwc_is_published_scan(const PlanState *state)
{
	return IsA(state, ForeignScanState) &&
		   ((const ForeignScanState *) state)->fdwroutine->BeginForeignScan == begin;
}

HwcSource *
hwc_published_scan_as_source(PlanState *state, bool hoist_stable)
{
	Plan *plan = state->plan;
	List *outputs = NIL;
	PublishedScan *scan;
	ListCell *cell;

	if (!hwc_published_suits_batches((Node *) list_make2(plan->targetlist, plan->qual)))
		return NULL;
	scan = ((ForeignScanState *) state)->fdw_state;
	foreach(cell, plan->targetlist)
		outputs = lappend(outputs, lfirst_node(TargetEntry, cell)->expr);
	hwc_stage_init(&scan->output, hwc_program_create(state, scan->cursor.desc, NULL, hoist_stable),
				   plan->qual, outputs);

	/* The parent passes each batch through a stage of its own. */
	hwc_stage_precede_stage(&scan->output);
	scan->has_output = true;
	scan->source = (HwcSource){.accept_filter = accept_filter, .produce = produce};
	return &scan->source;
}

HwcPublishedUsage
hwc_published_usage_of(const PlanState *state)
{
	PublishedScan *scan = ((const ForeignScanState *) state)->fdw_state;
	const HwcImageCursor *cursor = &scan->cursor;
	HwcPublishedUsage usage = {.bytes = cursor->link.bytes + scan->shared_bytes};

	if (!scan->started && (state->state->es_top_eflags & EXEC_FLAG_EXPLAIN_ONLY))
		start(scan);
	for (uint32 b = 0; cursor->wanted && b < cursor->link.image->nblocks; b++)
		if (cursor->wanted[b])
		{
			usage.wanted_rows += hwc_image_block_rows(cursor->link.image)[b];
			usage.wanted_bytes += (double) hwc_image_cursor_block_size(cursor, b);
		}
	return usage;
}

void
hwc_published_scanning(FdwRoutine *routine)
{
	routine->BeginForeignScan = begin;
	routine->IterateForeignScan = next_row;
	routine->ReScanForeignScan = rescan;
	routine->EndForeignScan = end;
	routine->ExplainForeignScan = explain;
	routine->EstimateDSMForeignScan = estimate_shared;
	routine->InitializeDSMForeignScan = initialize_shared;
	routine->ReInitializeDSMForeignScan = reinitialize_shared;
	routine->InitializeWorkerForeignScan = attach_shared;
	routine->ShutdownForeignScan = shut_down;
}
