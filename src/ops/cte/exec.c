/*
 * exec.c
 *	  HwcCteScan: reads a WITH query's result as batches.
 *
 * As in core, all scans of the query share its result, and whichever gets ahead runs the
 * query further.  The result is a rewindable spool, with a cursor for each scan.  The first
 * scan to begin creates it in the executor's memory, and closes its file at the end.
 *
 * A worker has neither the query nor the spool, and reads a copy that the leader has made.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "exchange/broadcast.h"
#include "node/explain.h"
#include "node/input.h"
#include "ops/cte/cte.h"
#include "store/spill/spool.h"
#include "vector/key_filter.h"

/* Each scan holds a batch beyond work_mem, so batches are cut to this size. */
#define MAX_BATCH_BYTES ((Size) 64 << 10)

/* Very many columns raise it, since each adds a few bytes to every batch. */
#define BATCH_BYTES_PER_COLUMN ((Size) 256)

typedef struct Store
{
	HwcInput input;
	HwcSpool spool;
	int nscans;
	List *filters; /* offered to the scans, until the query starts */
	List *filter_keys;
	int copy_param;
	dsm_segment *copy; /* NULL until workers need it */
} Store;

typedef struct CteNode
{
	HwcNode node;
	Store *store; /* NULL in a worker */
	bool owns_store;
	HwcSpoolCursor cursor;
	Bitmapset *columns; /* those that this scan reads */
	HwcBatch batch;

	/* For reading the copy */
	HwcStorage *types;
	HwcBroadcastReader *reader; /* NULL until the first read */
	HwcScratch scratch;
	uint64 next_record;
	pg_atomic_uint64 *shared_next_record; /* used instead while processes divide the scan */
} CteNode;

static Store *
create_store(HwcNode *node, PlanState *query)
{
	Store *store = palloc0(sizeof(Store));
	List *columns = hwc_cte_scan_plan(node)->columns;

	hwc_input_init(&store->input, node, query, NIL, columns);
	hwc_stage_keep_forms(&store->input.stage, NULL);
	store->copy_param = -1;
	store->input.harmless = hwc_cte_scan_plan(node)->harmless;

	hwc_spool_init(&store->spool, (Size) work_mem * 1024);
	store->spool.types = ((CteNode *) node)->types;
	store->spool.ncolumns = list_length(columns);
	store->spool.rewindable = true;
	store->spool.max_batch_bytes =
		Max(MAX_BATCH_BYTES, BATCH_BYTES_PER_COLUMN * list_length(columns));
	return store;
}

static void
join_store(CteNode *scan, PlanState *query)
{
	const HwcCteScanPlan *plan = hwc_cte_scan_plan(&scan->node);
	Datum *shared = &query->state->es_param_exec_vals[plan->param].value;

	scan->owns_store = *shared == (Datum) 0;
	if (scan->owns_store)
		*shared = PointerGetDatum(create_store(&scan->node, query));
	scan->store = (Store *) DatumGetPointer(*shared);
	scan->store->nscans++;
	if (plan->copy_param >= 0)
		scan->store->copy_param = plan->copy_param;

	hwc_spool_add_cursor(&scan->store->spool, &scan->cursor);
	scan->cursor.ignored =
		bms_del_members(bms_add_range(NULL, 0, list_length(plan->columns) - 1), scan->columns);
}

static void
begin(HwcNode *node, int eflags)
{
	CteNode *scan = (CteNode *) node;
	const HwcCteScanPlan *plan = hwc_cte_scan_plan(node);
	PlanState *query = list_nth(node->css.ss.ps.state->es_subplanstates, plan->plan_id - 1);
	TupleDesc desc = ExecTypeFromExprList(plan->columns);
	HwcProgram *program = hwc_node_program(node, desc, NULL);

	scan->columns = hwc_program_columns(program, (Node *) hwc_node_output_exprs(node));
	scan->batch.columns = palloc0(sizeof(HwcColumn) * desc->natts);
	scan->types = palloc(sizeof(HwcStorage) * desc->natts);
	for (int c = 0; c < desc->natts; c++)
		scan->types[c] = hwc_storage_of(TupleDescAttr(desc, c)->atttypid);
	hwc_scratch_init(&scan->scratch);
	if (query != NULL)
		join_store(scan, query);
	hwc_node_init_output(node, program, NULL);
}

/* The scan tests the stored rows, since another scan of the query may yet begin. */
static bool
pass_filter_on(HwcNode *node, HwcKeyFilter *filter, List *keys)
{
	Store *store = ((CteNode *) node)->store;

	if (hwc_cte_scan_plan(node)->copy_param < 0 && store->nscans == 1 &&
		hwc_filter_may_reach_store(filter))
	{
		filter->is_needed_first = true;
		store->filters = lappend(store->filters, filter);
		store->filter_keys = lappend(store->filter_keys, keys);
	}
	return false;
}

/* All scans have begun by now.  If there is just one, only its rows are needed. */
static void
pass_filters_to_query(Store *store)
{
	for (int f = 0; store->nscans == 1 && f < list_length(store->filters); f++)
		hwc_input_pass_filter_to_store(&store->input, list_nth(store->filters, f),
									   list_nth(store->filter_keys, f));
	store->filters = store->filter_keys = NIL;
}

