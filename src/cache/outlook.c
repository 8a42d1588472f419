/*
 * outlook.c
 *	  Estimates how much of a table the cache can serve, from its directory and a few pages.
 *
 * The directory tells how many pages a column has, but not whether they have changed since.  So
 * some evenly spaced pages are checked much as a scan would check them.  A heap page is read only
 * if it is cached and the visibility map cannot vouch for it.  No pin outlasts a call.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/visibilitymap.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "cache/entries.h"
#include "cache/limit.h"
#include "cache/outlook.h"
#include "cache/state.h"
#include "settings.h"

/* One page of each range is sampled, within these limits. */
#define MIN_SAMPLES 4
#define MAX_SAMPLES 24

/* A column that is scanned again and again displaces those that save fewer nanoseconds a byte. */
#define DISPLACED_WORTH 0.25

typedef struct Sample
{
	BlockNumber block;
	uint64 digest; /* HWC_NO_DIGEST if the page is unknown, or may have changed */
} Sample;

typedef struct Table
{
	HwcTableOutlook public;
	Oid id;
	BlockNumber pages; /* 0 if the cache refuses the table */
	List *columns;	   /* HwcCacheListing */
	List *expressions; /* likewise */
	double *shares;	   /* by attribute; negative until it is asked for */
	double room;	   /* in bytes; likewise */
	int nsamples;
	Sample samples[MAX_SAMPLES];
} Table;

struct HwcOutlook
{
	List *tables;
};

HwcOutlook *
hwc_outlook_create(void)
{
	return palloc0(sizeof(HwcOutlook));
}

static const char *
refusal_of(Relation relation, BlockNumber *pages)
{
	const char *refusal;

	if (!hwc_cache_enabled)
		return "hwc.enable_cache is off";
	if (hwc_cache_size == 0)
		return "hwc.cache_size is 0";
	if ((refusal = hwc_arena_obstacle()) != NULL || (refusal = hwc_cache_refusal(relation)) != NULL)
		return refusal;
	*pages = RelationGetNumberOfBlocks(relation);
	return *pages < (hwc_force ? 1 : HWC_MIN_CACHED_PAGES) ? "it is too small to gain" : NULL;
}

const char *
hwc_outlook_refusal(Oid table)
{
	Relation relation = table_open(table, NoLock);
	BlockNumber pages;
	const char *refusal = refusal_of(relation, &pages);

	table_close(relation, NoLock);
	return refusal;
}

static HwcCacheListing *
listing_of(const Table *table, AttrNumber attribute)
{
	ListCell *cell;

	if (attribute > table->public.columns)
		return list_nth(table->expressions, attribute - table->public.columns - 1);
	foreach(cell, table->columns)
		if (((HwcCacheListing *) lfirst(cell))->key->attribute == attribute)
			return lfirst(cell);
	return NULL;
}

/* Pins the piece that would have a page, and sets *position to the page's place in it. */
static const HwcPiece *
hold_piece_for(HwcHold *hold, BlockNumber block, uint32 *position)
{
	uint32 range = hwc_range_of(block);

	*position = block - hwc_range_start(range);
	hwc_hold_range(hold, range);
	return hwc_hold_piece(hold, 0);
}

static XLogRecPtr
page_lsn(Relation relation, BlockNumber block)
{
	Buffer buffer = ReadBuffer(relation, block);
	XLogRecPtr lsn;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	lsn = BufferGetLSNAtomic(buffer);
	UnlockReleaseBuffer(buffer);
	return lsn;
}

static void
take_samples(Table *table, Relation relation)
{
	HwcCacheListing *proofs = listing_of(table, 0);
	HwcHold *hold = proofs ? hwc_hold_create(&proofs->key, 1) : NULL;
	Buffer map = InvalidBuffer;
	int all_visible = 0;
	int busy = 0;

	table->nsamples = (int) Min(Max(table->pages / HWC_RANGE_PAGES, MIN_SAMPLES), MAX_SAMPLES);
	for (int s = 0; s < table->nsamples; s++)
	{
		BlockNumber block = (BlockNumber) ((s + 0.5) / table->nsamples * table->pages);
		bool bit = VM_ALL_VISIBLE(relation, block, &map);
		uint32 position = 0;
		const HwcPiece *piece = hold ? hold_piece_for(hold, block, &position) : NULL;
		const HwcRangeProof *range = piece ? (const HwcRangeProof *) piece->contents : NULL;
		const HwcPageProof *page =
			piece && position < piece->pages ? &range->pages[position] : NULL;

		all_visible += bit;
		table->samples[s] = (Sample){.block = block, .digest = HWC_NO_DIGEST};
		if (page == NULL)
			continue;
		if ((bit && page->all_visible && range->map_lsn == BufferGetLSNAtomic(map)) ||
			page->lsn == page_lsn(relation, block))
			table->samples[s].digest = page->digest;
		else
			busy += !bit && range->busy_scans > 0;
	}
	if (hold != NULL)
		hwc_hold_release(hold);
	if (map != InvalidBuffer)
		ReleaseBuffer(map);
	table->public.all_visible = (double) all_visible / table->nsamples;
	table->public.attainable = 1 - (double) busy / table->nsamples;
}

