/*
 * aggregates.c
 *	  Aggregates over a window's frames.
 *
 * A state holds the rows from "start" to "end", and follows the frame from row to row.
 * Rows that enter are added.  Where rows leave, they are taken out if that is exact,
 * and otherwise the frame is aggregated anew, as in core.  There are three methods:
 *
 *	 totals	  counts, sums and averages, as integers
 *	 inverse  the aggregate's own moving functions
 *	 forward  HwcAgg's transitions, which cannot take rows out
 *
 * Totals give way to the inverse functions at the first numeric that they cannot hold.
 * That means reading the frame's rows again.  A frame whose start never moves does not keep
 * them, so its numerics use the forward method from the start.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"

#include "expr/aggregates/aggregates.h"
#include "node/aggrefs.h"
#include "ops/window/state.h"
#include "types/decimal.h"

/* With values below this, no frame's sum overflows. */
#define MAX_TOTALLED ((int128) 1 << 80)

typedef enum Total
{
	NO_TOTAL,
	COUNT,
	BIGINT_SUM,
	NUMERIC_SUM,
	AVERAGE
} Total;

/* Fewer rows are added to a state one by one. */
#define MIN_SUMMED_ROWS 16

typedef struct Aggregate
{
	HwcWindowFunction common;
	int64 start;
	int64 end;
	HwcSpoolCursor entering;
	bool moves;				/* does the frame's start move? */
	HwcSpoolCursor leaving; /* if it does */
	int64 count;			/* of the rows whose argument is not NULL */

	Total total;
	bool of_numerics;
	int scale;
	int128 sum;

	HwcTransition transition;
	HwcTransition inverse; /* its "advance" is NULL if there is none */
	HwcAggResult result;
	char *state;
	int *columns; /* in the spool, for the transition's arguments */
	HwcColumn *arguments;
	HwcScratch scratch;
} Aggregate;

static Total
total_of(Oid aggregate)
{
	switch (aggregate)
	{
		case F_COUNT_:
		case F_COUNT_ANY:
			return COUNT;
		case F_SUM_INT2:
		case F_SUM_INT4:
			return BIGINT_SUM;
		case F_SUM_INT8:
		case F_SUM_NUMERIC:
			return NUMERIC_SUM;
		case F_AVG_INT2:
		case F_AVG_INT4:
		case F_AVG_INT8:
		case F_AVG_NUMERIC:
			return AVERAGE;
		default:
			return NO_TOTAL;
	}
}

static void
empty_at(Aggregate *aggregate, int64 row)
{
	aggregate->start = aggregate->end = row;
	aggregate->count = 0;
	aggregate->sum = 0;
	if (aggregate->total != NO_TOTAL)
		return;
	ReScanExprContext(aggregate->transition.context->curaggcontext);
	memset(aggregate->state, 0, aggregate->transition.kernel->state_size);
}

/* Adds a row's value to the totals, or subtracts it.  False if they cannot hold it. */
HWC_INLINE bool
total_row(Aggregate *aggregate, HwcSpool *spool, int64 row, int sign)
{
	HwcSpoolCursor *cursor = sign > 0 ? &aggregate->entering : &aggregate->leaving;
	int position = hwc_spool_seek(spool, cursor, row);
	const HwcColumn *column = &cursor->columns[aggregate->columns[0]];
	int128 value = (int64) column->values[position];
	int scale = 0;

	if (hwc_is_null(column, position))
		return true;
	if (aggregate->of_numerics &&
		(!hwc_decimal_from_numeric(column->values[position], &value, &scale) ||
		 (scale != aggregate->scale && aggregate->count > 0) || value > MAX_TOTALLED ||
		 value < -MAX_TOTALLED))
		return false;
	aggregate->scale = scale;
	aggregate->sum += sign * value;
	aggregate->count += sign;
	return true;
}

static Datum
divide_in_core(const Aggregate *aggregate, HwcScratch *scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch->context);
	Datum quotient = DirectFunctionCall2(
		numeric_div, hwc_decimal_to_numeric(aggregate->sum, aggregate->scale, scratch),
		hwc_decimal_to_numeric(aggregate->count, 0, scratch));

	MemoryContextSwitchTo(caller);
	return quotient;
}

