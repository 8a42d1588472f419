/*
 * read_ahead.c
 *	  HwcReadAhead: runs its child to the end in parallel mode, and then returns the stored rows.
 *
 * Nothing may be written in parallel mode, and core's executor enters it for a whole statement or
 * not at all.  So core gives a statement that writes no workers.  This node enters parallel mode by
 * itself, and its workers have exited before it returns a row.  They read the statement's snapshot,
 * which shows none of the statement's own changes, so it does not matter when they run.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"

#include "inspect/inspect.h"
#include "model/walk.h"
#include "node/carried.h"
#include "node/command_id.h"
#include "node/explain.h"
#include "node/parallel_room.h"
#include "node/workers.h"
#include "ops/gather/read_ahead.h"
#include "store/spill/spool.h"

/* The batch that is being returned does not count against work_mem. */
#define MAX_BATCH_BYTES ((Size) 256 << 10)

typedef struct ReadAheadPlan
{
	List *columns; /* IntList: the resnos of the child's columns that are stored */
} ReadAheadPlan;

typedef struct ReadAhead
{
	HwcNode node;
	HwcInput input;
	HwcCarried carried;
	HwcSpool spool;
	HwcSpoolCursor cursor;
	bool has_read;
	PlannedStmt *statement; /* hwc's plan; see read_in_parallel_mode() */
} ReadAhead;

static void
begin(HwcNode *node, int eflags)
{
	ReadAhead *self = (ReadAhead *) node;
	Plan *child = outerPlan(hwc_node_plan(node));

	outerPlanState(node) = hwc_input_init_child(node, child, eflags);
	hwc_carried_init(&self->carried, child, ((const ReadAheadPlan *) node->data)->columns);
	hwc_carried_read(&self->carried, &self->input, node, NULL);
	hwc_node_init_output(
		node, hwc_node_program(node, ExecGetResultType(outerPlanState(node)), NULL), NULL);

	hwc_spool_init(&self->spool, (Size) work_mem * 1024);
	self->spool.types = self->carried.types;
	self->spool.ncolumns = self->carried.ncolumns;
	self->spool.max_batch_bytes = MAX_BATCH_BYTES;
	hwc_spool_add_cursor(&self->spool, &self->cursor);
	self->statement = node->css.ss.ps.state->es_plannedstmt;
}

static void
store_input(ReadAhead *self)
{
	HwcNodeStats *stats = &self->node.stats;
	const HwcBatch *batch;

	while ((batch = hwc_input_next(&self->input, true)) != NULL)
		hwc_spool_append(&self->spool, batch->columns, batch->nrows);
	hwc_node_note_memory(&self->node, self->spool.peak_memory);
	stats->spills += self->spool.disk_bytes > 0;
	stats->disk_bytes = Max(stats->disk_bytes, self->spool.disk_bytes);
}

/*
 * Workers get their subplans and parameters from es_plannedstmt, which plan/recheck.c has pointed
 * at core's plan.  After an error, the abort ends parallel mode.
 */
static void
read_in_parallel_mode(ReadAhead *self)
{
	PlanState *child = outerPlanState(self);
	EState *estate = child->state;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	PlannedStmt *for_rechecks = estate->es_plannedstmt;
	bool was_parallel = estate->es_use_parallel_mode;
	HwcWorkerCounts counts = hwc_begin_counting_workers(child);

	hwc_make_parallel_room(child);
	estate->es_plannedstmt = self->statement;
	estate->es_use_parallel_mode = true;
	hwc_leave_used_command_id();
	EnterParallelMode();

	store_input(self);
	ExecShutdownNode(child);

	ExitParallelMode();
	estate->es_use_parallel_mode = was_parallel;
	estate->es_plannedstmt = for_rechecks;
	hwc_end_counting_workers(&counts);
	MemoryContextSwitchTo(caller);
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	ReadAhead *self = (ReadAhead *) node;
	HwcSpoolCursor *cursor = &self->cursor;

	if (!self->has_read)
		read_in_parallel_mode(self);
	self->has_read = true;
	if (cursor->end == self->spool.nrows)
		return NULL;
	hwc_spool_seek(&self->spool, cursor, cursor->end);
	return hwc_carried_spread(&self->carried, cursor->columns, (int) (cursor->end - cursor->first));
}

static void
end(HwcNode *node)
{
	hwc_spool_clear(&((ReadAhead *) node)->spool);
}

static void
rescan(HwcNode *node)
{
	ReadAhead *self = (ReadAhead *) node;

	hwc_spool_clear(&self->spool);
	self->has_read = false;
	hwc_input_rescan(&self->input);
}

static void
explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	hwc_explain_resources(stats, es);
}

static void
predict(HwcWork *work)
{
	Plan *child = outerPlan(work->plan);
	List *columns = ((const ReadAheadPlan *) work->data)->columns;
	double rows = hwc_predict_child(work, child, hwc_request(work, work->request.loops, 1));
	double bytes = rows * hwc_width_of_columns(child, columns);

	hwc_formula_execute(work->formula, 2 * rows * list_length(columns), "values stored",
						HWC_FIG_BATCH_COLUMN);
	hwc_formula_allocate(work->formula, Min(bytes, HWC_WORK_MEM_BYTES), HWC_ACCESS_DEPENDENT);
	hwc_formula_spill(work->formula, bytes - HWC_WORK_MEM_BYTES);
}

static const HwcNodeMethods methods = {
	.size = sizeof(ReadAhead),
	.begin = begin,
	.produce = produce,
	.rescan = rescan,
	.end = end,
	.explain_run = explain_run,
};

static const HwcPlanField fields[] = {
	HWC_NODE_FIELD(ReadAheadPlan, columns),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_read_ahead_operator = {
	.custom_scan = {"HwcReadAhead", hwc_node_create},
	.totals = HWC_EXCHANGE_TOTALS,
	.methods = &methods,
	.fields = fields,
	.data_size = sizeof(ReadAheadPlan),
	.predict = predict,
};

Plan *
hwc_add_read_ahead(Plan *gathered, const Plan *serial, HwcDivision *division)
{
	const HwcPlace *place = &hwc_site_of(serial, division)->place;
	ReadAheadPlan data;
	Plan like;
	Plan *node;

	if (gathered == NULL || hwc_uses_record((Node *) gathered->targetlist) ||
		!hwc_may_produce_ahead(serial, division))
		return NULL;
	data.columns = hwc_used_columns(gathered, place);
	like = hwc_plan_above(gathered, T_CustomScan);
	like.plan_node_id = division->next_id++;
	node = &hwc_make_node(&like, &hwc_read_ahead_operator, &data, place)->scan.plan;
	hwc_show_null_constants(node, serial->targetlist);
	return node;
}
