/*
 * look_ups.c
 *	  Chooses between the rest of a pass and look-ups of a join's keys, and makes those.
 *
 * The statistics say only whether to try.  All entries are collected before any tuple is fetched,
 * which costs a small part of fetching them.  If there prove to be too many, they are dropped and
 * the pass goes on.  Otherwise the pass hands over the pages that it has not reached, and their
 * tuples are fetched in its order.  So no row comes twice, and the scan's stage still applies all
 * conditions and filters.
 *
 * A consumer that may stop gets the pass until that has cost as much as the search would.
 *
 * The entries take up to work_mem, in a context that lasts until the scan ends or starts over.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "access/btree/key_series.h"
#include "access/heap/fetcher.h"
#include "access/places.h"
#include "cache/reader.h"
#include "expr/key_filters.h"
#include "node/explain.h"
#include "ops/scan/look_ups.h"
#include "ops/scan/pass_price.h"
#include "ops/scan/routes.h"
#include "vector/key_filter.h"

/* Keys may be far rarer than the statistics say.  Trying is worth this share of a pass. */
#define GAMBLED_SHARE 0.06

/* A search is given up early once so many keys suggest that all will cost twice the limit. */
#define TELLING_KEYS 64

#define SAMPLED_PAGES 16

/* The operator's sums in HwcNodeStats, after its counts of pages */
enum
{
	STAT_KEYS = HWC_PAGE_COUNTS,
	STAT_ENTRIES,
	STAT_WASTED_KEYS,
	STAT_WASTED_ENTRIES
};

/* And its maxima */
enum
{
	STAT_INDEX,
	STAT_WASTED_INDEX
};

struct HwcLookUps
{
	HwcNode *scan;
	MemoryContext context;
	int judged_filters;
	double patience; /* pages that a consumer which may stop gets from the pass first */

	HwcPlaces places; /* their blocks count from "extent.first" once that is set */
	Size next;
	HwcHeapExtent extent;
	int nkeys;
	Oid index;
	bool reads_ahead;

	HwcEntries *entries; /* on their way from the index, or to the fetcher */
	HwcHeapFetcher fetcher;
};

HwcLookUps *
hwc_look_ups_create(HwcNode *scan)
{
	MemoryContext query = scan->css.ss.ps.state->es_query_cxt;
	HwcLookUps *look_ups = MemoryContextAllocZero(query, sizeof(HwcLookUps));

	look_ups->scan = scan;
	look_ups->context = AllocSetContextCreate(query, "hwc look-ups", ALLOCSET_START_SMALL_SIZES);
	look_ups->places.context = look_ups->context;
	return look_ups;
}

/* How many filters have keys to list.  Sets *fewest to the least number of rows that one has. */
static int
count_filters(const HwcLookUps *look_ups, uint64 *fewest)
{
	const HwcKeyFilters *filters = look_ups->scan->output.key_filters;
	const HwcKeyFilter *filter;
	const int *positions;
	int count = 0;

	*fewest = PG_UINT64_MAX;
	for (int next = 0; (filter = hwc_key_filters_next_listable(filters, &next, &positions));
		 count++)
		*fewest = Min(*fewest, filter->build_rows);
	return count;
}

bool
hwc_look_ups_are_due(const HwcLookUps *look_ups, double pages, bool eager)
{
	uint64 fewest;

	return (eager || pages >= look_ups->patience) &&
		   count_filters(look_ups, &fewest) > look_ups->judged_filters;
}

/* Returns false if they do not fit.  Adds to *pages how often they move to another page. */
static bool
keep_entries(HwcLookUps *look_ups, double *pages)
{
	const HwcEntries *entries = look_ups->entries;
	HwcPlaces *places = &look_ups->places;
	BlockNumber last = InvalidBlockNumber;

	if (!hwc_places_reserve(places, entries->count))
		return false;
	for (int e = 0; e < entries->count; e++)
	{
		BlockNumber block = ItemPointerGetBlockNumberNoCheck(&entries->tids[e]);

		*pages += block != last;
		last = block;
		places->values[places->count++] = hwc_place_of(&entries->tids[e]);
	}
	return true;
}

/* Are some of the entries' pages not in shared buffers, by a sample? */
static bool
has_missing_pages(HwcLookUps *look_ups)
{
	HwcPageFinder *finder = &look_ups->fetcher.pages;
	Size samples = Min(look_ups->places.count, SAMPLED_PAGES);

	for (Size s = 0; finder->shared && s < samples; s++)
	{
		BlockNumber block =
			hwc_block_at(look_ups->places.values[s * look_ups->places.count / samples]);

		if (hwc_page_confirm(finder, block, hwc_page_guess(finder, block)) == InvalidBuffer)
			return true;
	}
	return false;
}

