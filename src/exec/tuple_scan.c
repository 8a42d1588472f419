/*
 * tuple_scan.c
 *	  Chooses which entries to fetch next.
 *
 * Usually that is all of them, in order.  A semi or anti join needs only one match
 * for each outer row, so it takes them in rounds: the first few of each owner, then
 * more of those owners that still have no match.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"

#include "exec/tuple_scan.h"

void
hwc_tuple_scan_init(HwcTupleScan *scan, bool index_only)
{
	ScanState *state = &scan->node.css.ss;
	HwcEntries *entries = scan->entries = palloc(sizeof(HwcEntries));

	entries->count = 0;
	entries->table = index_only ? state->ss_currentRelation : NULL;
	entries->map_buffer = InvalidBuffer;
	entries->wants_images = index_only && scan->heap.nattributes > 0;
	entries->image_attributes = scan->heap.desc->natts;
	hwc_scratch_init(&entries->scratch);

	scan->selected = palloc(sizeof(uint16) * HWC_MAX_ENTRIES);
	scan->lazy_rows = 1;
	hwc_heap_fetcher_init(&scan->fetcher, state->ss_currentRelation, state->ps.state->es_snapshot,
						  index_only ? NULL : &scan->heap);
}

static void
select_round(HwcTupleScan *scan)
{
	const HwcRowNumber *owners = scan->entries->owners;
	int count = scan->entries->count;
	int first = scan->next_rank;
	int n = 0;

	/* Under SERIALIZABLE, merely reading a tuple can cause an error. */
	scan->next_rank = IsolationIsSerializable() ? first + 1 : 4 * first + 2;
	scan->has_later_ranks = false;
	if (scan->done == NULL)
		for (; n < count; n++)
			scan->selected[n] = (uint16) n;
	else
		for (int e = 0, rank = 0; e < count; e++)
		{
			bool open = !scan->done[owners[e]];

			rank = e > 0 && owners[e] == owners[e - 1] ? rank + 1 : 0;
			scan->selected[n] = (uint16) e;
			n += open & (rank >= first) & (rank < scan->next_rank);
			scan->has_later_ranks |= open & (rank >= scan->next_rank);
		}
	scan->nselected = n;
	scan->position = 0;
}

bool
hwc_tuple_scan_next(HwcTupleScan *scan, bool eager)
{
	for (;;)
	{
		int wanted = eager ? HWC_BATCH_ROWS : scan->lazy_rows;

		CHECK_FOR_INTERRUPTS();
		if (scan->position < scan->nselected)
		{
			if (!IsolationIsSerializable())
				scan->lazy_rows = Min(2 * scan->lazy_rows, HWC_BATCH_ROWS);
			scan->position += hwc_heap_fetch(
				&scan->fetcher, scan->entries, scan->selected + scan->position,
				Min(scan->nselected - scan->position, wanted), &scan->heap, scan->owners);
			if (scan->heap.batch.nrows > 0)
				return true;
			continue;
		}
		if (!scan->has_later_ranks)
		{
			hwc_entries_clear(scan->entries);
			scan->next_rank = 0;
			if (!scan->read(scan, wanted))
				return false;
		}
		select_round(scan);
	}
}

void
hwc_tuple_scan_restart(HwcTupleScan *scan)
{
	scan->nselected = scan->position = 0;
	scan->has_later_ranks = false;
}

void
hwc_tuple_scan_end(HwcTupleScan *scan)
{
	if (scan->entries->map_buffer != InvalidBuffer)
		ReleaseBuffer(scan->entries->map_buffer);
}
