/*
 * picker.c
 *	  Goes through a picker's owners, and takes the first rows of each from a store or a look-up.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "ops/lateral/state.h"
#include "store/search/words.h"

/* A batch of rows that had to be copied ends early if they are wide. */
#define MAX_COPIED_BYTES ((Size) 256 << 10)

static int
position_of_parameter(const HwcPickerPlan *plan, const Node *expr)
{
	ListCell *cell;

	if (IsA(expr, RelabelType))
		expr = (const Node *) ((const RelabelType *) expr)->arg;
	if (IsA(expr, Param) && ((const Param *) expr)->paramkind == PARAM_EXEC)
		foreach(cell, plan->parameters)
			if (lfirst_int(cell) == ((const Param *) expr)->paramid)
				return foreach_current_index(cell);
	return -1;
}

static void
add_operand(HwcPicker *picker, const OpExpr *comparison)
{
	bool column_is_left = IsA(linitial(comparison->args), Var);
	Node *expr = list_nth(comparison->args, column_is_left);
	HwcWordComparison words = {.how = HWC_EQ};

	if (picker->noperands >= picker->nkeys)
		hwc_compare_by_words(column_is_left ? comparison->opno : get_commutator(comparison->opno),
							 comparison->inputcollid, &words);
	picker->operands[picker->noperands++] = (HwcPickerOperand){
		.column = list_nth_node(Var, comparison->args, !column_is_left)->varattno - 1,
		.how = words.how,
		.parameter = position_of_parameter(picker->plan, expr),
		.expr = ExecInitExpr((Expr *) expr, NULL),
		.type = hwc_storage_of(exprType(expr))};
}

static void
init_source(HwcPicker *picker, PlanState *source)
{
	int varno = source == innerPlanState(picker->node) ? INNER_VAR : OUTER_VAR;
	List *columns = NIL;
	ListCell *cell;

	picker->types = palloc(sizeof(HwcStorage) * list_length(source->plan->targetlist));
	foreach(cell, source->plan->targetlist)
	{
		columns = lappend(columns, makeVarFromTargetEntry(varno, lfirst(cell)));
		picker->types[picker->ncolumns++] = hwc_storage_of(exprType(llast(columns)));
	}
	hwc_input_init(&picker->source, picker->node, source, NIL, columns);
}

HwcPicker *
hwc_picker_create(HwcNode *node, const HwcPickerPlan *plan, PlanState *source, int eflags)
{
	HwcPicker *picker = palloc0(sizeof(HwcPicker));
	EState *estate = node->css.ss.ps.state;
	List *comparisons = list_concat_copy(plan->equalities, plan->bounds);
	ListCell *cell;

	picker->node = node;
	picker->plan = plan;
	picker->role = GetUserId();
	picker->eflags = eflags;
	picker->econtext = CreateExprContext(estate);
	init_source(picker, source);
	picker->slot = ExecInitExtraTupleSlot(estate, ExecGetResultType(source), &TTSOpsVirtual);
	picker->econtext->ecxt_outertuple = picker->econtext->ecxt_innertuple =
		ExecStoreAllNullTuple(picker->slot);
	picker->others = ExecInitQual(plan->others, NULL);

	picker->nkeys = list_length(plan->equalities);
	picker->operands = palloc(sizeof(HwcPickerOperand) * list_length(comparisons));
	picker->values = palloc(sizeof(HwcColumn) * list_length(comparisons));
	foreach(cell, comparisons)
		add_operand(picker, lfirst(cell));
	foreach(cell, plan->parameters)
		picker->varying = bms_add_member(picker->varying, lfirst_int(cell));

	picker->look_up = hwc_input_init_child(node, plan->look_up, eflags);
	if (picker->look_up != NULL)
		ExecSetTupleBound(plan->count, picker->look_up);
	picker->picked.columns = palloc0(sizeof(HwcColumn) * picker->ncolumns);
	hwc_scratch_init(&picker->owner_memory);
	hwc_scratch_init(&picker->scratch);
	hwc_picker_init_ways(picker);
	return picker;
}

void
hwc_picker_start(HwcPicker *picker, const HwcBatch *owners, int first, int end)
{
	picker->owners = owners;
	picker->owner = picker->first = first;
	picker->end = end;
	picker->is_open = false;
	hwc_picker_choose_way(picker);
}

