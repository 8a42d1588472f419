/*
 * frame.c
 *	  Finds the edges of frames, peer groups and partitions.
 *
 * An edge never moves back, so one walk over the spool finds it for every row.  The
 * walk reads more input when it needs to, and stops at the end of the partition.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "ops/window/state.h"

typedef enum Unit
{
	ROWS,
	GROUPS,
	VALUES
} Unit;

struct HwcEdge
{
	Unit unit;
	int64 distance;
	int64 row; /* where the walk stands */
	HwcSpoolCursor cursor;

	/* For VALUES */
	int column;
	bool is_end;
	bool nulls_first;
	FunctionCallInfo in_range;
	MemoryContext call_context;
};

static bool
needs_walk(const HwcEdge *edge)
{
	return edge->unit != ROWS || edge->distance > 1;
}

static HwcEdge *
create_edge(HwcWindow *window, Unit unit, int64 distance)
{
	HwcEdge *edge = palloc(sizeof(HwcEdge));

	*edge = (HwcEdge){unit, distance};
	if (needs_walk(edge))
		hwc_spool_add_cursor(&window->spool, &edge->cursor);
	return edge;
}

HwcEdge *
hwc_edge_of_rows(HwcWindow *window, int64 distance)
{
	return create_edge(window, ROWS, distance);
}

HwcEdge *
hwc_edge_of_groups(HwcWindow *window, int64 distance)
{
	window->needs_peers = true;
	return create_edge(window, GROUPS, distance);
}

static HwcEdge *
edge_of_values(HwcWindow *window, bool is_end, Datum offset, bool preceding)
{
	HwcNode *node = &window->node;
	const HwcRangePlan *range = &hwc_window_plan(node)->range;
	HwcEdge *edge = create_edge(window, VALUES, 0);
	FmgrInfo *function = palloc(sizeof(FmgrInfo));

	edge->column = hwc_window_spool(window, llast(hwc_window_plan(node)->keys));
	edge->is_end = is_end;
	edge->nulls_first = range->nulls_first;
	edge->call_context =
		AllocSetContextCreate(CurrentMemoryContext, "hwc frame", ALLOCSET_START_SMALL_SIZES);

	/* in_range(value, current value, offset, subtract it?, is the value at most the sum?) */
	fmgr_info(is_end ? range->end_function : range->start_function, function);
	edge->in_range = palloc0(SizeForFunctionCallInfo(5));
	InitFunctionCallInfoData(*edge->in_range, function, 5, range->collation, NULL, NULL);
	edge->in_range->args[2].value = offset;
	edge->in_range->args[3].value = BoolGetDatum(preceding == range->ascending);
	edge->in_range->args[4].value = BoolGetDatum(is_end == range->ascending);
	return edge;
}

static HwcEdge *
frame_edge(HwcWindow *window, bool is_end)
{
	const HwcWindowPlan *plan = hwc_window_plan(&window->node);
	int frame = plan->frame;
	const Const *offset = is_end ? plan->end_offset : plan->start_offset;
	bool preceding =
		frame & (is_end ? FRAMEOPTION_END_OFFSET_PRECEDING : FRAMEOPTION_START_OFFSET_PRECEDING);
	int64 distance;

	if (frame &
		(is_end ? FRAMEOPTION_END_UNBOUNDED_FOLLOWING : FRAMEOPTION_START_UNBOUNDED_PRECEDING))
		return hwc_edge_of_rows(window, is_end ? HWC_FAR : -HWC_FAR);
	if (offset && (frame & FRAMEOPTION_RANGE))
		return edge_of_values(window, is_end, offset->constvalue, preceding);

	distance = offset ? Min(DatumGetInt64(offset->constvalue), HWC_FAR) : 0;
	distance = (preceding ? -distance : distance) + is_end;
	return (frame & FRAMEOPTION_ROWS ? hwc_edge_of_rows : hwc_edge_of_groups)(window, distance);
}

