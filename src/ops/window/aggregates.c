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
 *
 * EXCLUDE cuts a hole into the frame.  Its totals follow it like the frame's, and are subtracted.
 * Without totals each frame is aggregated anew, as in core.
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
	bool moves;				/* does the frame's start move, or has it a hole? */
	HwcSpoolCursor leaving; /* if so */
	int64 count;			/* of the rows whose argument is not NULL */

	Total total;
	bool of_numerics;
	int scale;
	int128 sum;
	struct Aggregate *hole; /* with EXCLUDE: just the totals of that */

	HwcTransition transition;
	HwcTransition inverse; /* its "advance" is NULL if there is none */
	HwcAggResult result;
	char *state;
	int *columns; /* in the spool, for the transition's arguments */
	HwcColumn *arguments;
	HwcScratch scratch;
} Aggregate;

/* A frame, and the part of it that EXCLUDE names. */
typedef struct CutFrame
{
	int64 start;
	int64 hole_start;
	int64 hole_end;
	int64 end;
	int64 spared; /* a row of the hole that counts all the same, or -1 */
} CutFrame;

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
total_row(Aggregate *aggregate, HwcSpool *spool, HwcSpoolCursor *cursor, int64 row, int sign)
{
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
divide_in_core(int128 sum, int scale, int64 count, HwcScratch *scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch->context);
	Datum quotient = DirectFunctionCall2(numeric_div, hwc_decimal_to_numeric(sum, scale, scratch),
										 hwc_decimal_to_numeric(count, 0, scratch));

	MemoryContextSwitchTo(caller);
	return quotient;
}

static Datum
average(int128 sum, int sum_scale, int64 count, HwcScratch *scratch)
{
	int128 value = sum;
	int scale = sum_scale;

	if (!hwc_decimal_divide(&value, &scale, count, 0))
		return divide_in_core(sum, sum_scale, count, scratch);
	return hwc_decimal_to_numeric(value, scale, scratch);
}

HWC_INLINE NullableDatum
result_of_totals(const Aggregate *aggregate, int128 sum, int64 count, HwcScratch *scratch)
{
	if (aggregate->total == COUNT)
		return (NullableDatum){.value = Int64GetDatum(count)};
	if (aggregate->total == BIGINT_SUM || count == 0)
		return (NullableDatum){.value = Int64GetDatum((int64) sum), .isnull = count == 0};
	if (aggregate->total == NUMERIC_SUM)
		return (NullableDatum){.value = hwc_decimal_to_numeric(sum, aggregate->scale, scratch)};
	return (NullableDatum){.value = average(sum, aggregate->scale, count, scratch)};
}

/* False if the totals cannot hold a value. */
HWC_INLINE bool
move_totals(Aggregate *aggregate, HwcSpool *spool, int64 start, int64 end)
{
	if (start >= aggregate->end)
		empty_at(aggregate, start);
	for (; aggregate->start < start; aggregate->start++)
		total_row(aggregate, spool, &aggregate->leaving, aggregate->start, -1);
	for (; aggregate->end < end; aggregate->end++)
		if (!total_row(aggregate, spool, &aggregate->entering, aggregate->end, 1))
			return false;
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
 * If the totals cannot hold a value, the frame is aggregated anew by the transition, which takes
 * over for good.
 */
HWC_INLINE NullableDatum
move_frame(Aggregate *aggregate, HwcSpool *spool, int64 start, int64 end, HwcScratch *scratch)
{
	if (aggregate->total != NO_TOTAL)
	{
		if (move_totals(aggregate, spool, start, end))
			return result_of_totals(aggregate, aggregate->sum, aggregate->count, scratch);
		aggregate->total = NO_TOTAL;
		empty_at(aggregate, start);
	}
	return move_state(aggregate, spool, start, end, scratch);
}

/* A row with the same frame as the one before takes its result. */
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

		if (i == 0 || start != aggregate->start || end != aggregate->end)
			value = move_frame(aggregate, &window->spool, start, end, scratch);
		result.values[i] = value.value;
		any_null |= result.nulls[i] = value.isnull;
	}
	if (aggregate->moves)
		hwc_window_catch_up(window, &aggregate->leaving, aggregate->start);
	return (HwcColumn){result.values, any_null ? result.nulls : NULL};
}

static CutFrame
cut_frame(const HwcWindow *window, int i)
{
	int64 current = window->first + i;
	int64 start = window->starts[i];
	int64 end = Max(start, window->ends[i]);

	return (CutFrame){
		.start = start,
		.hole_start = Min(Max(window->hole_starts[i], start), end),
		.hole_end = Min(Max(window->hole_ends[i], start), end),
		.end = end,
		.spared = window->hole_spares_current && current >= start && current < end ? current : -1};
}

/* The hole's values are among the frame's, so totals that hold those hold these too. */
static NullableDatum
subtract_hole(Aggregate *aggregate, HwcWindow *window, const CutFrame *frame)
{
	Aggregate *hole = aggregate->hole;
	NullableDatum result;

	move_totals(hole, &window->spool, frame->hole_start, frame->hole_end);
	if (frame->spared >= 0)
		total_row(hole, &window->spool, &window->current, frame->spared, -1);
	result = result_of_totals(aggregate, aggregate->sum - hole->sum, aggregate->count - hole->count,
							  &window->scratch);
	if (frame->spared >= 0)
		total_row(hole, &window->spool, &window->current, frame->spared, 1);
	return result;
}