/* The columns that a pass would need of all rows. */
static Bitmapset *
tested_columns(const HwcNode *scan, const HwcRoute *route)
{
	const HwcStage *stage = &scan->output;
	int natts = RelationGetNumberOfAttributes(scan->css.ss.ss_currentRelation);
	Bitmapset *columns = NULL;

	for (int c = 0; c < route->ncolumns; c++)
		columns = bms_add_member(columns, route->index->rd_index->indkey.values[c]);
	for (int p = -1; stage->nconditions > 0 &&
					 (p = bms_next_member(stage->conditions[0].columns, p)) >= 0 && p < natts;)
		columns = bms_add_member(columns, p + 1);
	return columns;
}

/* What the look-ups are up against. */
typedef struct Rival
{
	HwcPassPrice price;
	double share; /* of the whole pass, that this process would still do */
} Rival;

static bool
beats(Rival *rival, const HwcNode *scan, const HwcRoute *route, double ns)
{
	if (ns > rival->share * rival->price.least_ns && ns <= rival->share * rival->price.most_ns)
		hwc_pass_price_settle(&rival->price, tested_columns(scan, route));
	return ns <= rival->share * rival->price.least_ns;
}

/*
 * Collects the entries of all keys, unless those that have been found show that the pass is
 * cheaper.  The searches that have been made are paid for either way, so they do not count.
 */
static bool
collect(HwcLookUps *look_ups, const HwcRoute *route, HwcKeySeries *series, Rival *rival)
{
	const HwcLookUpPrices *prices = &route->prices;
	double table_pages = rival->price.size.pages;
	double pages = 0;

	while (hwc_key_series_next(series, look_ups->entries))
	{
		double scale = (double) series->nkeys / Max(series->started, 1);
		double rows;
		double fetch_ns;

		if (!keep_entries(look_ups, &pages))
			return false;
		scale = series->started >= TELLING_KEYS ? Max(scale / 2, 1) : 1;
		rows = scale * (double) look_ups->places.count;
		fetch_ns =
			rows * (prices->entry + prices->tuple) + Min(scale * pages, table_pages) * prices->page;
		if (!beats(rival, look_ups->scan, route,
				   fetch_ns + (series->nkeys - series->started) * hwc_price_of_search(prices)))
			return false;
	}
	return true;
}

static bool
try_route(HwcLookUps *look_ups, const HwcRoute *route, Rival *rival)
{
	HwcNode *scan = look_ups->scan;
	HwcKeySeries series = {.table = scan->css.ss.ss_currentRelation,
						   .index = route->index,
						   .snapshot = scan->css.ss.ps.state->es_snapshot,
						   .ncolumns = route->ncolumns};
	double searches_ns = (double) route->filter->build_rows * hwc_price_of_search(&route->prices);
	bool has_won;

	if (!beats(rival, scan, route, Min(route->total_ns, searches_ns / GAMBLED_SHARE)) ||
		(series.nkeys = hwc_route_keys(route, &series.values)) < 0)
		return false;
	if (look_ups->entries == NULL)
	{
		look_ups->entries = hwc_entries_create();
		hwc_heap_fetcher_init(&look_ups->fetcher, series.table, series.snapshot);
	}
	look_ups->places.count = 0;
	hwc_key_series_begin(&series);
	has_won = collect(look_ups, route, &series, rival);
	hwc_key_series_end(&series);
	pfree(series.values);

	look_ups->nkeys = series.nkeys;
	look_ups->index = RelationGetRelid(route->index);
	if (!has_won)
	{
		scan->stats.sums[STAT_WASTED_KEYS] += series.started;
		scan->stats.sums[STAT_WASTED_ENTRIES] += (int64) look_ups->places.count;
		scan->stats.maxima[STAT_WASTED_INDEX] = look_ups->index;
	}
	return has_won;
}

static void
drop_entries(HwcLookUps *look_ups)
{
	if (look_ups->entries)
		hwc_heap_fetcher_reset(&look_ups->fetcher);
	MemoryContextReset(look_ups->context);
	look_ups->entries = NULL;
	look_ups->places = (HwcPlaces){.context = look_ups->context};
	look_ups->next = 0;
}

bool
hwc_look_ups_search(HwcLookUps *look_ups, HwcPassProgress pass)
{
	HwcNode *scan = look_ups->scan;
	MemoryContext caller = MemoryContextSwitchTo(look_ups->context);
	Rival rival = {.price = hwc_pass_price(scan->css.ss.ss_currentRelation, pass.may_use_cache)};
	double pages = rival.price.size.pages;
	double page_ns = (pass.reads_cache ? rival.price.least_ns : rival.price.most_ns) / pages;
	uint64 fewest;
	int filters = count_filters(look_ups, &fewest);
	List *routes = NIL;
	bool has_won = false;
	ListCell *cell;

	rival.share = Max(1.0 / pass.processes - pass.pages / pages, 0);
	if ((double) fewest * hwc_figures()->values[HWC_FIG_BATCH_INDEX_SEARCH] <
		rival.share * rival.price.most_ns)
		routes = hwc_routes_open(scan, &rival.price.size);
	look_ups->patience = routes ? ((HwcRoute *) linitial(routes))->search_ns / page_ns : 0;
	if (pass.eager || pass.pages >= look_ups->patience)
	{
		look_ups->judged_filters = filters;
		foreach(cell, routes)
			if ((has_won = try_route(look_ups, lfirst(cell), &rival)))
				break;
	}
	hwc_routes_close(routes);
	MemoryContextSwitchTo(caller);
	if (!has_won)
		drop_entries(look_ups);
	return has_won;
}