static void
look_at(Table *table, Relation relation)
{
	int attributes;
	ListCell *cell;

	foreach(cell, hwc_arena_attach() ? hwc_directory_list(table->id) : NIL)
	{
		HwcCacheListing *listing = lfirst(cell);
		List **list =
			hwc_cache_key_has_expression(listing->key) ? &table->expressions : &table->columns;

		if (list_length(*list) < MaxHeapAttributeNumber && hwc_cache_key_is_current(listing->key))
			*list = lappend(*list, listing);
	}
	table->public = (HwcTableOutlook){.columns = RelationGetNumberOfAttributes(relation),
									  .has_expressions = table->expressions != NIL};
	table->room = -1;

	attributes = table->public.columns + list_length(table->expressions);
	table->shares = palloc(sizeof(double) * (attributes + 1));
	for (int a = 0; a <= attributes; a++)
		table->shares[a] = -1;
	take_samples(table, relation);
}

const HwcTableOutlook *
hwc_outlook_table(HwcOutlook *outlook, Oid id)
{
	Table *table;
	Relation relation;
	BlockNumber pages;
	ListCell *cell;

	foreach(cell, outlook->tables)
		if ((table = lfirst(cell))->id == id)
			return table->pages > 0 ? &table->public : NULL;

	table = palloc0(sizeof(Table));
	table->id = id;
	outlook->tables = lappend(outlook->tables, table);
	relation = table_open(id, NoLock);
	if (refusal_of(relation, &pages) == NULL)
	{
		table->pages = pages;
		look_at(table, relation);
	}
	table_close(relation, NoLock);
	return table->pages > 0 ? &table->public : NULL;
}

static double
current_share(const Table *table, HwcCacheListing *listing)
{
	HwcHold *hold = hwc_hold_create(&listing->key, 1);
	int current = 0;

	for (const Sample *sample = table->samples; sample < table->samples + table->nsamples; sample++)
	{
		uint32 position;
		const HwcPiece *piece;

		if (sample->digest == HWC_NO_DIGEST)
			continue;
		if (listing->key->attribute == 0)
			current++;
		else if ((piece = hold_piece_for(hold, sample->block, &position)) != NULL)
			current +=
				((const HwcColumnPages *) piece->contents)->digests[position] == sample->digest;
	}
	hwc_hold_release(hold);
	return Min((double) current / table->nsamples, (double) listing->pages / table->pages);
}

double
hwc_outlook_share(const HwcTableOutlook *outlook, AttrNumber attribute)
{
	const Table *table = (const Table *) outlook;

	if (table->shares[attribute] < 0)
	{
		HwcCacheListing *listing = listing_of(table, attribute);

		table->shares[attribute] = listing ? current_share(table, listing) : 0;
	}
	return table->shares[attribute];
}

AttrNumber
hwc_outlook_attribute(const HwcTableOutlook *outlook, const HwcDerivation *derivation)
{
	const Table *table = (const Table *) outlook;
	Relation relation = table_open(table->id, NoLock);
	HwcCacheKey *key =
		hwc_cache_key(relation, derivation->column->varattno, derivation->definition);
	ListCell *cell;

	table_close(relation, NoLock);
	foreach(cell, table->expressions)
		if (hwc_cache_keys_equal(((HwcCacheListing *) lfirst(cell))->key, key))
			return (AttrNumber) (outlook->columns + 1 + foreach_current_index(cell));
	return 0;
}

double
hwc_outlook_page_bytes(const HwcTableOutlook *outlook, AttrNumber attribute)
{
	const HwcCacheListing *listing = listing_of((const Table *) outlook, attribute);

	return listing ? (double) listing->bytes / (double) Max(listing->pages, 1) : 0;
}

/* The bytes of other tables' columns that have saved little lately. */
static double
idle_bytes(Oid table)
{
	double bytes = 0;

	hwc_entries_lock(LW_SHARED);
	for (int b = 0; b < HWC_NUM_BUCKETS; b++)
		for (const HwcEntry *entry = hwc_entry_at(hwc_directory->buckets[b]); entry != NULL;
			 entry = hwc_entry_at(entry->next))
			if (hwc_entry_key(entry)->table != table &&
				hwc_fading_value(entry->saved_ns) < DISPLACED_WORTH * (double) entry->bytes)
				bytes += (double) entry->bytes;
	hwc_entries_unlock(NULL);
	return bytes;
}

bool
hwc_outlook_has_room(const HwcTableOutlook *outlook, double bytes)
{
	Table *table = (Table *) outlook;

	if (table->room < 0)
		table->room = Max((double) hwc_cache_limit() - (double) hwc_arena_used(), 0);
	return bytes <= table->room || (hwc_arena && bytes <= table->room + idle_bytes(table->id));
}

void
hwc_outlook_want(const HwcTableOutlook *outlook, AttrNumber attribute, double bytes)
{
	Relation relation;
	HwcCacheKey *key;

	if (attribute > outlook->columns || !hwc_arena_attach())
		return;
	relation = table_open(((const Table *) outlook)->id, NoLock);
	key = hwc_cache_key(relation, attribute, NULL);
	table_close(relation, NoLock);
	if (!hwc_history_of(key).is_known)
		hwc_history_add(key, 1, bytes, 0);
}