static void
feed_range(Aggregate *aggregate, HwcSpool *spool, int64 next, int64 end)
{
	while (next < end)
		feed(aggregate, &aggregate->transition, spool, &aggregate->entering, &next, end);
}

static NullableDatum
aggregate_around_hole(Aggregate *aggregate, HwcWindow *window, const CutFrame *frame)
{
	HwcSpool *spool = &window->spool;

	CHECK_FOR_INTERRUPTS();
	aggregate->total = NO_TOTAL;
	empty_at(aggregate, frame->start);
	if (frame->start < frame->end && frame->start < aggregate->entering.first)
	{
		hwc_spool_seek(spool, &aggregate->leaving, frame->start);
		hwc_spool_follow(spool, &aggregate->entering, &aggregate->leaving);
	}
	feed_range(aggregate, spool, frame->start, frame->hole_start);
	if (frame->spared >= 0)
		feed_range(aggregate, spool, frame->spared, frame->spared + 1);
	feed_range(aggregate, spool, frame->hole_end, frame->end);
	return hwc_agg_result(&aggregate->result, aggregate->state, &window->scratch);
}

static HwcColumn
evaluate_with_holes(HwcWindowFunction *common, HwcWindow *window)
{
	Aggregate *aggregate = (Aggregate *) common;
	HwcColumn result = {.values = hwc_scratch_array(&window->scratch, Datum, window->n),
						.nulls = hwc_scratch_array(&window->scratch, bool, window->n)};
	NullableDatum value = {0};
	CutFrame last = {.start = -1};

	for (int i = 0; i < window->n; i++)
	{
		CutFrame frame = cut_frame(window, i);

		if (memcmp(&frame, &last, sizeof(CutFrame)) != 0)
			value = aggregate->total != NO_TOTAL &&
							move_totals(aggregate, &window->spool, frame.start, frame.end)
						? subtract_hole(aggregate, window, &frame)
						: aggregate_around_hole(aggregate, window, &frame);
		result.values[i] = value.value;
		result.nulls[i] = value.isnull;
		last = frame;
	}
	hwc_window_catch_up(window, &aggregate->leaving, last.start);
	hwc_window_catch_up(window, &aggregate->entering, last.start);
	hwc_window_catch_up(window, &aggregate->hole->leaving, last.hole_start);
	hwc_window_catch_up(window, &aggregate->hole->entering, last.hole_start);
	return result;
}

static void
restart(HwcWindowFunction *common)
{
	Aggregate *aggregate = (Aggregate *) common;

	empty_at(aggregate, 0);
	if (aggregate->hole)
		empty_at(aggregate->hole, 0);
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

static void
add_hole(Aggregate *aggregate, HwcWindow *window)
{
	Aggregate *hole = palloc(sizeof(Aggregate));

	/* Every kind of total keeps both a sum and a count. */
	*hole = (Aggregate){
		.total = COUNT, .of_numerics = aggregate->of_numerics, .columns = aggregate->columns};
	hwc_spool_add_cursor(&window->spool, &hole->entering);
	hwc_spool_add_cursor(&window->spool, &hole->leaving);
	aggregate->hole = hole;
	aggregate->common.evaluate = evaluate_with_holes;
}

HwcWindowFunction *
hwc_window_aggregate_create(HwcWindow *window, Aggref *aggref)
{
	int frame = hwc_window_plan(&window->node)->frame;
	bool has_hole = (frame & FRAMEOPTION_EXCLUSION) != 0;
	AggState *context = hwc_agg_context_create(window->node.css.ss.ps.state);
	Aggregate *aggregate = palloc0(sizeof(Aggregate));

	aggregate->common = (HwcWindowFunction){evaluate, restart};
	aggregate->moves = has_hole || !(frame & FRAMEOPTION_START_UNBOUNDED_PRECEDING);
	aggregate->of_numerics = aggref->aggfnoid == F_SUM_NUMERIC || aggref->aggfnoid == F_AVG_NUMERIC;
	if (aggregate->moves || !aggregate->of_numerics)
		aggregate->total = total_of(aggref->aggfnoid);

	hwc_transition_init(&aggregate->transition, aggref, context);
	hwc_agg_result_init(&aggregate->result, aggref, &aggregate->transition);
	if (aggregate->moves && !has_hole)
		hwc_agg_use_moving_functions(&aggregate->result, &aggregate->inverse);
	aggregate->state = palloc(aggregate->transition.kernel->state_size);
	spool_arguments(aggregate, window, aggref);
	hwc_scratch_init(&aggregate->scratch);

	hwc_window_use_frame(window);
	hwc_spool_add_cursor(&window->spool, &aggregate->entering);
	if (aggregate->moves)
		hwc_spool_add_cursor(&window->spool, &aggregate->leaving);
	if (has_hole)
		add_hole(aggregate, window);
	return &aggregate->common;
}
