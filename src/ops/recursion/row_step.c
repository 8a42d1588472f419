/*
 * row_step.c
 *	  Feeds core's plan of a recursive term, and turns its rows into batches of one.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/tuplestore.h"

#include "ops/recursion/row_step.h"

HwcRowStep *
hwc_row_step_create(Plan *plan, HwcIteration *iteration, const HwcStorage *types, EState *estate,
					int eflags)
{
	HwcRowStep *step = palloc0(sizeof(HwcRowStep));
	int ncolumns = iteration->desc->natts;

	NodeSetTag(&iteration->core, T_RecursiveUnionState);
	iteration->core.ps.ps_ResultTupleDesc = iteration->desc;
	iteration->core.working_table = tuplestore_begin_heap(false, false, work_mem);

	step->plan = ExecInitNode(plan, estate, eflags & ~(EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK));
	step->iteration = iteration;
	step->next = tuplestore_begin_heap(false, false, work_mem);
	step->stored = ExecInitExtraTupleSlot(estate, iteration->desc, &TTSOpsMinimalTuple);
	step->row = (HwcBatch){.nrows = 1, .columns = palloc(sizeof(HwcColumn) * ncolumns)};
	step->values = palloc(sizeof(Datum) * ncolumns);
	step->types = types;
	hwc_scratch_init(&step->scratch);
	return step;
}

void
hwc_row_step_restart(HwcRowStep *step, int param)
{
	Tuplestorestate *spent = step->iteration->core.working_table;

	tuplestore_clear(spent);
	step->iteration->core.working_table = step->next;
	step->next = spent;
	step->plan->chgParam = bms_add_member(step->plan->chgParam, param);
}

static inline HwcBatch *
as_batch(HwcRowStep *step, TupleTableSlot *slot)
{
	if (step->scratch.used > 0)
		hwc_scratch_reset(&step->scratch);
	slot_getallattrs(slot);
	for (int c = 0; c < step->iteration->desc->natts; c++)
	{
		HwcStorage type = step->types[c];
		bool *isnull = &slot->tts_isnull[c];

		if (*isnull)
			step->values[c] = (Datum) 0;
		else if (type.by_value)
			step->values[c] = hwc_sign_extend(slot->tts_values[c], type.length);
		else if (hwc_points_into_memory(slot->tts_values[c], type))
			step->values[c] = hwc_value_import(slot->tts_values[c], type, &step->scratch);
		else
			step->values[c] = slot->tts_values[c];
		step->row.columns[c] =
			(HwcColumn){.values = &step->values[c], .nulls = *isnull ? isnull : NULL};
	}
	return &step->row;
}

HwcBatch *
hwc_row_step_next(HwcRowStep *step)
{
	step->slot = ExecProcNode(step->plan);
	return TupIsNull(step->slot) ? NULL : as_batch(step, step->slot);
}

void
hwc_row_step_keep(HwcRowStep *step)
{
	tuplestore_puttupleslot(step->next, step->slot);
}

void
hwc_row_step_take_rows(HwcRowStep *step, HwcWorkTable *from)
{
	TupleTableSlot *slot = ExecClearTuple(step->stored);
	TupleDesc desc = step->iteration->desc;
	const HwcBatch *rows;

	hwc_work_table_rewind(from);
	while ((rows = hwc_work_table_read(from)) != NULL)
	{
		HwcColumn *columns = step->row.columns;

		hwc_scratch_reset(&step->scratch);
		for (int c = 0; c < desc->natts; c++)
		{
			columns[c] = rows->columns[c];
			hwc_column_flatten(&columns[c], rows->nrows, &step->scratch);
		}
		for (int i = 0; i < rows->nrows; i++)
		{
			for (int c = 0; c < desc->natts; c++)
			{
				slot->tts_values[c] = columns[c].values[i];
				slot->tts_isnull[c] = hwc_is_null(&columns[c], i);
			}
			tuplestore_putvalues(step->next, desc, slot->tts_values, slot->tts_isnull);
		}
	}
	hwc_work_table_clear(from);
}

void
hwc_row_step_give_rows(HwcRowStep *step, HwcWorkTable *to)
{
	tuplestore_clear(step->iteration->core.working_table);
	while (tuplestore_gettupleslot(step->next, true, false, step->stored))
	{
		CHECK_FOR_INTERRUPTS();
		hwc_work_table_add(to, as_batch(step, step->stored));
	}
	tuplestore_clear(step->next);
}

void
hwc_row_step_clear(HwcRowStep *step)
{
	tuplestore_clear(step->iteration->core.working_table);
	tuplestore_clear(step->next);
}