void
hwc_look_ups_take_over(HwcLookUps *look_ups, HwcHeapExtent extent)
{
	HwcNodeStats *stats = &look_ups->scan->stats;
	uint64 *places = look_ups->places.values;
	uint64 start = (uint64) extent.first << HWC_PLACE_OFFSET_BITS;
	uint64 end = (uint64) extent.table_pages << HWC_PLACE_OFFSET_BITS;
	Size count = 0;

	look_ups->reads_ahead = effective_io_concurrency > 0 && has_missing_pages(look_ups);

	/* Pages beyond the end have been added since the scan began. */
	for (Size i = 0; i < look_ups->places.count; i++)
	{
		uint64 place = places[i];

		places[count] = place >= start ? place - start : place + end - start;
		count += place < end && hwc_block_at(places[count]) < extent.count;
	}
	look_ups->places.count = count;

	/* There may be duplicates, from keys that are equal although their bytes differ. */
	hwc_places_sort(&look_ups->places);
	look_ups->extent = extent;

	if (extent.count == 0)
		return;
	stats->sums[STAT_KEYS] += look_ups->nkeys;
	stats->sums[STAT_ENTRIES] += (int64) look_ups->places.count;
	stats->maxima[STAT_INDEX] = look_ups->index;
}

/* Makes the next n places the entries. */
static void
load_entries(HwcLookUps *look_ups, int n)
{
	HwcEntries *entries = look_ups->entries;
	BlockNumber last = InvalidBlockNumber;

	hwc_entries_clear(entries);
	for (int i = 0; i < n; i++)
	{
		uint64 place = look_ups->places.values[look_ups->next + i];
		uint64 block = (uint64) look_ups->extent.first + hwc_block_at(place);
		ItemPointerData tid;

		block -= block >= look_ups->extent.table_pages ? look_ups->extent.table_pages : 0;
		ItemPointerSet(&tid, (BlockNumber) block, (OffsetNumber) place);
		hwc_entries_add(entries, 0, NULL, &tid, 1);
		if (look_ups->reads_ahead && block != last)
			PrefetchBuffer(look_ups->fetcher.pages.relation, MAIN_FORKNUM, (BlockNumber) block);
		last = (BlockNumber) block;
	}
}

bool
hwc_look_ups_next(HwcLookUps *look_ups, HwcHeapBatch *heap, int rows)
{
	Relation table = look_ups->scan->css.ss.ss_currentRelation;
	HwcRowNumber owners[HWC_BATCH_ROWS];

	while (look_ups->next < look_ups->places.count)
	{
		int n = (int) Min(look_ups->places.count - look_ups->next, (Size) rows);

		load_entries(look_ups, n);
		hwc_heap_batch_start(heap, n);
		hwc_heap_fetcher_set_columns(&look_ups->fetcher, heap);
		look_ups->next +=
			hwc_heap_fetch(&look_ups->fetcher, look_ups->entries, hwc_all_rows, n, heap, owners);
		if (pgstat_should_count_relation(table))
			HWC_TUPLES_FETCHED(table) += heap->batch.nrows;
		if (heap->batch.nrows > 0)
			return true;
	}
	return false;
}

void
hwc_look_ups_reset(HwcLookUps *look_ups)
{
	drop_entries(look_ups);
	look_ups->judged_filters = 0;
	look_ups->patience = 0;
}

void
hwc_look_ups_explain(const HwcNodeStats *stats, ExplainState *es)
{
	bool has_won = stats->maxima[STAT_INDEX] != 0;
	Oid index = (Oid) stats->maxima[has_won ? STAT_INDEX : STAT_WASTED_INDEX];
	int64 keys = stats->sums[has_won ? STAT_KEYS : STAT_WASTED_KEYS];
	int64 rows = stats->sums[has_won ? STAT_ENTRIES : STAT_WASTED_ENTRIES];
	char *found;

	if (!OidIsValid(index))
		return;
	found = psprintf("%s had %s in %s", hwc_explain_count(keys, "key"),
					 hwc_explain_count(rows, "row"), get_rel_name(index));
	ExplainPropertyText("Run-Time Choice",
						has_won
							? psprintf("look-ups in place of a pass, since %s", found)
							: psprintf("a pass in place of look-ups, since the first %s", found),
						es);
}