bool
hwc_copy_cte_for_workers(EState *estate, int param)
{
	Store *store = (Store *) DatumGetPointer(estate->es_param_exec_vals[param].value);
	const HwcBatch *fresh;
	MemoryContext caller;

	/* All its scans are in partitions that have been pruned. */
	if (store == NULL || store->copy_param < 0)
		return true;

	caller = MemoryContextSwitchTo(estate->es_query_cxt);
	while ((fresh = hwc_input_next(&store->input, true)) != NULL)
		hwc_spool_append(&store->spool, fresh->columns, fresh->nrows);
	if (store->copy == NULL)
		store->copy = hwc_broadcast_create(&store->spool);
	MemoryContextSwitchTo(caller);
	if (store->copy == NULL)
		return false;
	estate->es_param_exec_vals[store->copy_param].value =
		ObjectIdGetDatum(dsm_segment_handle(store->copy));
	return true;
}

static void
open_copy(CteNode *scan)
{
	EState *estate = scan->node.css.ss.ps.state;
	Datum handle = estate->es_param_exec_vals[hwc_cte_scan_plan(&scan->node)->copy_param].value;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	scan->reader = hwc_broadcast_open(hwc_broadcast_attach(DatumGetObjectId(handle)));
	MemoryContextSwitchTo(caller);
}

static HwcBatch *
read_copy(CteNode *scan)
{
	uint64 number = scan->shared_next_record ? pg_atomic_fetch_add_u64(scan->shared_next_record, 1)
											 : scan->next_record++;
	HwcSpoolRecord *record;

	if (scan->reader == NULL)
		open_copy(scan);
	if ((record = hwc_broadcast_read(scan->reader, number)) == NULL)
		return NULL;
	hwc_scratch_reset(&scan->scratch);
	scan->batch.nrows = (int) record->nrows;
	for (int c = -1; (c = bms_next_member(scan->columns, c)) >= 0;)
		scan->batch.columns[c] = hwc_record_column(record, c, scan->types[c], &scan->scratch);
	return &scan->batch;
}

static HwcBatch *
read_store(HwcNode *node, bool eager)
{
	CteNode *scan = (CteNode *) node;
	HwcSpool *spool = &scan->store->spool;
	HwcSpoolCursor *cursor = &scan->cursor;

	if (cursor->end == spool->nrows)
	{
		MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);
		const HwcBatch *fresh;

		pass_filters_to_query(scan->store);
		fresh = hwc_input_next(&scan->store->input, eager || hwc_cte_scan_plan(node)->runs_ahead);
		if (fresh)
		{
			hwc_spool_merge_tail(spool, cursor);
			hwc_spool_append(spool, fresh->columns, fresh->nrows);
		}
		MemoryContextSwitchTo(caller);
		if (fresh == NULL)
			return NULL;
	}

	hwc_spool_seek(spool, cursor, cursor->end);
	scan->batch.nrows = (int) (cursor->end - cursor->first);
	for (int c = -1; (c = bms_next_member(scan->columns, c)) >= 0;)
		scan->batch.columns[c] = cursor->columns[c];
	return &scan->batch;
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	CteNode *scan = (CteNode *) node;

	return scan->store == NULL || scan->shared_next_record ? read_copy(scan)
														   : read_store(node, eager);
}

static void
clear_store(Store *store)
{
	hwc_spool_clear(&store->spool);
	if (store->copy != NULL)
		dsm_detach(store->copy);
	store->copy = NULL;
}

static void
close_copy(CteNode *scan)
{
	if (scan->reader != NULL)
		hwc_broadcast_close(scan->reader);
	scan->reader = NULL;
}

static void
rescan(HwcNode *node)
{
	CteNode *scan = (CteNode *) node;
	Store *store = scan->store;

	scan->next_record = 0;
	if (store == NULL)
		return;
	close_copy(scan);

	/* Each scan of a query whose parameters changed comes here before it reads again. */
	if (store->input.child->chgParam != NULL)
	{
		clear_store(store);
		hwc_input_rescan(&store->input);
	}
	hwc_spool_rewind(&scan->cursor);
}

static void
end(HwcNode *node)
{
	CteNode *scan = (CteNode *) node;

	close_copy(scan);
	if (scan->store == NULL)
		return;
	hwc_spool_remove_cursor(&scan->store->spool, &scan->cursor);
	if (scan->owns_store)
		clear_store(scan->store);
}

static Size
shared_size(HwcNode *node, int nworkers)
{
	return sizeof(pg_atomic_uint64);
}

static void
shared_attach(HwcNode *node, void *shared)
{
	((CteNode *) node)->shared_next_record = shared;
}

static void
shared_reset(HwcNode *node, void *shared)
{
	pg_atomic_init_u64(shared, 0);
}

static void
shared_init(HwcNode *node, void *shared, dsm_segment *segment, int nworkers)
{
	shared_reset(node, shared);
	shared_attach(node, shared);
}

static void
shared_detach(HwcNode *node)
{
	((CteNode *) node)->shared_next_record = NULL;
}

static void
explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	ExplainPropertyText("CTE Name", strVal(hwc_cte_scan_plan(node)->name), es);
}

const HwcNodeMethods hwc_cte_scan_methods = {
	.size = sizeof(CteNode),
	.begin = begin,
	.produce = produce,
	.pass_filter_on = pass_filter_on,
	.rescan = rescan,
	.end = end,
	.explain_plan = explain_plan,
	.shared_size = shared_size,
	.shared_init = shared_init,
	.shared_reset = shared_reset,
	.shared_attach = shared_attach,
	.shared_detach = shared_detach,
};
