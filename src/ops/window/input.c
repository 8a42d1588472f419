/*
 * input.c
 *	  Spools an HwcWindow's input, with each row's partition and peer group.
 */
#include "postgres.h"

#include "machine/phase.h"
#include "node/aggrefs.h"
#include "ops/window/state.h"

int
hwc_window_spool(HwcWindow *window, Expr *expr)
{
	int position = hwc_add_input(&window->spooled, 0, expr);

	window->flat_inputs = bms_add_member(window->flat_inputs, position);
	return HWC_WINDOW_MARKS + position;
}

/* Fills in the marks: where each row's partition starts, and the number of its peer group. */
static void
number_rows(HwcWindow *window, const HwcColumn *keys, int n, HwcColumn *marks)
{
	int npartition_keys = hwc_window_plan(&window->node)->npartition_keys;
	int64 first = window->spool.nrows;
	int64 start = window->partition_start;
	int64 group = window->peer_group;
	bool changed[HWC_BATCH_ROWS];

	memset(changed, false, n);
	changed[0] = first == 0;
	for (int k = 0; k < npartition_keys; k++)
		hwc_changes_find(&window->keys[k], &keys[k], n, changed);
	for (int i = 0; i < n; i++)
		marks[HWC_PARTITION_START].values[i] = start = changed[i] ? first + i : start;

	for (int k = npartition_keys; k < window->nkeys; k++)
		hwc_changes_find(&window->keys[k], &keys[k], n, changed);
	for (int i = 0; i < n; i++)
		marks[HWC_PEER_GROUP].values[i] = group += changed[i];
	window->partition_start = start;
	window->peer_group = group;
}

bool
hwc_window_read(HwcWindow *window)
{
	HwcNodeStats *stats = &window->node.stats;
	HwcSpool *spool = &window->spool;
	HwcBatch *batch = hwc_input_next(&window->input, window->eager);
	int nspooled = list_length(window->spooled);
	bool had_spilled = spool->file != NULL;
	int64 old_end = spool->end_offset;
	Datum marks[HWC_WINDOW_MARKS][HWC_BATCH_ROWS];

	if (batch == NULL)
		return false;
	hwc_mark_phase(HWC_PHASE_BUILD);
	for (int m = 0; m < HWC_WINDOW_MARKS; m++)
		window->incoming[m] = (HwcColumn){marks[m]};
	memcpy(window->incoming + HWC_WINDOW_MARKS, batch->columns, sizeof(HwcColumn) * nspooled);
	number_rows(window, batch->columns + nspooled, batch->nrows, window->incoming);
	hwc_spool_append(spool, window->incoming, batch->nrows);
	window->widest_row =
		Max(window->widest_row, (Size) (spool->end_offset - old_end) / batch->nrows);

	stats->spills += !had_spilled && spool->file != NULL;
	stats->disk_bytes = Max(stats->disk_bytes, spool->disk_bytes);
	hwc_node_note_memory(&window->node, spool->peak_memory);
	hwc_mark_phase(HWC_PHASE_OUTPUT);
	return true;
}
