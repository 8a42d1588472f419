/*
 * functions.c
 *	  Core's window functions that are not aggregates.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

#include "expr/functions/functions.h"
#include "ops/window/state.h"

typedef enum Kind
{
	ROW_NUMBER,
	RANK,
	DENSE_RANK,
	PERCENT_RANK,
	CUME_DIST,
	NTILE,
	LAG,
	LEAD,
	NTH_VALUE,
	LAST_VALUE
} Kind;

/* "count_arg" is the argument that holds a constant count, which is 1 where there is none. */
static const struct Known
{
	Oid function;
	Kind kind;
	int count_arg;
} known[] = {
	{F_ROW_NUMBER, ROW_NUMBER, -1},
	{F_RANK_, RANK, -1},
	{F_DENSE_RANK_, DENSE_RANK, -1},
	{F_PERCENT_RANK_, PERCENT_RANK, -1},
	{F_CUME_DIST_, CUME_DIST, -1},
	{F_NTILE, NTILE, 0},
	{F_LAG_ANYELEMENT, LAG, -1},
	{F_LAG_ANYELEMENT_INT4, LAG, 1},
	{F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE, LAG, 1},
	{F_LEAD_ANYELEMENT, LEAD, -1},
	{F_LEAD_ANYELEMENT_INT4, LEAD, 1},
	{F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE, LEAD, 1},
	{F_FIRST_VALUE, NTH_VALUE, -1},
	{F_NTH_VALUE, NTH_VALUE, 1},
	{F_LAST_VALUE, LAST_VALUE, -1},
};

typedef struct Function
{
	HwcWindowFunction common;
	Kind kind;
	int64 count;
	HwcEdge *partition_end; /* for lead(), no further than its row */
	HwcEdge *peers_end;

	/* Ranks: of the last row */
	int64 group;
	int64 rank;

	/* Values */
	int column;
	int default_column; /* or -1 */
	HwcSpoolCursor cursor;

	/* With EXCLUDE, for the rows past the hole.  Those may step back, though never into it. */
	HwcSpoolCursor beyond;
	HwcSpoolCursor hole_end;
} Function;

static const struct Known *
look_up(Oid function)
{
	for (Size k = 0; k < lengthof(known); k++)
		if (known[k].function == function)
			return &known[k];
	return NULL;
}

bool
hwc_window_function_is_supported(Oid function, List *args)
{
	const struct Known *entry = look_up(function);
	const Const *count;

	if (entry == NULL || entry->count_arg < 0)
		return entry != NULL;
	count = list_nth(args, entry->count_arg);
	return IsA(count, Const) && !count->constisnull &&
		   (entry->kind == LAG || entry->kind == LEAD || DatumGetInt32(count->constvalue) > 0);
}

static void
find_ranks(Function *function, const HwcWindow *window, int64 *ranks)
{
	const int64 *partitions = hwc_window_marks(window, HWC_PARTITION_START);
	const int64 *groups = hwc_window_marks(window, HWC_PEER_GROUP);
	int64 group = function->group;
	int64 rank = function->rank;

	for (int i = 0; i < window->n; group = groups[i++])
	{
		int64 number = window->first + i - partitions[i] + 1;

		if (function->kind == DENSE_RANK)
			rank = number == 1 ? 1 : rank + (groups[i] != group);
		else
			rank = function->kind == ROW_NUMBER || function->kind == NTILE || groups[i] != group
					   ? number
					   : rank;
		ranks[i] = rank;
	}
	function->group = group;
	function->rank = rank;
}

/* The first size % count tiles have one row more than the others. */
static int64
tile_of(int64 number, int64 size, int64 count)
{
	int64 small = size / count;
	int64 in_large = size % count * (small + 1);

	if (number <= in_large)
		return (number - 1) / (small + 1) + 1;
	return size % count + (number - 1 - in_large) / small + 1;
}

