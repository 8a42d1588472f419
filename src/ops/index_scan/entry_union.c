/*
 * entry_union.c
 *	  Does for a batch of outer rows what a bitmap, or an OR of bitmaps, does for one.
 *
 * Each entry becomes an integer "place": its owner, block and offset.  Sorting those orders the
 * entries and brings the duplicates together.  They take up to work_mem.  If that is too little,
 * only the places below some limit are kept, and the indexes are searched again for the rest.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "access/places.h"
#include "ops/index_scan/entry_union.h"

#define OWNER_SHIFT 48

struct HwcEntryUnion
{
	HwcIndexSearches *arms;
	int narms;
	HwcEntries *found; /* by an arm's latest read */

	const HwcBatch *outer;
	uint64 limit; /* all places below this have been collected */
	uint64 end;	  /* of the outer rows, as a place */

	HwcPlaces places;
	Size next;
};

HwcEntryUnion *
hwc_entry_union_create(HwcIndexSearches *arms, int narms)
{
	HwcEntryUnion *all = palloc(sizeof(HwcEntryUnion));

	*all = (HwcEntryUnion){.arms = arms, .narms = narms, .found = hwc_entries_create()};
	hwc_places_init(&all->places);
	return all;
}

void
hwc_entry_union_start(HwcEntryUnion *all, const HwcBatch *outer, int first, int end)
{
	all->outer = outer;
	all->limit = (uint64) first << OWNER_SHIFT;
	all->end = (uint64) end << OWNER_SHIFT;
	all->places.count = all->next = 0;
}

static int
owner_of(uint64 place)
{
	return (int) (place >> OWNER_SHIFT);
}

/* Adds the arm's places from "start" up to the limit, which it lowers if they do not fit. */
static void
collect_arm(HwcEntryUnion *all, HwcIndexSearches *arm, uint64 start)
{
	HwcEntryRequest request = {
		.wanted = HWC_BATCH_ROWS, .per_key = PG_INT32_MAX, .eager = true, .matches = HWC_MATCH_ALL};
	HwcPlaces *places = &all->places;
	HwcEntries *found = all->found;

	hwc_index_searches_start(arm, all->outer, owner_of(start), owner_of(all->limit - 1) + 1, false);
	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		hwc_entries_clear(found);
		if (!hwc_index_searches_read(arm, found, &request) ||
			(found->count > 0 && found->owners[0] > owner_of(all->limit - 1)))
			return;
		if (!hwc_places_reserve(places, found->count))
		{
			hwc_places_sort(places);
			places->count /= 2;
			all->limit = places->values[places->count];
		}
		for (int e = 0; e < found->count; e++)
		{
			uint64 place = (uint64) found->owners[e] << OWNER_SHIFT | hwc_place_of(&found->tids[e]);

			places->values[places->count] = place;
			places->count += place >= start && place < all->limit;
		}
	}
}

static void
collect(HwcEntryUnion *all)
{
	uint64 start = all->limit;

	all->limit = all->end;
	all->places.count = all->next = 0;
	for (int a = 0; a < all->narms; a++)
		collect_arm(all, &all->arms[a], start);
	hwc_places_sort(&all->places);
}

bool
hwc_entry_union_read(HwcEntryUnion *all, HwcEntries *entries, const HwcEntryRequest *request)
{
	if (all->next == all->places.count)
	{
		if (all->limit == all->end)
			return false;
		collect(all);
	}
	while (all->next < all->places.count && entries->count < request->wanted)
	{
		uint64 place = all->places.values[all->next++];
		ItemPointerData tid = hwc_tid_at(place);

		if (request->done == NULL || !request->done[owner_of(place)])
			hwc_entries_add(entries, owner_of(place), NULL, &tid, 1);
	}
	return true;
}
