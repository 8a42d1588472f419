/*
 * search.c
 *	  Reads entries through core's B-tree scans.  The only file that looks inside BTScanOpaque.
 *
 * Core collects all matches on a leaf at once, so the rest of those cost little to read.  The
 * next one after them may cost a walk through the whole index, as in a skip scan.  Unless all
 * entries are needed, a search therefore pauses at the end of a leaf.  A semi or anti join
 * keeps several searches open, so that a pause does not leave it with a batch of one row.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relscan.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "access/btree/search.h"

#define MAX_SEARCHES 16

/* Another scan is set up each time that this many searches have had to pause. */
#define PAUSES_PER_SCAN 8

typedef struct Search
{
	IndexScanDesc scan;
	ExprContext *key_context;
	bool open;
	int row;
} Search;

struct HwcBtreeSearcher
{
	HwcSearchSpec spec;
	int next_row;
	int end;
	int64 pauses;
	int max_searches;
	int nsearches;
	Search searches[MAX_SEARCHES];
};

static int
max_searches(const HwcSearchSpec *spec)
{
	/* Each search may keep a leaf pinned. */
	int pins = RelationUsesLocalBuffers(spec->index) ? num_temp_buffers / 64
													 : NBuffers / (8 * MaxBackends);

	/* A scan copies its keys, but not the members of a row comparison. */
	for (int k = 0; k < spec->nkeys; k++)
		if (spec->keys[k].sk_flags & SK_ROW_HEADER)
			return 1;
	return Max(1, Min(pins, MAX_SEARCHES));
}

HwcBtreeSearcher *
hwc_btree_searcher_create(const HwcSearchSpec *spec)
{
	HwcBtreeSearcher *searcher = palloc(sizeof(HwcBtreeSearcher));

	*searcher =
		(HwcBtreeSearcher){.spec = *spec, .max_searches = max_searches(spec), .nsearches = 1};
	return searcher;
}

void
hwc_btree_searcher_reset(HwcBtreeSearcher *searcher, int first, int end)
{
	searcher->next_row = first;
	searcher->end = end;
	for (int s = 0; s < searcher->nsearches; s++)
		searcher->searches[s].open = false;
}

static void
adopt_scan(const HwcSearchSpec *spec, Search *search, IndexScanDesc scan)
{
	search->key_context = CreateExprContext(spec->state->ps.state);
	search->scan = scan;

	/* Asking for the tuple also keeps its leaf pinned, as the visibility map requires. */
	scan->xs_want_itup = spec->index_only;
}

void
hwc_btree_searcher_share(HwcBtreeSearcher *searcher, ParallelIndexScanDesc shared)
{
	const HwcSearchSpec *spec = &searcher->spec;

	hwc_btree_searcher_end(searcher);
	adopt_scan(spec, searcher->searches,
			   hwc_index_beginscan_parallel(spec->state->ss_currentRelation, spec->index,
											spec->nkeys, shared));
}

void
hwc_btree_searcher_reset_shared(HwcBtreeSearcher *searcher)
{
	index_parallelrescan(searcher->searches->scan);
}

static void
begin_search(const HwcSearchSpec *spec, Search *search, int row)
{
	if (search->scan == NULL)
		adopt_scan(spec, search,
				   hwc_index_beginscan(spec->state->ss_currentRelation, spec->index,
									   spec->state->ps.state->es_snapshot, spec->nkeys));
	spec->set_keys(spec->argument, row, search->key_context);
	index_rescan(search->scan, spec->keys, spec->nkeys, NULL, 0);
	search->row = row;
	search->open = true;
}

/* Would the scan go on to another leaf after its current one? */
static bool
has_more_leaves(BTScanOpaque scan, bool forward)
{
	if (scan->numArrayKeys != 0)
		return true;
	return forward ? scan->currPos.moreRight && scan->currPos.nextPage != P_NONE
				   : scan->currPos.moreLeft;
}