static HwcColumn
evaluate_rank(HwcWindowFunction *common, HwcWindow *window)
{
	Function *function = (Function *) common;
	Datum *values = hwc_scratch_array(&window->scratch, Datum, window->n);
	const int64 *starts = hwc_window_marks(window, HWC_PARTITION_START);
	const int64 *ends;
	const int64 *peers_ends;

	find_ranks(function, window, (int64 *) values);
	if (function->partition_end == NULL)
		return (HwcColumn){values};

	ends = hwc_edge_find(function->partition_end, window);
	peers_ends = function->peers_end ? hwc_edge_find(function->peers_end, window) : NULL;
	for (int i = 0; i < window->n; i++)
	{
		int64 size = ends[i] - starts[i];
		int64 rank = (int64) values[i];

		if (peers_ends)
			values[i] = Float8GetDatum((double) (peers_ends[i] - starts[i]) / (double) size);
		else if (function->kind == PERCENT_RANK)
			values[i] = Float8GetDatum(size > 1 ? (double) (rank - 1) / (double) (size - 1) : 0);
		else
			values[i] = tile_of(rank, size, function->count);
	}
	return (HwcColumn){values};
}

static HwcColumn
evaluate_value(HwcWindowFunction *common, HwcWindow *window)
{
	Function *function = (Function *) common;
	HwcStorage type = window->spool.types[function->column];
	HwcColumn result = {hwc_scratch_array(&window->scratch, Datum, window->n),
						hwc_scratch_array(&window->scratch, bool, window->n)};
	HwcColumn fallback = function->default_column < 0
							 ? hwc_column_repeat((Datum) 0, true, window->n, &window->scratch)
							 : hwc_window_column(window, function->default_column);
	bool is_relative = function->partition_end != NULL;
	const int64 *starts =
		is_relative ? hwc_window_marks(window, HWC_PARTITION_START) : window->starts;
	const int64 *ends = is_relative ? hwc_edge_find(function->partition_end, window) : window->ends;
	NullableDatum value = {0};
	int64 fetched = -1;
	bool any_null = false;

	for (int i = 0; i < window->n; i++)
	{
		int64 row = is_relative					  ? window->first + i + function->count
					: function->kind == NTH_VALUE ? starts[i] + function->count - 1
												  : ends[i] - 1;
		bool exists = row >= starts[i] && row < ends[i];

		if (exists && row != fetched)
		{
			int position = hwc_spool_seek(&window->spool, &function->cursor, fetched = row);
			const HwcColumn *column = &function->cursor.columns[function->column];

			/* The cursor may move on before the batch is returned. */
			value = (NullableDatum){column->values[position], hwc_is_null(column, position)};
			if (!type.by_value && !value.isnull)
				value.value = hwc_value_import(value.value, type, &window->scratch);
		}
		result.values[i] = exists ? value.value : fallback.values[i];
		any_null |= result.nulls[i] = exists ? value.isnull : hwc_is_null(&fallback, i);
	}

	/* A cursor that stood still would keep all rows in the spool. */
	if (Min(starts[window->n - 1], ends[window->n - 1] - 1) > function->cursor.end)
		hwc_spool_seek(&window->spool, &function->cursor,
					   Min(starts[window->n - 1], ends[window->n - 1] - 1));
	return (HwcColumn){result.values, any_null ? result.nulls : NULL};
}

/* The row that core picks from a frame with a hole.  It may lie outside the frame. */
static int64
row_around_hole(const Function *function, const HwcWindow *window, int i)
{
	int64 current = window->first + i;
	int64 start = Max(window->hole_starts[i], window->starts[i]);
	int64 end = window->hole_ends[i];
	int64 row;

	if (function->kind == LAST_VALUE)
	{
		row = window->ends[i] - 1;
		if (row < window->hole_starts[i] || row >= end)
			return row;
		return window->hole_spares_current ? current : window->hole_starts[i] - 1;
	}
	row = window->starts[i] + function->count - 1;
	if (row < start || end <= start)
		return row;
	if (window->hole_spares_current && row == start)
		return current;
	return row + (end - start) - window->hole_spares_current;
}

