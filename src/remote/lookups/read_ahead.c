/*
 * read_ahead.c
 *	  Stands between a nested loop and its outer side, and reads that a batch at a time.
 *
 * It takes the place of the outer side's function, and so is no node that others would have to
 * know.  It learns of a rescan as a set-returning function does, from the loop's ExprContext.
 *
 * A loop that may stop early reads ahead only what can raise no error.  Its batches start with one
 * row and grow, and end early if a row takes longer to find than a request would.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "machine/clock.h"
#include "remote/lookups/read_ahead.h"

/* The least that a request to another server takes */
#define REQUEST_NS 50000

static dlist_head all = DLIST_STATIC_INIT(all);

static HwcReadAhead *
find(const PlanState *outer)
{
	dlist_iter iter;

	dlist_foreach(iter, &all)
		if (outerPlanState(dlist_container(HwcReadAhead, node, iter.cur)->loop) == outer)
			return dlist_container(HwcReadAhead, node, iter.cur);
	return NULL;
}

static void
forget(void *ahead)
{
	dlist_delete(&((HwcReadAhead *) ahead)->node);
}

static void
on_rescan(Datum argument)
{
	HwcReadAhead *ahead = (HwcReadAhead *) DatumGetPointer(argument);

	ahead->started = ahead->exhausted = false;
	ahead->nrows = ahead->current = 0;
}

static NullableDatum *
copy_row(const HwcReadAhead *ahead, TupleTableSlot *slot)
{
	MemoryContext caller = MemoryContextSwitchTo(ahead->context);
	TupleDesc desc = slot->tts_tupleDescriptor;
	NullableDatum *row = palloc(sizeof(NullableDatum) * desc->natts);

	for (int a = -1; (a = bms_next_member(ahead->used, a)) >= 0;)
	{
		const FormData_pg_attribute *attribute = TupleDescAttr(desc, a - 1);
		NullableDatum *field = &row[a - 1];

		field->value = slot_getattr(slot, a, &field->isnull);
		if (!field->isnull)
			field->value = datumCopy(field->value, attribute->attbyval, attribute->attlen);
	}
	MemoryContextSwitchTo(caller);
	return row;
}

/* The size of the next batch, for a loop that runs to its end */
static int
wanted_after(int nrows)
{
	if (nrows < HWC_USUAL_ROWS_AHEAD)
		return HWC_USUAL_ROWS_AHEAD;
	return Min(nrows * HWC_AHEAD_GROWTH, HWC_MAX_ROWS_AHEAD);
}

static void
read_batch(HwcReadAhead *ahead, PlanState *outer)
{
	bool reaches_all = hwc_loop_reaches_all(ahead);
	int wanted = reaches_all ? wanted_after(ahead->nrows) : ahead->wanted;
	int64 start = reaches_all ? 0 : hwc_now();

	MemoryContextReset(ahead->context);
	ahead->rows = MemoryContextAlloc(ahead->context, sizeof(NullableDatum *) * wanted);
	ahead->batch++;
	ahead->nrows = ahead->current = 0;
	while (!ahead->exhausted && ahead->nrows < wanted)
	{
		TupleTableSlot *slot = ahead->read(outer);

		if ((ahead->exhausted = TupIsNull(slot)))
			break;
		ahead->rows[ahead->nrows++] = copy_row(ahead, slot);
		if (MemoryContextMemAllocated(ahead->context, false) > (Size) work_mem * 1024 ||
			(!reaches_all && hwc_now() - start > (int64) REQUEST_NS * ahead->nrows))
			break;
	}
	if (ahead->is_harmless)
		ahead->wanted = Min(ahead->wanted * HWC_AHEAD_GROWTH, HWC_USUAL_ROWS_AHEAD);
}

static TupleTableSlot *
next_row(PlanState *outer)
{
	HwcReadAhead *ahead = find(outer);
	TupleTableSlot *slot = ExecClearTuple(ahead->slot);

	if (!ahead->started)
	{
		RegisterExprContextCallback(ahead->loop->js.ps.ps_ExprContext, on_rescan,
									PointerGetDatum(ahead));
		ahead->started = true;
		ahead->wanted = 1;
	}
	if (++ahead->current >= ahead->nrows)
		read_batch(ahead, outer);
	if (ahead->nrows == 0)
		return slot;

	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
	for (int a = -1; (a = bms_next_member(ahead->used, a)) >= 0;)
	{
		slot->tts_values[a - 1] = ahead->rows[ahead->current][a - 1].value;
		slot->tts_isnull[a - 1] = ahead->rows[ahead->current][a - 1].isnull;
	}
	return ExecStoreVirtualTuple(slot);
}

static Bitmapset *
used_attributes(const NestLoop *plan)
{
	List *exprs = list_make3(plan->join.plan.targetlist, plan->join.plan.qual, plan->join.joinqual);
	ListCell *cell;

	foreach(cell, plan->nestParams)
		exprs = lappend(exprs, lfirst_node(NestLoopParam, cell)->paramval);
	return hwc_attributes_of((Node *) exprs, OUTER_VAR);
}

HwcReadAhead *
hwc_read_ahead_of(NestLoopState *loop)
{
	PlanState *outer = outerPlanState(loop);
	HwcReadAhead *ahead = find(outer);

	if (ahead != NULL)
		return ahead;
	ahead = palloc(sizeof(HwcReadAhead));

	/* The loop's expressions may have been compiled for the outer side's kind of slot. */
	*ahead = (HwcReadAhead){.on_reset = {.func = forget, .arg = ahead},
							.loop = loop,
							.read = outer->ExecProcNodeReal,
							.used = used_attributes((NestLoop *) loop->js.ps.plan),
							.slot = ExecInitExtraTupleSlot(outer->state, ExecGetResultType(outer),
														   ExecGetResultSlotOps(outer, NULL)),
							.context = AllocSetContextCreate(CurrentMemoryContext, "hwc rows ahead",
															 ALLOCSET_DEFAULT_SIZES),
							.is_harmless = hwc_plan_is_harmless(outer->plan)};
	dlist_push_head(&all, &ahead->node);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &ahead->on_reset);
	ExecSetExecProcNode(outer, next_row);
	return ahead;
}

void
hwc_read_ahead_set_parameters(const HwcReadAhead *ahead, int row)
{
	const PlanState *loop = &ahead->loop->js.ps;
	ListCell *cell;

	foreach(cell, ((const NestLoop *) loop->plan)->nestParams)
	{
		const NestLoopParam *parameter = lfirst(cell);
		const NullableDatum *field = &ahead->rows[row][parameter->paramval->varattno - 1];

		loop->state->es_param_exec_vals[parameter->paramno].value = field->value;
		loop->state->es_param_exec_vals[parameter->paramno].isnull = field->isnull;
	}
}
