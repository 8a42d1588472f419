/*
 * prefill.c
 *	  Runs a reader over a table only for what it leaves in the cache.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "cache/prefill.h"
#include "cache/state.h"

/* A scan finds out which pages have changed, and only the next one makes their ranges again. */
#define PASSES 2

/* Stops early if the cache is full, and then returns false. */
static bool
read_table(Relation table, const Bitmapset *positions)
{
	HwcHeapReader core = {
		.scan = table_beginscan_strat(table, GetActiveSnapshot(), 0, NULL, true, false)};
	HwcHeapExtent extent = hwc_heap_reader_rest(&core);
	int64 page_counts[HWC_PAGE_COUNTS] = {0};
	HwcCacheProgress progress;
	HwcCacheReader *reader;
	HwcHeapBatch heap;
	bool has_room = true;

	hwc_heap_batch_init(&heap, RelationGetDescr(table), positions);
	reader = hwc_cache_reader_create((HwcCacheRequest){.table = table,
													   .snapshot = GetActiveSnapshot(),
													   .columns = positions,
													   .heap = &heap,
													   .fills_all = true,
													   .page_counts = page_counts});
	if (extent.count > 0)
	{
		hwc_cache_progress_init(&progress, extent, false);
		hwc_cache_reader_start(reader, &progress, hwc_heap_reader_strategy(&core));
		while (has_room && hwc_cache_reader_next(reader, HWC_BATCH_ROWS, true) != NULL)
			has_room = reader->has_arena && !reader->budget.is_full;
		hwc_cache_reader_stop(reader);
		hwc_cache_reader_conclude(reader, 1, extent.table_pages);
	}
	table_endscan(core.scan);
	return has_room && !reader->budget.is_full;
}

bool
hwc_cache_prefill(Relation table, const Bitmapset *positions)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hwc cache prefill", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	bool fits = true;

	for (int pass = 0; pass < PASSES; pass++)
	{
		fits = read_table(table, positions);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return fits;
}
