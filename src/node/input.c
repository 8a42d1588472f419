/*
 * input.c
 *	  Reads batches from a child node.
 *
 * A row of one of core's nodes is valid only until the next is fetched, so its
 * by-reference values are copied into the input's scratch memory.
 *
 * An Append stays core's, with its pruning and its division among workers.  Those of its
 * members that have batches, hwc's nodes and sources, hand each one up in a "parcel", which
 * to core looks like a row.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "executor/instrument.h"
#include "nodes/makefuncs.h"

#include "node/input.h"

/* A batch of wide rows ends early. */
#define MAX_COPIED_BYTES ((Size) 256 << 10)

typedef struct HwcParcel
{
	TupleTableSlot slot; /* never empty, and alone in having no descriptor */
	HwcBatch *batch;
	const HwcInput *input;
	List *carriers; /* the nodes that count it as one row */
} HwcParcel;

HwcSource *(*hwc_source_hook)(PlanState *child, bool hoist_stable);
bool (*hwc_plan_is_source)(const Plan *plan);

PlanState *
hwc_input_init_child(HwcNode *parent, Plan *plan, int eflags)
{
	return ExecInitNode(plan, parent->css.ss.ps.state,
						eflags & ~(EXEC_FLAG_REWIND | EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK));
}

static HwcParcel *
make_parcel(const HwcInput *input, List *carriers)
{
	HwcParcel *parcel = palloc0(sizeof(HwcParcel));

	NodeSetTag(&parcel->slot, T_TupleTableSlot);
	parcel->input = input;
	parcel->carriers = carriers;
	return parcel;
}

static TupleTableSlot *
wrap(HwcParcel *parcel, HwcBatch *batch)
{
	ListCell *cell;

	if (batch == NULL)
		return NULL;
	parcel->batch = batch;
	foreach(cell, parcel->carriers)
		if (((PlanState *) lfirst(cell))->instrument)
			InstrUpdateTupleCount(((PlanState *) lfirst(cell))->instrument, batch->nrows - 1);
	return &parcel->slot;
}

static TupleTableSlot *
next_parcel_of_source(PlanState *state)
{
	HwcSource *source = ((ForeignScanState *) state)->fdw_state;

	return wrap(source->parcel, source->produce(source, source->parcel->input->members_eager));
}

static TupleTableSlot *
next_parcel_of_node(PlanState *state)
{
	HwcNode *node = (HwcNode *) state;

	return wrap(node->parcel, hwc_node_produce(node, node->parcel->input->members_eager));
}

static void
find_members(HwcInput *input, PlanState *state, List *above, bool hoist_stable)
{
	AppendState *append = (AppendState *) state;
	List *carriers = lappend(list_copy(above), state);
	HwcSource *source = hwc_source_hook(state, hoist_stable);
	HwcNode *node = hwc_node_of(state);

	if (source)
	{
		source->parcel = make_parcel(input, carriers);
		ExecSetExecProcNode(state, next_parcel_of_source);
		input->sources = lappend(input->sources, source);
	}
	else if (node)
	{
		node->parcel = make_parcel(input, carriers);
		ExecSetExecProcNode(state, next_parcel_of_node);
		hwc_stage_precede_stage(&node->output);
	}
	for (int m = 0; IsA(state, AppendState) && m < append->as_nplans; m++)
		find_members(input, append->appendplans[m], carriers, hoist_stable);
}

void
hwc_input_init(HwcInput *input, HwcNode *parent, PlanState *child, List *conditions, List *outputs)
{
	TupleDesc desc = ExecGetResultType(child);
	bool inner = child == innerPlanState(parent);
	HwcProgram *program = hwc_node_program(parent, inner ? NULL : desc, inner ? desc : NULL);
	Bitmapset *columns;

	*input = (HwcInput){.child = child, .node = hwc_node_of(child), .lazy_rows = 1};
	hwc_stage_init(&input->stage, program, conditions, outputs);
	if (input->node)
	{
		hwc_stage_precede_stage(&input->node->output);
		return;
	}

	columns = hwc_program_columns(program, (Node *) list_make2(conditions, outputs));
	input->columns = palloc(sizeof(int) * bms_num_members(columns));
	input->types = palloc(sizeof(HwcStorage) * bms_num_members(columns));
	for (int c = -1; (c = bms_next_member(columns, c)) >= 0; input->ncolumns++)
	{
		input->columns[input->ncolumns] = c;
		input->types[input->ncolumns] = hwc_storage_of(TupleDescAttr(desc, c)->atttypid);
	}
	input->batch.columns = palloc0(sizeof(HwcColumn) * desc->natts);
	hwc_scratch_init(&input->scratch);
	find_members(input, child, NIL, program->hoist_stable);
}