/* Sets *range to the values that pass an owner's bounds.  False if none does. */
static inline bool
range_of(const HwcPicker *picker, int row, HwcKeyedRange *range)
{
	*range = HWC_WHOLE_RANGE;
	for (int o = picker->nkeys; o < picker->noperands; o++)
	{
		HwcComparison how = picker->operands[o].how;
		int64 value = (int64) picker->values[o].values[row];

		if (hwc_is_null(&picker->values[o], row) || (how == HWC_LT && value == PG_INT64_MIN) ||
			(how == HWC_GT && value == PG_INT64_MAX))
			return false;
		if (how != HWC_LT && how != HWC_LE)
			range->low = Max(range->low, value + (how == HWC_GT));
		if (how != HWC_GT && how != HWC_GE)
			range->high = Min(range->high, value - (how == HWC_LT));
	}
	return true;
}

static void
unpack_row(HwcPicker *picker, const char *row)
{
	const HwcRowLayout *layout = hwc_keyed_rows_layout(picker->store);
	TupleTableSlot *slot = picker->slot;

	for (int c = 0; c < picker->ncolumns; c++)
		slot->tts_values[c] = hwc_row_value(layout, c, row, &slot->tts_isnull[c]);
}

static bool
passes_others(HwcPicker *picker, const char *row)
{
	CHECK_FOR_INTERRUPTS();
	unpack_row(picker, row);
	return ExecQualAndReset(picker->others, picker->econtext);
}

/* The current owner's next row in the store, or NULL. */
static inline char *
next_stored_row(HwcPicker *picker)
{
	char *row;

	if (!picker->is_open)
	{
		HwcKeyedRange range;

		picker->is_open = true;
		picker->npicked = 0;
		if (!range_of(picker, picker->owner - picker->first, &range))
			return NULL;
		hwc_keyed_rows_seek(picker->store, &picker->sought, picker->owner - picker->first, range);
		if (picker->others != NULL)
			hwc_picker_set_parameters(picker, picker->owner);
	}
	if (picker->npicked == picker->plan->count)
		return NULL;
	do
		row = hwc_keyed_rows_next(picker->store);
	while (row != NULL && picker->others != NULL && !passes_others(picker, row));
	picker->npicked += row != NULL;
	return row;
}

static void
open_look_up(HwcPicker *picker)
{
	picker->is_open = true;
	picker->npicked = 0;
	picker->timing = hwc_sampling_weight(++picker->look_ups);
	picker->wasted_ns -= picker->search_ns;
	hwc_picker_set_parameters(picker, picker->owner);
	picker->look_up->chgParam = bms_add_members(picker->look_up->chgParam, picker->varying);
}

/* The current owner's next row from core's plan, or NULL. */
static TupleTableSlot *
next_looked_up_row(HwcPicker *picker)
{
	MemoryContext caller;
	int64 began = 0;
	TupleTableSlot *slot;

	/* A Memoize keeps only the results that have been read to their end. */
	if (picker->is_open && picker->npicked == picker->plan->count &&
		!IsA(picker->look_up, MemoizeState))
		return NULL;
	caller = MemoryContextSwitchTo(picker->econtext->ecxt_per_query_memory);
	if (!picker->is_open)
		open_look_up(picker);
	if (picker->timing > 0)
		began = hwc_picker_clock();
	slot = ExecProcNode(picker->look_up);
	if (picker->timing > 0)
		picker->wasted_ns += (double) (picker->timing * (hwc_picker_clock() - began));
	MemoryContextSwitchTo(caller);
	picker->npicked += !TupIsNull(slot);
	return TupIsNull(slot) ? NULL : slot;
}

TupleTableSlot *
hwc_picker_next_row(HwcPicker *picker)
{
	const char *row;

	if (picker->store == NULL)
		return next_looked_up_row(picker);
	if ((row = next_stored_row(picker)) == NULL)
		return NULL;
	unpack_row(picker, row);
	return picker->slot;
}

static inline bool
has_room(const HwcPicker *picker, Size byte_limit)
{
	return picker->owner < picker->end && picker->picked.nrows < HWC_BATCH_ROWS &&
		   picker->scratch.used < byte_limit;
}

