/*
 * known.c
 *	  Remembers a server's answers for a while, so that most statements are planned without it.
 *
 * Answers are kept for each local user, since they depend on the user's mapping.  Invalidations can
 * arrive during an inquiry, so they only mark a table, and hwc_know_table() frees its memory.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "remote/estimates/inquiry.h"
#include "remote/estimates/known.h"
#include "remote/options.h"

#define LIFETIME_MS 60000

typedef struct Search
{
	Bitmapset *keys;
	HwcRemoteEstimate estimate;
} Search;

typedef struct Column
{
	AttrNumber attribute;
	HeapTuple statistics; /* NULL if the server has none */
} Column;

struct HwcKnownTable
{
	Oid table;
	Oid user;
	struct HwcKnownTable *next; /* another user's */
	MemoryContext context;
	bool is_valid; /* the local catalog has not changed since */
	TimestampTz expiry;
	HwcRemoteEstimate whole;
	List *searches;
	List *columns;
	int32 *widths; /* by attribute; NULL until they are needed */
	int nwidths;
};

typedef struct Entry
{
	Oid table;
	HwcKnownTable *first;
} Entry;

static HTAB *tables;

static void
invalidate(const Entry *entry)
{
	for (HwcKnownTable *known = entry ? entry->first : NULL; known != NULL; known = known->next)
		known->is_valid = false;
}

/* InvalidOid stands for all. */
void
hwc_forget_table(Oid table)
{
	HASH_SEQ_STATUS scan;
	const Entry *entry;

	if (tables == NULL)
		return;
	if (OidIsValid(table))
	{
		invalidate(hash_search(tables, &table, HASH_FIND, NULL));
		return;
	}
	hash_seq_init(&scan, tables);
	while ((entry = hash_seq_search(&scan)) != NULL)
		invalidate(entry);
}

static void
on_table_change(Datum argument, Oid table)
{
	hwc_forget_table(table);
}

static void
on_server_change(Datum argument, int cache, uint32 hash)
{
	hwc_forget_table(InvalidOid);
	hwc_forget_silent_servers();
}

bool
hwc_knows_any_table(void)
{
	return tables != NULL;
}

static HwcKnownTable *
find(Oid table, Oid user)
{
	const Entry *entry = tables ? hash_search(tables, &table, HASH_FIND, NULL) : NULL;
	HwcKnownTable *known = entry ? entry->first : NULL;

	while (known != NULL && known->user != user)
		known = known->next;
	return known;
}

HwcKnownTable *
hwc_find_known_table(Oid table, Oid user)
{
	HwcKnownTable *known = find(table, user);

	return known && !known->is_valid ? NULL : known;
}

static HwcKnownTable *
create(Oid table, Oid user)
{
	HwcKnownTable *known = MemoryContextAlloc(CacheMemoryContext, sizeof(HwcKnownTable));
	MemoryContext context =
		AllocSetContextCreate(CacheMemoryContext, "hwc remote estimates", ALLOCSET_SMALL_SIZES);
	Entry *entry;
	bool found;

	if (tables == NULL)
	{
		tables = hash_create("hwc remote tables", 16,
							 &(HASHCTL){.keysize = sizeof(Oid), .entrysize = sizeof(Entry)},
							 HASH_ELEM | HASH_BLOBS);
		CacheRegisterRelcacheCallback(on_table_change, 0);
		CacheRegisterSyscacheCallback(FOREIGNSERVEROID, on_server_change, 0);
		CacheRegisterSyscacheCallback(USERMAPPINGOID, on_server_change, 0);
	}
	entry = hash_search(tables, &table, HASH_ENTER, &found);
	*known = (HwcKnownTable){
		.table = table, .user = user, .next = found ? entry->first : NULL, .context = context};
	return entry->first = known;
}

static void
drop_answers(HwcKnownTable *known)
{
	MemoryContextReset(known->context);
	known->whole = (HwcRemoteEstimate){0};
	known->searches = known->columns = NIL;
	known->widths = NULL;
	known->expiry = 0;
}

HwcKnownTable *
hwc_know_table(Oid table, Oid user)
{
	HwcKnownTable *known = find(table, user);
	TimestampTz now = GetCurrentTimestamp();
	HwcRemoteEstimate whole = {0};

	if (known == NULL)
		known = create(table, user);
	if (!known->is_valid)
		drop_answers(known);
	known->is_valid = true;

	/* While the server does not answer, old figures are better than none. */
	if (now < known->expiry || !hwc_ask_estimate(table, user, NULL, &whole))
		return known;
	if (whole.rows > 0 && hwc_table_options(table).published)
		hwc_ask_image_rows(table, user, &whole.rows);
	drop_answers(known);
	known->whole = whole;

	/* A table that is missing or forbidden may be there for the next statement. */
	if (whole.rows > 0)
		known->expiry = TimestampTzPlusMilliseconds(now, LIFETIME_MS);
	return known;
}

HwcRemoteEstimate
hwc_known_estimate(HwcKnownTable *known, const Bitmapset *keys)
{
	HwcRemoteEstimate estimate = {0};
	MemoryContext caller;
	Search *search;
	ListCell *cell;

	if (bms_is_empty(keys) || known->whole.rows == 0)
		return known->whole;
	foreach(cell, known->searches)
		if (bms_equal(((Search *) lfirst(cell))->keys, keys))
			return ((Search *) lfirst(cell))->estimate;
	if (!hwc_ask_estimate(known->table, known->user, keys, &estimate))
		return estimate;

	caller = MemoryContextSwitchTo(known->context);
	search = palloc(sizeof(Search));
	*search = (Search){.keys = bms_copy(keys), .estimate = estimate};
	known->searches = lappend(known->searches, search);
	MemoryContextSwitchTo(caller);
	return estimate;
}

int32
hwc_known_width(HwcKnownTable *known, AttrNumber attribute)
{
	if (known->widths == NULL && known->whole.rows > 0)
	{
		int32 *widths = palloc0(sizeof(int32) * (MaxHeapAttributeNumber + 1));
		int n = MaxHeapAttributeNumber + 1;

		if (!hwc_ask_widths(known->table, known->user, widths))
			return 0;
		while (n > 1 && widths[n - 1] == 0)
			n--;
		known->nwidths = n;
		known->widths = memcpy(MemoryContextAlloc(known->context, sizeof(int32) * n), widths,
							   sizeof(int32) * n);
	}
	return known->widths && attribute < known->nwidths ? known->widths[attribute] : 0;
}

HeapTuple
hwc_known_statistics(HwcKnownTable *known, AttrNumber attribute)
{
	HeapTuple statistics = NULL;
	MemoryContext caller;
	Column *column;
	ListCell *cell;

	foreach(cell, known->columns)
		if (((Column *) lfirst(cell))->attribute == attribute)
			return heap_copytuple(((Column *) lfirst(cell))->statistics);
	if (known->whole.rows == 0 ||
		!hwc_ask_statistics(known->table, known->user, attribute, &statistics))
		return NULL;

	caller = MemoryContextSwitchTo(known->context);
	column = palloc(sizeof(Column));
	*column = (Column){.attribute = attribute, .statistics = heap_copytuple(statistics)};
	known->columns = lappend(known->columns, column);
	MemoryContextSwitchTo(caller);
	return statistics;
}
