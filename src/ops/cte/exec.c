/*
 * exec.c
 *	  HwcCteScan: reads a WITH query's result as batches.
 *
 * As in core, the scans share a tuplestore, and whichever gets ahead runs the query
 * further.  But each of its tuples holds a run of packed rows, so the tuplestore does
 * its work, which includes spilling beyond work_mem, once for a batch.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/tuplestore.h"

#include "node/explain.h"
#include "node/input.h"
#include "ops/cte/cte.h"
#include "store/rows/rows.h"

#define RUN_OFFSET MAXALIGN(SizeofMinimalTupleHeader)

/* A run is read back as one batch.  It ends early once it has this size. */
#define RUN_BYTES ((Size) 64 << 10)

typedef struct Store
{
	HwcInput input;
	HwcRowLayout layout;
	Tuplestorestate *runs;
	int64 nruns;
	TupleTableSlot *slot;
} Store;

typedef struct CteNode
{
	HwcNode node;
	Store *store;
	bool owns_store;
	int pointer; /* in the tuplestore */
	int64 next_run;

	Bitmapset *columns;
	TupleTableSlot *slot; /* holds the run that the batch points into */
	HwcScratch scratch;
	HwcBatch batch;
} CteNode;

static Store *
create_store(HwcNode *node, PlanState *query)
{
	EState *estate = node->css.ss.ps.state;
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
	store->input.harmless = hwc_cte_scan_plan(node)->harmless;

	/* The header keeps a row without columns from being empty. */
	hwc_layout_init(&store->layout, types, list_length(columns), columns ? 0 : sizeof(uint32));
	store->runs = tuplestore_begin_heap(false, false, work_mem);
	store->slot = ExecInitExtraTupleSlot(estate, CreateTemplateTupleDesc(0), &TTSOpsMinimalTuple);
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

	scan->owns_store = *shared == (Datum) 0;
	if (scan->owns_store)
		*shared = PointerGetDatum(create_store(node, query));
	scan->store = (Store *) DatumGetPointer(*shared);
	scan->pointer = tuplestore_alloc_read_pointer(scan->store->runs, EXEC_FLAG_REWIND);

	scan->columns = hwc_program_columns(program, (Node *) hwc_node_output_exprs(node));
	scan->slot = ExecInitExtraTupleSlot(estate, CreateTemplateTupleDesc(0), &TTSOpsMinimalTuple);
	scan->batch.columns = palloc0(sizeof(HwcColumn) * scan->store->layout.nfields);
	hwc_scratch_init(&scan->scratch);
	hwc_node_init_output(node, program, NULL);
}

static void
store_batch(Store *store, const HwcBatch *batch)
{
	uint32 sizes[HWC_BATCH_ROWS];
	char *rows[HWC_BATCH_ROWS];
	int most = hwc_rows_per_batch(store->layout.nfields);

	hwc_rows_measure(&store->layout, batch->columns, hwc_all_rows, batch->nrows, sizes);
	for (int first = 0, end = 0; first < batch->nrows; first = end)
	{
		Size size = RUN_OFFSET;
		MinimalTuple run;

		while (end < Min(batch->nrows, first + most) &&
			   (end == first || size + sizes[end] <= RUN_BYTES))
			size += sizes[end++];
		run = palloc0(size);
		run->t_len = (uint32) size;
		for (int i = first; i < end; i++)
			rows[i] = i == first ? (char *) run + RUN_OFFSET : rows[i - 1] + sizes[i - 1];
		hwc_rows_encode(&store->layout, batch->columns, hwc_all_rows + first, end - first,
						rows + first);

		tuplestore_puttupleslot(store->runs, ExecStoreMinimalTuple(run, store->slot, true));
		ExecClearTuple(store->slot);
		store->nruns++;
	}
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	CteNode *scan = (CteNode *) node;
	Store *store = scan->store;
	MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);
	char *rows[HWC_BATCH_ROWS];
	const HwcBatch *fresh;
	MinimalTuple run;

	if (scan->next_run == store->nruns && (fresh = hwc_input_next(&store->input, eager)) != NULL)
		store_batch(store, fresh);
	MemoryContextSwitchTo(caller);
	if (scan->next_run == store->nruns)
		return NULL;

	/* The copy is safe from another scan that makes the tuplestore spill. */
	caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);
	tuplestore_select_read_pointer(store->runs, scan->pointer);
	if (!tuplestore_gettupleslot(store->runs, true, true, scan->slot))
		elog(ERROR, "a WITH query's rows are missing");
	MemoryContextSwitchTo(caller);
	scan->next_run++;

	run = ((MinimalTupleTableSlot *) scan->slot)->mintuple;
	scan->batch.nrows = hwc_run_take(
		&store->layout, &(HwcRun){(char *) run + RUN_OFFSET, (char *) run + run->t_len}, rows);
	hwc_scratch_reset(&scan->scratch);
	for (int c = -1; (c = bms_next_member(scan->columns, c)) >= 0;)
		scan->batch.columns[c] =
			hwc_rows_decode(&store->layout, c, rows, scan->batch.nrows, &scan->scratch);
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
		tuplestore_clear(store->runs);
		store->nruns = 0;
		hwc_input_rescan(&store->input);
	}
	tuplestore_select_read_pointer(store->runs, scan->pointer);
	tuplestore_rescan(store->runs);
	scan->next_run = 0;
}

static void
end(HwcNode *node)
{
	if (((CteNode *) node)->owns_store)
		tuplestore_end(((CteNode *) node)->store->runs);
}

static void
explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	ExplainPropertyText("CTE Name", strVal(hwc_cte_scan_plan(node)->name), es);
}

const HwcNodeMethods hwc_cte_scan_methods = {
	.operator_id = HWC_OP_SCAN,
	.size = sizeof(CteNode),
	.begin = begin,
	.produce = produce,
	.rescan = rescan,
	.end = end,
	.explain_plan = explain_plan,
};
