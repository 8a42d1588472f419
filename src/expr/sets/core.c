/*
 * core.c
 *	  Has core's executor call a set-returning function, on arguments that are already computed.
 *
 * The two places of a call differ as in core.  In FROM, the whole set is stored before its first
 * row is returned, within work_mem.  In a target list, the function is called for each row that is
 * read.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/tuplestore.h"

#include "expr/sets/set_call.h"

typedef struct HwcCoreSet
{
	SetExprState *function; /* reads its inputs from the context's scan slot */
	ExprContext *econtext;
	MemoryContext arguments;

	/* For a call in FROM */
	TupleTableSlot *row;
	Tuplestorestate *rows;
} HwcCoreSet;

void
hwc_core_set_init(HwcSetCall *call, FuncExpr *function, bool is_in_from, EState *estate)
{
	HwcCoreSet *core = call->core = palloc0(sizeof(HwcCoreSet));
	FuncExpr *copy = makeNode(FuncExpr);
	ListCell *cell;

	*copy = *function;
	copy->args = list_copy(function->args);
	foreach(cell, call->inputs)
	{
		Node *input = lfirst(cell);
		int i = foreach_current_index(cell);

		lfirst(list_nth_cell(copy->args, call->input_positions[i])) =
			makeVar(INDEX_VAR, (AttrNumber) (i + 1), exprType(input), exprTypmod(input),
					exprCollation(input), 0);
	}
	core->econtext = CreateExprContext(estate);
	core->econtext->ecxt_scantuple = ExecStoreAllNullTuple(
		ExecInitExtraTupleSlot(estate, ExecTypeFromExprList(call->inputs), &TTSOpsVirtual));
	core->arguments =
		AllocSetContextCreate(CurrentMemoryContext, "hwc set arguments", ALLOCSET_DEFAULT_SIZES);
	if (is_in_from)
	{
		core->function = ExecInitTableFunctionResult((Expr *) copy, core->econtext, NULL);
		core->row = ExecInitExtraTupleSlot(estate, call->desc, &TTSOpsMinimalTuple);
	}
	else
		core->function = ExecInitFunctionResultSet((Expr *) copy, core->econtext, NULL);
}

static void
put_value(HwcSetCall *call, int c, int at, Datum value, bool isnull)
{
	isnull |= !call->is_wanted[c];
	call->columns[c].nulls[at] = isnull;
	call->columns[c].values[at] =
		isnull ? (Datum) 0 : hwc_value_import(value, call->types[c], call->results);
}

static int
read_stored_rows(HwcSetCall *call, int at, int most)
{
	TupleTableSlot *row = call->core->row;
	MemoryContext caller = MemoryContextSwitchTo(row->tts_mcxt);
	int n;

	for (n = 0; n < most && tuplestore_gettupleslot(call->core->rows, true, false, row); n++)
	{
		slot_getallattrs(row);
		for (int c = 0; c < call->desc->natts; c++)
			put_value(call, c, at + n, row->tts_values[c], row->tts_isnull[c]);
	}
	MemoryContextSwitchTo(caller);
	if (n < most)
		hwc_core_set_stop(call);
	return n;
}

static int
read_by_calls(HwcSetCall *call, int at, int most)
{
	HwcCoreSet *core = call->core;
	MemoryContext caller = MemoryContextSwitchTo(core->econtext->ecxt_per_tuple_memory);
	ExprDoneCond done = ExprMultipleResult;
	int n = 0;

	while (n < most && done == ExprMultipleResult)
	{
		bool isnull;
		Datum value;

		CHECK_FOR_INTERRUPTS();
		ResetExprContext(core->econtext);
		value = ExecMakeFunctionResultSet(core->function, core->econtext, core->arguments, &isnull,
										  &done);
		if (done != ExprEndResult)
			put_value(call, 0, at + n++, value, isnull);
	}
	MemoryContextSwitchTo(caller);

	/* A single result is the last, and another call would start the set over. */
	if (done != ExprMultipleResult)
		call->reader = NULL;
	return n;
}

void
hwc_core_set_start(HwcSetCall *call)
{
	static const HwcSetKernel in_from = {.read = read_stored_rows, .copies = true};
	static const HwcSetKernel in_target_list = {.read = read_by_calls, .copies = true};
	HwcCoreSet *core = call->core;
	TupleTableSlot *inputs = core->econtext->ecxt_scantuple;

	for (int i = 0; i < list_length(call->inputs); i++)
	{
		inputs->tts_values[i] = call->args[call->input_positions[i]].value;
		inputs->tts_isnull[i] = call->args[call->input_positions[i]].isnull;
	}
	if (core->row == NULL)
	{
		MemoryContextReset(core->arguments);
		call->reader = &in_target_list;
		return;
	}
	core->rows = ExecMakeTableFunctionResult(core->function, core->econtext, core->arguments,
											 call->desc, false);
	tuplestore_rescan(core->rows);
	call->reader = &in_from;
}

void
hwc_core_set_stop(HwcSetCall *call)
{
	HwcCoreSet *core = call->core;

	if (core->rows == NULL)
	{
		ReScanExprContext(core->econtext);
		return;
	}
	ExecClearTuple(core->row);
	tuplestore_end(core->rows);
	core->rows = NULL;
}