/* Notes whose the next row is, or goes on to the next owner.  Returns whether to add a row. */
static inline bool
account_for_row(HwcPicker *picker, bool found, bool pads)
{
	picker->picked.owners[picker->picked.nrows] = (HwcRowNumber) picker->owner;
	picker->owner += !found;
	picker->is_open = found;
	return found || (pads && picker->npicked == 0);
}

static void
pick_from_store(HwcPicker *picker, const Bitmapset *wanted, bool pads)
{
	const HwcRowLayout *layout = hwc_keyed_rows_layout(picker->store);
	HwcPicked *picked = &picker->picked;
	char *rows[HWC_BATCH_ROWS];
	MemoryContext caller = MemoryContextSwitchTo(picker->scratch.context);
	char *padding = pads ? hwc_row_of_nulls(layout) : NULL;

	MemoryContextSwitchTo(caller);
	while (has_room(picker, MAX_COPIED_BYTES))
	{
		char *row = next_stored_row(picker);

		if (account_for_row(picker, row != NULL, pads))
			rows[picked->nrows++] =
				row ? hwc_keyed_rows_hold(picker->store, row, &picker->scratch) : padding;
	}
	for (int c = -1; picked->nrows > 0 && (c = bms_next_member(wanted, c)) >= 0;)
		picked->columns[c] = hwc_rows_decode(layout, c, rows, picked->nrows, &picker->scratch);
}

static void
pick_by_look_ups(HwcPicker *picker, const Bitmapset *wanted, bool pads)
{
	HwcPicked *picked = &picker->picked;
	Size byte_limit;

	for (int c = -1; (c = bms_next_member(wanted, c)) >= 0;)
		picked->columns[c] =
			(HwcColumn){.values = hwc_scratch_array(&picker->scratch, Datum, HWC_BATCH_ROWS),
						.nulls = hwc_scratch_array(&picker->scratch, bool, HWC_BATCH_ROWS)};
	byte_limit = picker->scratch.used + MAX_COPIED_BYTES;
	while (has_room(picker, byte_limit))
	{
		TupleTableSlot *slot = next_looked_up_row(picker);

		if (!account_for_row(picker, slot != NULL, pads))
			continue;
		for (int c = -1; (c = bms_next_member(wanted, c)) >= 0;)
		{
			bool isnull = true;
			Datum value = slot ? slot_getattr(slot, c + 1, &isnull) : (Datum) 0;

			picked->columns[c].nulls[picked->nrows] = isnull;
			picked->columns[c].values[picked->nrows] =
				isnull ? (Datum) 0 : hwc_value_import(value, picker->types[c], &picker->scratch);
		}
		picked->nrows++;
	}
}

const HwcPicked *
hwc_picker_next(HwcPicker *picker, const Bitmapset *wanted, bool pads)
{
	if (picker->owner == picker->end)
		return NULL;
	hwc_scratch_reset(&picker->scratch);
	picker->picked.nrows = 0;
	if (picker->store != NULL)
		pick_from_store(picker, wanted, pads);
	else
		pick_by_look_ups(picker, wanted, pads);
	return picker->picked.nrows > 0 ? &picker->picked : NULL;
}

void
hwc_picker_rescan(HwcPicker *picker)
{
	Bitmapset *changed = picker->node->css.ss.ps.chgParam;

	picker->owner = picker->end;
	picker->has_announced_rows = false;
	if (picker->source.child->chgParam != NULL)
	{
		ExecReScan(picker->source.child);
		if (picker->batch_look_up != NULL)
			ExecReScan(&picker->batch_look_up->css.ss.ps);
		if (picker->is_kept)
			hwc_keyed_rows_release(picker->by_key);
		picker->is_kept = picker->has_served = false;
		picker->wasted_ns = 0;
	}

	/*
	 * Only a Memoize has to hear of every change, since each look-up starts all other nodes over.
	 */
	if (picker->look_up != NULL && IsA(picker->look_up, MemoizeState) && changed != NULL)
		UpdateChangedParamSet(picker->look_up, changed);
}

void
hwc_picker_end(HwcPicker *picker)
{
	if (picker->by_key != NULL)
		hwc_keyed_rows_release(picker->by_key);
	if (picker->by_owner != NULL)
	{
		hwc_keyed_rows_release(picker->by_owner);
		ExecEndNode(&picker->batch_look_up->css.ss.ps);
	}
	ExecEndNode(picker->look_up);
}
