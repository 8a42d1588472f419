/*
 * exec.c
 *	  HwcCteScan: reads a WITH query's result as batches.
 *
 * As in core, all scans of the query share its result, and whichever gets ahead runs the
 * query further.  The result is a rewindable spool, with a cursor for each scan.  The first
 * scan to begin creates it in the executor's memory, and closes its file at the end.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"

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
} Store;

typedef struct CteNode
{
	HwcNode node;
	Store *store;
	bool owns_store;
	HwcSpoolCursor cursor;
	Bitmapset *columns; /* those that this scan reads */
	HwcBatch batch;
} CteNode;

static Store *
create_store(HwcNode *node, PlanState *query)
{
	Store *store = palloc0(sizeof(Store));
	HwcStorage *types = palloc(sizeof(HwcStorage) * list_length(query->plan->targetlist));
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, query->plan->targetlist)
	{
		columns = lappend(columns, makeVarFromTargetEntry(OUTER_VAR, lfirst(cell)));
		types[foreach_current_index(cell)] = hwc_storage_of(((Var *) llast(columns))->vartype);
	}
	hwc_input_init(&store->input, node, query, NIL, columns);
	hwc_stage_keep_forms(&store->input.stage, NULL);
	store->input.harmless = hwc_cte_scan_plan(node)->harmless;

	hwc_spool_init(&store->spool, (Size) work_mem * 1024);
	store->spool.types = types;
	store->spool.ncolumns = list_length(columns);
	store->spool.rewindable = true;
	store->spool.max_batch_bytes =
		Max(MAX_BATCH_BYTES, BATCH_BYTES_PER_COLUMN * list_length(columns));
	return store;
}

static void
begin(HwcNode *node, int eflags)
{
	CteNode *scan = (CteNode *) node;
	EState *estate = node->css.ss.ps.state;
	PlanState *query = list_nth(estate->es_subplanstates, hwc_cte_scan_plan(node)->plan_id - 1);
	Datum *shared = &estate->es_param_exec_vals[hwc_cte_scan_plan(node)->param].value;
	HwcProgram *program = hwc_node_program(node, ExecGetResultType(query), NULL);
	int ncolumns = list_length(query->plan->targetlist);

	scan->owns_store = *shared == (Datum) 0;
	if (scan->owns_store)
		*shared = PointerGetDatum(create_store(node, query));
	scan->store = (Store *) DatumGetPointer(*shared);
	scan->store->nscans++;

	scan->columns = hwc_program_columns(program, (Node *) hwc_node_output_exprs(node));
	scan->batch.columns = palloc0(sizeof(HwcColumn) * ncolumns);
	hwc_spool_add_cursor(&scan->store->spool, &scan->cursor);
	scan->cursor.ignored = bms_del_members(bms_add_range(NULL, 0, ncolumns - 1), scan->columns);
	hwc_node_init_output(node, program, NULL);
}

/* The scan tests the stored rows, since another scan of the query may yet begin. */
static bool
pass_filter_on(HwcNode *node, HwcKeyFilter *filter, List *keys)
{
	Store *store = ((CteNode *) node)->store;

	if (store->nscans == 1 && hwc_filter_may_reach_store(filter))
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

static HwcBatch *
produce(HwcNode *node, bool eager)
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

static void
rescan(HwcNode *node)
{
	CteNode *scan = (CteNode *) node;
	Store *store = scan->store;

	/* Each scan of a query whose parameters changed comes here before it reads again. */
	if (store->input.child->chgParam != NULL)
	{
		hwc_spool_clear(&store->spool);
		hwc_input_rescan(&store->input);
	}
	hwc_spool_rewind(&scan->cursor);
}

static void
end(HwcNode *node)
{
	CteNode *scan = (CteNode *) node;

	hwc_spool_remove_cursor(&scan->store->spool, &scan->cursor);
	if (scan->owns_store)
		hwc_spool_clear(&scan->store->spool);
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
};