static Datum
average(const Aggregate *aggregate, HwcScratch *scratch)
{
	int128 value = aggregate->sum;
	int scale = aggregate->scale;

	if (!hwc_decimal_divide(&value, &scale, aggregate->count, 0))
		return divide_in_core(aggregate, scratch);
	return hwc_decimal_to_numeric(value, scale, scratch);
}

HWC_INLINE bool
move_totals(Aggregate *aggregate, HwcSpool *spool, int64 start, int64 end, HwcScratch *scratch,
			NullableDatum *result)
{
	if (start >= aggregate->end)
		empty_at(aggregate, start);
	for (; aggregate->start < start; aggregate->start++)
		total_row(aggregate, spool, aggregate->start, -1);
	for (; aggregate->end < end; aggregate->end++)
		if (!total_row(aggregate, spool, aggregate->end, 1))
			return false;

	if (aggregate->total == COUNT)
		*result = (NullableDatum){Int64GetDatum(aggregate->count)};
	else if (aggregate->total == BIGINT_SUM || aggregate->count == 0)
		*result = (NullableDatum){Int64GetDatum((int64) aggregate->sum), aggregate->count == 0};
	else if (aggregate->total == NUMERIC_SUM)
		*result =
			(NullableDatum){hwc_decimal_to_numeric(aggregate->sum, aggregate->scale, scratch)};
	else
		*result = (NullableDatum){average(aggregate, scratch)};
	return true;
}

/* Gives the transition the rows from *next to "end", and returns how many have a value. */
static int64
feed(Aggregate *aggregate, HwcTransition *transition, HwcSpool *spool, HwcSpoolCursor *cursor,
	 int64 *next, int64 end)
{
	int position = hwc_spool_seek(spool, cursor, *next);
	int32 n = (int32) (Min(end, cursor->end) - *next);
	HwcAggRows rows = {.columns = aggregate->arguments,
					   .n = n,
					   .ngroups = 1,
					   .states = aggregate->state,
					   .scratch = &aggregate->scratch};
	int64 count = n;

	hwc_scratch_reset(&aggregate->scratch);
	for (int a = 0; a < transition->nargs; a++)
		aggregate->arguments[a] = hwc_column_gather(&cursor->columns[aggregate->columns[a]],
													hwc_all_rows + position, n, NULL);
	if (n >= MIN_SUMMED_ROWS)
		hwc_agg_divide(&rows);
	transition->kernel->update(transition, &rows);
	for (int i = 0; aggregate->inverse.advance && i < n; i++)
		count -= hwc_is_null(&aggregate->arguments[0], i);
	*next += n;
	return count;
}

/* False if the inverse function could not be exact, which it shows by returning NULL. */
static bool
take_rows_out(Aggregate *aggregate, HwcSpool *spool, int64 start)
{
	const HwcCoreState *state = (const HwcCoreState *) aggregate->state;

	while (aggregate->start < start)
	{
		int position = hwc_spool_seek(spool, &aggregate->leaving, aggregate->start);

		if (hwc_is_null(&aggregate->leaving.columns[aggregate->columns[0]], position))
		{
			aggregate->start++;
			continue;
		}
		aggregate->count -= feed(aggregate, &aggregate->inverse, spool, &aggregate->leaving,
								 &aggregate->start, aggregate->start + 1);
		if (state->isnull)
			return false;
	}
	return true;
}

/* Makes the transition's state hold the rows from "start" to "end", and returns its result. */
static NullableDatum
move_state(Aggregate *aggregate, HwcSpool *spool, int64 start, int64 end, HwcScratch *scratch)
{
	if (start != aggregate->start &&
		(start >= aggregate->end || aggregate->inverse.advance == NULL ||
		 !take_rows_out(aggregate, spool, start)))
		empty_at(aggregate, start);
	else if (aggregate->inverse.advance && aggregate->count == 0)
	{
		/* Only NULLs are left, and a sum of nothing is not 0. */
		int64 kept_end = aggregate->end;

		empty_at(aggregate, start);
		aggregate->end = kept_end;
	}

	if (aggregate->end < end && aggregate->end < aggregate->entering.first)
	{
		hwc_spool_seek(spool, &aggregate->leaving, start);
		hwc_spool_follow(spool, &aggregate->entering, &aggregate->leaving);
	}
	while (aggregate->end < end)
		aggregate->count += feed(aggregate, &aggregate->transition, spool, &aggregate->entering,
								 &aggregate->end, end);
	CHECK_FOR_INTERRUPTS();
	return hwc_agg_result(&aggregate->result, aggregate->state, scratch);
}