void
hwc_window_use_frame(HwcWindow *window)
{
	int frame = hwc_window_plan(&window->node)->frame;
	HwcEdge *(*hole_edge)(HwcWindow *, int64) =
		frame & FRAMEOPTION_EXCLUDE_CURRENT_ROW ? hwc_edge_of_rows : hwc_edge_of_groups;

	if (window->frame_start)
		return;
	window->frame_start = frame_edge(window, false);
	window->frame_end = frame_edge(window, true);
	if (!(frame & FRAMEOPTION_EXCLUSION))
		return;
	window->hole_start = hole_edge(window, 0);
	window->hole_end = hole_edge(window, 1);
	window->hole_spares_current = (frame & FRAMEOPTION_EXCLUDE_TIES) != 0;
}

/* Does the value in this position of the edge's cursor lie at the edge, or beyond it? */
static bool
value_reaches(HwcEdge *edge, int position, const HwcColumn *current, int i)
{
	const HwcColumn *column = &edge->cursor.columns[edge->column];
	bool isnull = hwc_is_null(column, position);
	MemoryContext caller;
	bool in_range;

	/* NULLs are each other's peers, and infinitely far from all values. */
	if (isnull != hwc_is_null(current, i))
		return isnull != edge->nulls_first;
	if (isnull)
		return !edge->is_end;

	CHECK_FOR_INTERRUPTS();
	edge->in_range->args[0].value = column->values[position];
	edge->in_range->args[1].value = current->values[i];
	caller = MemoryContextSwitchTo(edge->call_context);
	in_range = DatumGetBool(FunctionCallInvoke(edge->in_range));
	MemoryContextSwitchTo(caller);
	if (!edge->call_context->isReset)
		MemoryContextReset(edge->call_context);
	return in_range != edge->is_end;
}

/*
 * For each row being returned, moves the edge on from where it stood for the row before.  It stops
 * at the first row that is far enough ahead in the edge's unit, or that starts another partition.
 * Input is spooled as the edge reaches the end of the spool.  "unit" is a constant, so that each
 * unit gets a loop of its own.
 */
HWC_INLINE void
walk(HwcEdge *edge, HwcWindow *window, Unit unit, int64 *edges)
{
	const int64 *partitions = hwc_window_marks(window, HWC_PARTITION_START);
	const int64 *groups = hwc_window_marks(window, HWC_PEER_GROUP);
	HwcColumn current = hwc_window_column(window, edge->column);
	HwcSpool *spool = &window->spool;
	int64 row = window->first == 0 ? 0 : edge->row;

	for (int i = 0; i < window->n; i++)
	{
		int64 limit = unit == ROWS ? window->first + i + edge->distance : PG_INT64_MAX;

		for (row = Max(row, partitions[i]);
			 row < limit && (row < spool->nrows || hwc_window_read(window)); row++)
		{
			int position = hwc_spool_seek(spool, &edge->cursor, row);
			const HwcColumn *marks = edge->cursor.columns;

			if ((int64) marks[HWC_PARTITION_START].values[position] != partitions[i] ||
				(unit == GROUPS &&
				 (int64) marks[HWC_PEER_GROUP].values[position] >= groups[i] + edge->distance) ||
				(unit == VALUES && value_reaches(edge, position, &current, i)))
				break;
		}
		edges[i] = row;
	}
	edge->row = row;
}

const int64 *
hwc_edge_find(HwcEdge *edge, HwcWindow *window)
{
	const int64 *partitions = hwc_window_marks(window, HWC_PARTITION_START);
	int64 *edges = hwc_scratch_array(&window->scratch, int64, window->n);

	if (!needs_walk(edge))
		for (int64 i = 0, n = window->n, first = window->first + edge->distance; i < n; i++)
			edges[i] = Max(first + i, partitions[i]);
	else if (edge->unit == ROWS)
		walk(edge, window, ROWS, edges);
	else if (edge->unit == GROUPS)
		walk(edge, window, GROUPS, edges);
	else
		walk(edge, window, VALUES, edges);
	return edges;
}
