/*
 * core.c
 *	  Runs an aggregate through its own functions, under core's rules for them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"

#include "expr/aggregates/aggregates.h"
#include "expr/functions/text_order.h"

/* The most pairs of a group and a dictionary entry among which a batch's repeats are found */
#define MAX_PAIRS 16384

static bool
has_null_argument(FunctionCallInfo call, int first)
{
	for (int a = first; a < call->nargs; a++)
		if (call->args[a].isnull)
			return true;
	return false;
}

NullableDatum
hwc_core_call(HwcTransition *transition, FunctionCallInfo function, NullableDatum argument)
{
	Datum value;

	function->args[0] = argument;
	if (function->flinfo->fn_strict && has_null_argument(function, 0))
		return (NullableDatum){.isnull = true};
	transition->context->curpertrans = transition->description;
	function->isnull = false;
	value = FunctionCallInvoke(function);
	return (NullableDatum){value, function->isnull};
}

static Datum
copy_to_state_memory(const HwcTransition *transition, Datum value)
{
	MemoryContext home = transition->context->curaggcontext->ecxt_per_tuple_memory;
	MemoryContext caller;

	if (transition->type.by_value ||
		(DatumIsReadWriteExpandedObject(value, false, transition->type.length) &&
		 MemoryContextGetParent(DatumGetEOHP(value)->eoh_context) == home))
		return value;
	caller = MemoryContextSwitchTo(home);
	value = datumCopy(value, false, transition->type.length);
	MemoryContextSwitchTo(caller);
	return value;
}

static inline void
start(const HwcTransition *transition, HwcCoreState *state)
{
	if (likely(state->started))
		return;
	state->started = true;
	state->isnull = transition->initial.isnull;
	state->has_value = !state->isnull;
	if (state->has_value)
		state->value = copy_to_state_memory(transition, transition->initial.value);
}

/*
 * Follows the rules of core's nodeAgg.c.  A strict function skips rows with a NULL argument, and
 * takes its first input as the state if there is no initial value.  A new state that is passed by
 * reference is copied to the states' memory, and the old one is freed.
 */
void
hwc_core_advance(HwcTransition *transition, HwcCoreState *state)
{
	FunctionCallInfo call = transition->advance;
	NullableDatum next;

	start(transition, state);
	if (call->flinfo->fn_strict)
	{
		if (has_null_argument(call, 1))
			return;
		if (!state->has_value)
		{
			*state = (HwcCoreState){copy_to_state_memory(transition, call->args[1].value), false,
									true, true};
			return;
		}
	}

	next = (NullableDatum){state->value, state->isnull};
	if (transition->text_order == HWC_ORDER_UNKNOWN ||
		!hwc_choose_string(transition, &next.value, call->args[1].value))
		next = hwc_core_call(transition, call, next);
	if (next.isnull)
		next.value = (Datum) 0;

	/* A function that updates its state in place returns the same pointer. */
	if (!transition->type.by_value && next.value != state->value)
	{
		if (!next.isnull)
			next.value = copy_to_state_memory(transition, next.value);
		if (DatumIsReadWriteExpandedObject(state->value, state->isnull, transition->type.length))
			DeleteExpandedObject(state->value);
		else if (!state->isnull)
			pfree(DatumGetPointer(state->value));
	}
	state->value = next.value;
	state->isnull = next.isnull;
}

/* Keeps the first of the selected rows with each pair of group and code, and returns how many. */
static int
drop_repeats(const HwcAggRows *rows, const HwcColumn *column, HwcRowNumber *selected, int n)
{
	int nentries = column->dictionary->count;
	bool seen[MAX_PAIRS];
	int nkept = 0;

	if ((uint64) nentries * rows->ngroups > Min(MAX_PAIRS, 16 * (uint64) n))
		return n;
	memset(seen, false, (Size) nentries * rows->ngroups);
	for (int s = 0; s < n; s++)
	{
		int i = selected[s];
		bool *pair = &seen[(rows->groups ? rows->groups[i] * nentries : 0) + column->codes[i]];
		bool is_new = !*pair & !hwc_is_null(column, i);

		selected[nkept] = i;
		nkept += is_new;
		*pair |= is_new;
	}
	return nkept;
}

int
hwc_agg_filter_rows(const HwcTransition *transition, HwcAggRows *rows, HwcRowNumber *selected)
{
	bool filtered = transition->filter >= 0;
	HwcColumn filter = filtered ? rows->columns[transition->filter] : (HwcColumn){0};
	int n = 0;

	if (filtered)
		hwc_column_flatten(&filter, rows->n, rows->scratch);
	for (int i = 0; i < rows->n; i++)
	{
		selected[n] = i;
		n += !filtered || (!hwc_is_null(&filter, i) && DatumGetBool(filter.values[i]));
	}
	return n;
}

/* Lists the rows that the transition has to see, and returns how many. */
static int
select_rows(const HwcTransition *transition, HwcAggRows *rows, HwcRowNumber *selected)
{
	int n = hwc_agg_filter_rows(transition, rows, selected);

	if (transition->ignores_repeats && rows->columns[transition->args[0]].dictionary)
		return drop_repeats(rows, &rows->columns[transition->args[0]], selected, n);
	return n;
}

static void
update(HwcTransition *transition, HwcAggRows *rows)
{
	MemoryContext per_row = transition->context->tmpcontext->ecxt_per_tuple_memory;
	NullableDatum *args = transition->advance->args + 1;
	HwcRowNumber selected[HWC_BATCH_ROWS];
	int n = select_rows(transition, rows, selected);
	MemoryContext caller;

	/* A dictionary stays, for the next aggregate of the same column. */
	for (int a = 0; a < transition->nargs; a++)
		if (rows->columns[transition->args[a]].dictionary == NULL)
			hwc_column_flatten(&rows->columns[transition->args[a]], rows->n, rows->scratch);

	caller = MemoryContextSwitchTo(per_row);
	for (int s = 0; s < n; s++)
	{
		int i = selected[s];

		CHECK_FOR_INTERRUPTS();
		for (int a = 0; a < transition->nargs; a++)
		{
			const HwcColumn *column = &rows->columns[transition->args[a]];

			args[a].value = column->dictionary ? column->dictionary->entries[column->codes[i]]
											   : column->values[i];
			args[a].isnull = hwc_is_null(column, i);
		}
		if (transition->deserialize)
			args[0] = hwc_core_call(transition, transition->deserialize, args[0]);
		hwc_core_advance(transition, hwc_agg_row_state(transition, rows, i));
		if (!per_row->isReset || per_row->firstchild)
			MemoryContextReset(per_row);
	}
	MemoryContextSwitchTo(caller);
}

static NullableDatum export(HwcTransition *transition, void *memory, HwcScratch *scratch)
{
	HwcCoreState *state = memory;

	start(transition, state);
	return (NullableDatum){
		MakeExpandedObjectReadOnly(state->value, state->isnull, transition->type.length),
		state->isnull};
}

const HwcAggKernel hwc_core_kernel = {.state_size = sizeof(HwcCoreState),
									  .order_matters = true,
									  .takes_codes = true,
									  .update = update,
									  .export = export};