void
hwc_input_init_columns(HwcInput *input, HwcNode *parent, const Bitmapset *used)
{
	List *outputs = NIL;
	ListCell *cell;

	foreach(cell, outerPlan(hwc_node_plan(parent))->targetlist)
		outputs = lappend(outputs, bms_is_member(foreach_current_index(cell), used)
									   ? makeVarFromTargetEntry(OUTER_VAR, lfirst(cell))
									   : NULL);
	hwc_input_init(input, parent, outerPlanState(parent), NIL, outputs);
}

static HwcBatch *
take_delivered(HwcInput *input)
{
	HwcBatch *delivered = input->delivered;

	input->delivered = NULL;
	return delivered;
}

static void
append_row(HwcInput *input, TupleTableSlot *slot, int capacity)
{
	int row = input->batch.nrows++;

	if (input->ncolumns > 0)
		slot_getsomeattrs(slot, input->columns[input->ncolumns - 1] + 1);
	for (int i = 0; i < input->ncolumns; i++)
	{
		int c = input->columns[i];
		HwcColumn *column = &input->batch.columns[c];
		HwcStorage type = input->types[i];

		if (unlikely(slot->tts_isnull[c]))
		{
			if (column->nulls == NULL)
				column->nulls = memset(hwc_scratch_alloc(&input->scratch, capacity), 0, capacity);
			column->nulls[row] = true;
			column->values[row] = (Datum) 0;
		}
		else if (type.by_value)
			column->values[row] = hwc_sign_extend(slot->tts_values[c], type.length);
		else
			column->values[row] = hwc_value_import(slot->tts_values[c], type, &input->scratch);
	}
}

/*
 * Pulls rows from one of core's nodes until the batch is full.  For a lazy request that is one row,
 * and twice as many each time if reading ahead is harmless.  A parcel ends the batch: its own batch
 * is returned next, which keeps the rows in order.
 */
static HwcBatch *
collect_rows(HwcInput *input, bool eager)
{
	int capacity = eager ? HWC_BATCH_ROWS : input->lazy_rows;
	Size byte_limit;

	if (input->delivered)
		return take_delivered(input);
	input->members_eager = eager;

	/* Under SERIALIZABLE, merely reading a row can cause an error. */
	if (input->harmless && !IsolationIsSerializable())
		input->lazy_rows = Min(2 * input->lazy_rows, HWC_BATCH_ROWS);

	hwc_scratch_reset(&input->scratch);
	for (int i = 0; i < input->ncolumns; i++)
		input->batch.columns[input->columns[i]] =
			(HwcColumn){hwc_scratch_array(&input->scratch, Datum, capacity)};
	byte_limit = input->scratch.used + MAX_COPIED_BYTES;

	input->batch.nrows = 0;
	while (input->batch.nrows < capacity && input->scratch.used < byte_limit)
	{
		TupleTableSlot *slot = ExecProcNode(input->child);

		if (TupIsNull(slot))
		{
			input->finished = true;
			break;
		}
		if (slot->tts_tupleDescriptor == NULL)
		{
			input->delivered = ((HwcParcel *) slot)->batch;
			return input->batch.nrows > 0 ? &input->batch : take_delivered(input);
		}
		append_row(input, slot, capacity);
	}
	return input->batch.nrows > 0 ? &input->batch : NULL;
}

static bool
fetch_from_child(HwcInput *input, bool eager)
{
	HwcBatch *batch =
		input->node ? hwc_node_next_batch(input->node, eager) : collect_rows(input, eager);

	if (batch)
		hwc_stage_feed(&input->stage, batch);
	else
		input->finished = true;
	return batch != NULL;
}

bool
hwc_input_has_rows(HwcInput *input)
{
	return fetch_from_child(input, false);
}

HwcBatch *
hwc_input_next(HwcInput *input, bool eager)
{
	HwcBatch *batch;

	while ((batch = hwc_stage_next(&input->stage, eager)) == NULL && !input->finished)
		fetch_from_child(input, eager);
	if (batch == NULL)
	{
		hwc_stage_reset(&input->stage);
		if (input->node == NULL)
			hwc_scratch_release(&input->scratch);
	}
	return batch;
}

void
hwc_input_forget(HwcInput *input)
{
	input->finished = false;
	input->lazy_rows = 1;
	input->delivered = NULL;
	hwc_stage_reset(&input->stage);
}

void
hwc_input_rescan(HwcInput *input)
{
	hwc_input_forget(input);

	/* A child whose parameters changed rescans itself when it is next read. */
	if (input->child->chgParam == NULL)
		ExecReScan(input->child);
}