/* The leaf's LSN, now or when it was read.  Core may save it only if it drops its pin. */
static XLogRecPtr
lsn_of(const BTScanPosData *leaf)
{
	return leaf->buf == InvalidBuffer ? leaf->lsn : BufferGetLSNAtomic(leaf->buf);
}

/* Adds entries until the search ends, or pauses after at least one. */
static void
continue_search(Search *search, ScanDirection direction, HwcEntries *entries,
				const HwcEntryRequest *request)
{
	BTScanOpaque scan = search->scan->opaque;
	const BTScanPosData *leaf = &scan->currPos;
	bool forward = ScanDirectionIsForward(direction);
	bool all_needed = request->eager && request->matches == HWC_MATCH_ALL;
	XLogRecPtr lsn = InvalidXLogRecPtr;
	int left = 0; /* on the leaf */
	int of_this_tuple = 0;
	ItemPointer tid;

	for (int taken = 1; (tid = index_getnext_tid(search->scan, direction)) != NULL; taken++)
	{
		const BTScanPosItem *item = &leaf->items[leaf->itemIndex];

		if (left == 0)
			lsn = lsn_of(leaf);
		left = forward ? leaf->lastItem - leaf->itemIndex : leaf->itemIndex - leaf->firstItem;

		hwc_entries_add(entries, search->row, search->scan->xs_itup, tid, 1);
		of_this_tuple++;
		if (left == 0 || item[forward ? 1 : -1].indexOffset != item->indexOffset)
		{
			hwc_entries_note_origin(entries, of_this_tuple, leaf->currPage, item->indexOffset, lsn);
			of_this_tuple = 0;
		}

		if (hwc_entries_suffice(entries, request->wanted))
			return;
		if (left == 0 && !all_needed && has_more_leaves(scan, forward))
			return;

		/* Resuming within a leaf is cheap, so a search that must pause there does so early. */
		if (left > 0 && taken + left > request->per_key && taken >= request->per_key / 4)
			return;
	}
	search->open = false;
}

/* Searches for one row after another, until one pauses or none is left. */
static void
run_searches(HwcBtreeSearcher *searcher, Search *search, HwcEntries *entries,
			 const HwcEntryRequest *request)
{
	if (search->open && request->done && request->done[search->row])
		search->open = false;
	do
	{
		CHECK_FOR_INTERRUPTS();
		if (!search->open && searcher->next_row == searcher->end)
			return;
		if (!search->open)
			begin_search(&searcher->spec, search, searcher->next_row++);
		continue_search(search, searcher->spec.direction, entries, request);
	} while (!search->open);
	searcher->pauses += searcher->next_row < searcher->end;
}

bool
hwc_btree_search(HwcBtreeSearcher *searcher, HwcEntries *entries, const HwcEntryRequest *request)
{
	if (request->matches == HWC_MATCH_ANY)
		searcher->nsearches =
			(int) Min(1 + searcher->pauses / PAUSES_PER_SCAN, searcher->max_searches);
	for (int s = 0; s < searcher->nsearches && !hwc_entries_suffice(entries, request->wanted); s++)
		run_searches(searcher, &searcher->searches[s], entries, request);
	return entries->count > 0;
}

void
hwc_btree_searcher_end(HwcBtreeSearcher *searcher)
{
	for (int s = 0; s < searcher->nsearches; s++)
		if (searcher->searches[s].scan)
			index_endscan(searcher->searches[s].scan);
}

bool
hwc_btree_count_leaf(IndexScanDesc scan, HwcEntryCount *count)
{
	BTScanPosData *leaf = &((BTScanOpaque) scan->opaque)->currPos;
	int runs = 1;

	if (index_getnext_tid(scan, ForwardScanDirection) == NULL)
		return false;
	for (int i = leaf->itemIndex; i < leaf->lastItem; i++)
		runs += ItemPointerGetBlockNumberNoCheck(&leaf->items[i].heapTid) !=
				ItemPointerGetBlockNumberNoCheck(&leaf->items[i + 1].heapTid);
	count->entries += leaf->lastItem - leaf->itemIndex + 1;
	count->runs += runs;
	leaf->itemIndex = leaf->lastItem;
	return true;
}
