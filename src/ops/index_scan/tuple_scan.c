/*
 * tuple_scan.c
 *	  Chooses which index entries to fetch the tuples of next.
 *
 * Usually that is all of them, in order.  Under a join each entry has an owner: the outer row whose
 * keys found it.  A semi or anti join needs only one match for each owner, so it takes the entries
 * in rounds: one of each owner, then the next of those owners that still have no match.  The more
 * tries fail, the more entries a round takes.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "access/btree/dead_entries.h"
#include "ops/index_scan/tuple_scan.h"

/* Reading so many entries of a key costs less than coming back for a second one. */
#define MIN_ENTRIES_PER_KEY 8

/* Trying so many more rows of a page costs less than pinning it again. */
#define FREE_TRIES 1

static bool
wants_variable_length(const HwcHeapBatch *heap)
{
	for (int a = 0; a < heap->nattributes; a++)
		if (heap->attributes[a].wanted && heap->attributes[a].type.length < 0)
			return true;
	return false;
}

void
hwc_tuple_scan_init(HwcTupleScan *scan, Relation index, bool index_only)
{
	ScanState *state = &scan->node.css.ss;
	Snapshot snapshot = state->ps.state->es_snapshot;

	scan->index = index;

	/* A further try is free only if it saves a pin and its condition reads no long value. */
	scan->free_tries = index_only || wants_variable_length(&scan->heap) ? 0 : FREE_TRIES;
	scan->entries = hwc_entries_create();
	scan->selected = palloc(sizeof(uint16) * HWC_MAX_ENTRIES);
	hwc_heap_fetcher_init(&scan->fetcher, state->ss_currentRelation, snapshot);
	if (index_only)
		hwc_entries_serve_index_only(scan->entries, state->ss_currentRelation, snapshot,
									 scan->heap.nattributes > 0 ? scan->heap.desc->natts : 0);
	else
		hwc_heap_fetcher_set_columns(&scan->fetcher, &scan->heap);
}

static void
list_candidates(HwcTupleScan *scan)
{
	const HwcEntries *entries = scan->entries;

	if (scan->candidates == NULL)
		scan->candidates = palloc(sizeof(HwcCandidates) * HWC_BATCH_ROWS);
	for (int first = 0, end = 0; first < entries->count; first = end)
	{
		while (end < entries->count && entries->owners[end] == entries->owners[first])
			end++;
		scan->candidates[scan->ncandidates++] = (HwcCandidates){.next = first, .end = end};
	}
}

/* Keeps the owners that have found no match and have entries left.  Returns whether any has. */
static bool
finish_round(HwcTupleScan *scan)
{
	int kept = 0;
	int needed = 0;
	int wasted = 0;

	for (int c = 0; c < scan->ncandidates; c++)
	{
		HwcCandidates owner = scan->candidates[c];
		bool done = scan->done[scan->entries->owners[owner.end - 1]];

		needed += done ? 0 : owner.last_round;
		wasted += done ? owner.last_round - 1 : 0;
		scan->candidates[kept] = owner;
		kept += !done && owner.next < owner.end;
	}
	hwc_pace_account(&scan->pace, needed, wasted);
	scan->ncandidates = kept;
	return kept > 0;
}

static inline bool
shares_page_with_previous(const HwcEntries *entries, int entry)
{
	return ItemPointerGetBlockNumberNoCheck(&entries->tids[entry]) ==
		   ItemPointerGetBlockNumberNoCheck(&entries->tids[entry - 1]);
}

/* Selects the next few entries of each owner that still has no match. */
static void
select_round(HwcTupleScan *scan)
{
	int tries = 1 + hwc_pace_spare(&scan->pace) / Max(scan->ncandidates, 1);
	int n = 0;

	for (int c = 0; c < scan->ncandidates; c++)
	{
		HwcCandidates *owner = &scan->candidates[c];

		owner->last_round = Min(tries, owner->end - owner->next);
		for (int i = 0; i < owner->last_round; i++)
			scan->selected[n++] = owner->next++;
		for (int i = 0; i < scan->free_tries && owner->next < owner->end &&
						shares_page_with_previous(scan->entries, owner->next);
			 i++)
			scan->selected[n++] = owner->next++;
	}
	scan->nselected = n;
	scan->position = 0;
}

