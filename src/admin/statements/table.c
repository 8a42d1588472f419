/*
 * table.c
 *	  Keeps the statements' statistics in one segment of dynamic shared memory, of a fixed size.
 *
 * The first execution that is counted makes the segment.  As for the cache's arena, its handle is
 * in the spare room of core's shared memory, so hwc need not be preloaded.  While there is no
 * memory for it, nothing is counted.
 *
 * A statement can only be in one set of entries, which has a lock of its own.  A newcomer to a full
 * set replaces the statement that has lately taken the least time.  Nothing that is done under a
 * lock can fail or be interrupted, and a process that is killed outright restarts the server.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/acl.h"

#include "admin/statements/table.h"
#include "compat.h"
#include "machine/clock.h"
#include "machine/segment_file.h"

/* Changes with the layout of the table, in case two builds of hwc meet in a server. */
#define TABLE_NAME "hwc statements 1"

#define SET_SIZE 16
#define NUM_SETS (HWC_MAX_STATEMENTS / SET_SIZE)

/* Each eviction leaves the set's other statements this share of their weight. */
#define DECAY 0.95

/* Parallel queries need /dev/shm more, so the table is made only if it fits so many times. */
#define ROOM_FACTOR 16

typedef struct Set
{
	LWLock lock;
	HwcStatement entries[SET_SIZE];
} Set;

#define TABLE_BYTES (NUM_SETS * sizeof(Set))

static Set *sets;
static pg_atomic_uint32 *anchor; /* the segment's handle, or 0 */

static void
allocate_anchor(void *result)
{
	bool found;

	*(void **) result = ShmemInitStruct(TABLE_NAME, sizeof(pg_atomic_uint32), &found);
}

static void
attach_segment(void *result)
{
	*(dsm_segment **) result = dsm_attach(pg_atomic_read_u32(anchor));
}

static void
create_segment(void *result)
{
	*(dsm_segment **) result = dsm_create(TABLE_BYTES, DSM_CREATE_NULL_IF_MAXSEGMENTS);
}

static bool
attach_table(void)
{
	dsm_segment *segment = NULL;

	if (sets != NULL)
		return true;
	if (anchor == NULL && IsUnderPostmaster)
		hwc_try_shared_allocation(allocate_anchor, &anchor);
	if (anchor != NULL && pg_atomic_read_u32(anchor) != 0)
		hwc_try_shared_allocation(attach_segment, &segment);
	if (segment == NULL)
		return false;

	/* It belongs to no resource owner, so it stays mapped until the process ends. */
	sets = dsm_segment_address(segment);
	hwc_join_tranche(sets->lock.tranche, "hwc_statements");
	return true;
}

static void
create_table(void)
{
	dsm_segment *segment = NULL;
	uint32 none = 0;
	Set *fresh;
	int tranche;

	if (dynamic_shared_memory_type != DSM_IMPL_POSIX ||
		hwc_segment_room(-1) >= ROOM_FACTOR * TABLE_BYTES)
		hwc_try_shared_allocation(create_segment, &segment);
	if (segment == NULL)
		return;

	fresh = dsm_segment_address(segment);
	memset(fresh, 0, TABLE_BYTES);
	tranche = hwc_new_tranche("hwc_statements");
	for (int s = 0; s < NUM_SETS; s++)
		LWLockInitialize(&fresh[s].lock, tranche);

	/* Another process may be doing the same.  The loser's segment goes when it is detached. */
	if (pg_atomic_compare_exchange_u32(anchor, &none, dsm_segment_handle(segment)))
		dsm_pin_segment(segment);
	dsm_detach(segment);
}

bool
hwc_open_statement_table(void)
{
	if (!attach_table() && anchor != NULL && pg_atomic_read_u32(anchor) == 0)
		create_table();
	return attach_table();
}

/* Statements should not each pay for an attempt that will fail. */
static bool
open_unless_just_failed(void)
{
	static int64 next_attempt;

	if (sets == NULL && hwc_now() >= next_attempt && !hwc_open_statement_table())
		next_attempt = hwc_now() + HWC_NS_PER_SECOND;
	return sets != NULL;
}

static HwcStatement *
entry_for(Set *set, HwcStatementKey key, HwcStatementText text)
{
	HwcStatement *lightest = set->entries;

	for (HwcStatement *entry = set->entries; entry < set->entries + SET_SIZE; entry++)
	{
		if (entry->key.id == key.id && entry->key.role == key.role &&
			entry->key.database == key.database)
			return entry;
		if (entry->weight < lightest->weight)
			lightest = entry;
	}
	for (int e = 0; lightest->key.id != 0 && e < SET_SIZE; e++)
		set->entries[e].weight *= DECAY;
	*lightest = (HwcStatement){.key = key, .encoding = GetDatabaseEncoding()};
	hwc_summarise_text(text, lightest->text);
	return lightest;
}

/* This is Welford's method, which loses no precision over many calls. */
static void
add_time(HwcTimes *times, double ms, double planning_ms)
{
	double old_mean = times->calls > 0 ? times->total_ms / (double) times->calls : ms;

	times->calls++;
	times->total_ms += ms;
	times->planning_ms += planning_ms;
	times->squares += (ms - old_mean) * (ms - times->total_ms / (double) times->calls);
}

void
hwc_count_execution(const HwcExecution *execution)
{
	HwcStatementKey key = {.database = MyDatabaseId, .role = GetUserId(), .id = execution->id};
	double ms = (double) (execution->planning_ns + execution->running_ns) / HWC_NS_PER_MS;
	HwcStatement *entry;
	Set *set;

	if (!open_unless_just_failed())
		return;
	set = &sets[hash_bytes((const unsigned char *) &key, sizeof(key)) % NUM_SETS];

	LWLockAcquire(&set->lock, LW_EXCLUSIVE);
	entry = entry_for(set, key, execution->text);
	entry->weight += ms;
	add_time(execution->is_stock ? &entry->stock : &entry->hwc, ms,
			 (double) execution->planning_ns / HWC_NS_PER_MS);
	entry->accelerated_calls += execution->usage.nodes > 0;
	entry->cached_pages += execution->usage.cached_pages;
	entry->heap_pages += execution->usage.heap_pages;
	entry->spills += execution->usage.spills;
	if (execution->reason != NULL)
		strlcpy(entry->reason, execution->reason, sizeof(entry->reason));
	LWLockRelease(&set->lock);
}

/* The rule is that by which pg_stat_statements shows a statement's id and text. */
List *
hwc_visible_statements(void)
{
	bool sees_all = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
	List *visible = NIL;

	for (int s = 0; s < NUM_SETS && attach_table(); s++)
	{
		HwcStatement *copies = palloc(sizeof(sets[s].entries));

		LWLockAcquire(&sets[s].lock, LW_SHARED);
		memcpy(copies, sets[s].entries, sizeof(sets[s].entries));
		LWLockRelease(&sets[s].lock);

		for (HwcStatement *copy = copies; copy < copies + SET_SIZE; copy++)
			if (copy->key.id != 0 && (sees_all || copy->key.role == GetUserId()))
				visible = lappend(visible, copy);
	}
	return visible;
}

void
hwc_forget_statements(void)
{
	for (int s = 0; s < NUM_SETS && attach_table(); s++)
	{
		LWLockAcquire(&sets[s].lock, LW_EXCLUSIVE);
		memset(sets[s].entries, 0, sizeof(sets[s].entries));
		LWLockRelease(&sets[s].lock);
	}
}