static HwcSpoolCursor *
cursor_around_hole(Function *function, HwcWindow *window, int i, int64 row)
{
	if (row == window->first + i)
		return &window->current;
	if (row < window->hole_starts[i])
		return &function->cursor;
	hwc_spool_seek(&window->spool, &function->hole_end, window->hole_ends[i]);
	if (row < function->beyond.first)
		hwc_spool_follow(&window->spool, &function->beyond, &function->hole_end);
	return &function->beyond;
}

static HwcColumn
evaluate_value_around_hole(HwcWindowFunction *common, HwcWindow *window)
{
	Function *function = (Function *) common;
	HwcSpool *spool = &window->spool;
	HwcColumn result = hwc_column_repeat((Datum) 0, true, window->n, &window->scratch);
	int last = window->n - 1;

	for (int i = 0; i < window->n; i++)
	{
		int64 row = row_around_hole(function, window, i);
		HwcSpoolCursor *cursor;
		int position;

		if (row < window->starts[i] || row >= window->ends[i])
			continue;
		cursor = cursor_around_hole(function, window, i, row);
		position = hwc_spool_seek(spool, cursor, row);
		result.nulls[i] = hwc_is_null(&cursor->columns[function->column], position);
		if (!result.nulls[i])
			result.values[i] = hwc_value_import(cursor->columns[function->column].values[position],
												spool->types[function->column], &window->scratch);
	}
	hwc_window_catch_up(window, &function->cursor, window->starts[last]);
	hwc_window_catch_up(window, &function->beyond, window->hole_ends[last]);
	hwc_window_catch_up(window, &function->hole_end, window->hole_ends[last]);
	return result;
}

static void
init_rank(Function *function, HwcWindow *window)
{
	Kind kind = function->kind;

	function->common.evaluate = evaluate_rank;
	window->needs_peers |= kind != ROW_NUMBER && kind != NTILE;
	if (kind == PERCENT_RANK || kind == CUME_DIST || kind == NTILE)
		function->partition_end = hwc_edge_of_rows(window, HWC_FAR);
	if (kind == CUME_DIST)
		function->peers_end = hwc_edge_of_groups(window, 1);
}

static void
init_value(Function *function, HwcWindow *window, List *args)
{
	function->common.evaluate = evaluate_value;
	function->column = hwc_window_spool(window, linitial_node(TargetEntry, args)->expr);
	function->default_column =
		list_length(args) > 2 ? hwc_window_spool(window, lthird_node(TargetEntry, args)->expr) : -1;
	hwc_spool_add_cursor(&window->spool, &function->cursor);

	if (function->kind == LAG)
		function->count = -function->count;
	if (function->kind == LAG || function->kind == LEAD)
		function->partition_end = hwc_edge_of_rows(window, function->count + 1);
	else
		hwc_window_use_frame(window);
	if (function->partition_end == NULL && window->hole_start)
	{
		function->common.evaluate = evaluate_value_around_hole;
		hwc_spool_add_cursor(&window->spool, &function->beyond);
		hwc_spool_add_cursor(&window->spool, &function->hole_end);
	}

	if (hwc_storage_of(exprType((Node *) linitial_node(TargetEntry, args)->expr)).by_value)
		return;
	window->copies_values = true;
	if (function->partition_end)
		window->lead_rows = Max(window->lead_rows, function->count);
}

HwcWindowFunction *
hwc_window_function_create(HwcWindow *window, Aggref *call)
{
	const struct Known *entry = look_up(call->aggfnoid);
	Function *function = palloc0(sizeof(Function));

	hwc_function_check_rights(call->aggfnoid, GetUserId());
	function->kind = entry->kind;
	function->count = 1;
	if (entry->count_arg >= 0)
		function->count = DatumGetInt32(
			castNode(Const, list_nth_node(TargetEntry, call->args, entry->count_arg)->expr)
				->constvalue);
	if (entry->kind < LAG)
		init_rank(function, window);
	else
		init_value(function, window, call->args);
	return &function->common;
}