static void
drop_entries(HwcTupleScan *scan)
{
	if (scan->entries->any_dead && scan->index)
		hwc_mark_dead_entries(scan->index, scan->entries, &scan->fetcher);
	hwc_entries_clear(scan->entries);
	scan->nselected = scan->position = scan->ncandidates = 0;
}

static int
entries_per_key(const HwcTupleScan *scan)
{
	/* Reading an entry of an index-only scan takes a predicate lock. */
	if (scan->matches != HWC_MATCH_ALL && IsolationIsSerializable())
		return 1;
	if (scan->matches == HWC_MATCH_ANY)
		return MIN_ENTRIES_PER_KEY + hwc_pace_spare(&scan->pace);
	return PG_INT32_MAX;
}

/* Selects the next entries to fetch, which may be none.  False at the end. */
static bool
select_entries(HwcTupleScan *scan, int wanted, bool eager)
{
	if (scan->ncandidates > 0 && finish_round(scan))
	{
		select_round(scan);
		return true;
	}
	drop_entries(scan);
	if (!scan->read(scan, &(HwcEntryRequest){.wanted = wanted,
											 .per_key = entries_per_key(scan),
											 .eager = eager,
											 .matches = scan->matches,
											 .done = scan->done}))
		return false;

	if (scan->matches == HWC_MATCH_ANY)
	{
		list_candidates(scan);
		select_round(scan);
	}
	else
		for (; scan->nselected < scan->entries->count; scan->nselected++)
			scan->selected[scan->nselected] = (uint16) scan->nselected;
	return true;
}

/*
 * Fetches selected entries until "wanted" have been tried or the batch is full, and selects more
 * when they run out.  A bitmap scan may read a page at a time, so it goes on selecting within one
 * batch.  An index scan cannot, since its entries may be replaced only once their tuples have been
 * used.  False at the end.
 */
static bool
fill_batch(HwcTupleScan *scan, int wanted, bool eager)
{
	int tried = 0;
	bool more = true;

	hwc_heap_batch_start(&scan->heap, wanted);
	while (more && tried < wanted && !hwc_heap_batch_is_full(&scan->heap, &scan->fetcher))
	{
		int n = Min(scan->nselected - scan->position, wanted - tried);

		CHECK_FOR_INTERRUPTS();
		if (n > 0)
		{
			n = hwc_heap_fetch(&scan->fetcher, scan->entries, scan->selected + scan->position, n,
							   &scan->heap, scan->owners);
			scan->position += n;
			tried += n;
		}
		else if (tried > 0 && scan->index)
			break;
		else
			more = select_entries(scan, wanted - tried, eager);
	}
	if (scan->matches != HWC_MATCH_ANY)
		scan->pace.last_step = tried;
	return more;
}

bool
hwc_tuple_scan_next(HwcTupleScan *scan, bool eager)
{
	bool more;

	do
		more = fill_batch(scan, hwc_pace_next(&scan->pace, eager), eager);
	while (more && scan->heap.batch.nrows == 0);

	if (!more)
		hwc_heap_fetcher_reset(&scan->fetcher);
	return scan->heap.batch.nrows > 0;
}

void
hwc_tuple_scan_restart(HwcTupleScan *scan)
{
	drop_entries(scan);
	hwc_heap_fetcher_reset(&scan->fetcher);
	hwc_pace_stop(&scan->pace);
}

void
hwc_tuple_scan_end(HwcTupleScan *scan)
{
	hwc_tuple_scan_restart(scan);
	if (scan->entries->map_buffer != InvalidBuffer)
		ReleaseBuffer(scan->entries->map_buffer);
}