/*
 * Moves the state to each row's frame in turn.  A row with the same frame as the one before takes
 * its result.  If the totals cannot hold a value, the frame is aggregated anew by the transition,
 * which takes over for good.
 */
static HwcColumn
evaluate(HwcWindowFunction *common, HwcWindow *window)
{
	Aggregate *aggregate = (Aggregate *) common;
	HwcScratch *scratch = &window->scratch;
	HwcColumn result = {hwc_scratch_array(scratch, Datum, window->n),
						hwc_scratch_array(scratch, bool, window->n)};
	NullableDatum value = {0};
	bool any_null = false;

	for (int i = 0; i < window->n; i++)
	{
		int64 start = window->starts[i];
		int64 end = Max(start, window->ends[i]);
		bool known = i > 0 && start == aggregate->start && end == aggregate->end;

		if (!known && aggregate->total != NO_TOTAL &&
			!(known = move_totals(aggregate, &window->spool, start, end, scratch, &value)))
		{
			aggregate->total = NO_TOTAL;
			empty_at(aggregate, start);
		}
		if (!known)
			value = move_state(aggregate, &window->spool, start, end, scratch);
		result.values[i] = value.value;
		any_null |= result.nulls[i] = value.isnull;
	}

	/* A cursor that stood still would keep all rows in the spool. */
	if (aggregate->moves && aggregate->start < window->spool.nrows)
		hwc_spool_seek(&window->spool, &aggregate->leaving, aggregate->start);
	return (HwcColumn){result.values, any_null ? result.nulls : NULL};
}

static void
restart(HwcWindowFunction *common)
{
	empty_at((Aggregate *) common, 0);
}

static void
spool_arguments(Aggregate *aggregate, HwcWindow *window, const Aggref *aggref)
{
	List *arguments = hwc_filtered_arguments(aggref);
	int nargs = list_length(arguments);
	int *positions = palloc(sizeof(int) * nargs);

	/* count(*) counts a column that is never NULL. */
	aggregate->columns = palloc(sizeof(int) * Max(nargs, 1));
	aggregate->columns[0] = HWC_PARTITION_START;
	aggregate->arguments = palloc(sizeof(HwcColumn) * nargs);
	for (int a = 0; a < nargs; a++)
	{
		aggregate->columns[a] = hwc_window_spool(window, list_nth(arguments, a));
		positions[a] = a;
	}
	aggregate->transition.nargs = aggregate->inverse.nargs = nargs;
	aggregate->transition.args = aggregate->inverse.args = positions;
}

HwcWindowFunction *
hwc_window_aggregate_create(HwcWindow *window, Aggref *aggref)
{
	int frame = hwc_window_plan(&window->node)->frame;
	AggState *context = hwc_agg_context_create(window->node.css.ss.ps.state);
	Aggregate *aggregate = palloc0(sizeof(Aggregate));

	aggregate->common = (HwcWindowFunction){evaluate, restart};
	aggregate->moves = !(frame & FRAMEOPTION_START_UNBOUNDED_PRECEDING);
	aggregate->of_numerics = aggref->aggfnoid == F_SUM_NUMERIC || aggref->aggfnoid == F_AVG_NUMERIC;
	if (aggregate->moves || !aggregate->of_numerics)
		aggregate->total = total_of(aggref->aggfnoid);

	hwc_transition_init(&aggregate->transition, aggref, context);
	hwc_agg_result_init(&aggregate->result, aggref, &aggregate->transition);
	if (aggregate->moves)
		hwc_agg_use_moving_functions(&aggregate->result, &aggregate->inverse);
	aggregate->state = palloc(aggregate->transition.kernel->state_size);
	spool_arguments(aggregate, window, aggref);
	hwc_scratch_init(&aggregate->scratch);

	hwc_window_use_frame(window);
	hwc_spool_add_cursor(&window->spool, &aggregate->entering);
	if (aggregate->moves)
		hwc_spool_add_cursor(&window->spool, &aggregate->leaving);
	return &aggregate->common;
}
