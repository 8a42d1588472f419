/*
 * history.c
 *	  A fixed number of notes about columns, in which the least scanned gives way to a new one.
 *
 * A note takes nothing from the cache, so a query that runs once evicts nothing.  Notes know their
 * columns only by hash values.  Mistaking one for another costs at most some time.
 */
#include "postgres.h"

#include <math.h>

#include "common/hashfn.h"

#include "cache/arena.h"
#include "cache/history.h"
#include "kernel/hash.h"

#define NUM_SETS 3072
#define NOTES_IN_SET 4

/* Amounts halve when scans have asked for so many times the cache's bytes, or MIN_BYTES. */
#define HALF_LIFE 3
#define MIN_BYTES (UINT64CONST(256) << 10)

/* The clock starts again from 0 here, since a float would lose its small steps. */
#define CLOCK_PERIOD 4096

#define KNOWN_SHARE 0.5
#define RECENT_SCANS 0.25

typedef struct Note
{
	uint64 hash;
	HwcFading recent_scans;
	float scans; /* minus infinity if it has been given up */
	union
	{
		float bytes;
		float last_run_ns; /* in a note about a query, which has no scans */
	};
	union
	{
		float row_bytes;
		float pace; /* likewise */
	};
	union
	{
		int waits;
		float parallel_pace; /* likewise */
	};
} Note;

typedef struct History
{
	double clock; /* in half-lives; read without the lock */
	Note sets[NUM_SETS][NOTES_IN_SET];
} History;

StaticAssertDecl(sizeof(History) <= HWC_HISTORY_BYTES, "the history does not fit its place");

#define history ((History *) hwc_arena->history)

double
hwc_fading_value(HwcFading fading)
{
	double age = (float) history->clock - fading.when;

	return fading.amount * exp2(age < 0 ? -age - CLOCK_PERIOD : -age);
}

HwcFading
hwc_fading_plus(HwcFading fading, double amount)
{
	return (HwcFading){.amount = (float) (hwc_fading_value(fading) + amount),
					   .when = (float) history->clock};
}

static uint32
hash_of_table(Oid database, Oid table)
{
	return hash_combine(murmurhash32(database), murmurhash32(table));
}

/* The lower half is the same for all columns of a table. */
static uint64
hash_of(const HwcCacheKey *key)
{
	return hwc_hash_bytes_seeded((const char *) key, key->size, hwc_arena->seed) << 32 |
		   hash_of_table(key->database, key->table);
}

/* The note with this hash value, or else the one that it would replace. */
static Note *
find_note(uint64 hash)
{
	Note *set = history->sets[(hash >> 32) % NUM_SETS];
	Note *least = set;

	for (Note *note = set; note < set + NOTES_IN_SET; note++)
		if (note->hash == hash)
			return note;
	for (Note *note = set + 1; note < set + NOTES_IN_SET; note++)
		if (hwc_fading_value(note->recent_scans) < hwc_fading_value(least->recent_scans))
			least = note;
	return least;
}

HwcColumnHistory
hwc_history_of(const HwcCacheKey *key)
{
	uint64 hash = hash_of(key);
	Note note;

	LWLockAcquire(&hwc_arena->history_lock, LW_SHARED);
	note = *find_note(hash);
	LWLockRelease(&hwc_arena->history_lock);
	if (note.hash != hash)
		return (HwcColumnHistory){.is_known = false};
	return (HwcColumnHistory){.is_known = note.scans >= KNOWN_SHARE,
							  .cannot_be_filled = note.scans < 0,
							  .recent_scans = hwc_fading_value(note.recent_scans),
							  .row_bytes = note.row_bytes,
							  .waits = note.waits};
}

void
hwc_history_advance(double share, double bytes)
{
	/* One scan of a huge table must not wipe out all that is known. */
	double volumes = Min(bytes / (double) Max(hwc_arena_used(), MIN_BYTES), 1);

	LWLockAcquire(&hwc_arena->history_lock, LW_EXCLUSIVE);
	history->clock = fmod(history->clock + share * volumes / HALF_LIFE, CLOCK_PERIOD);
	LWLockRelease(&hwc_arena->history_lock);
}

void
hwc_history_add(const HwcCacheKey *key, double share, double bytes, double row_bytes)
{
	uint64 hash = hash_of(key);
	Note *note;

	LWLockAcquire(&hwc_arena->history_lock, LW_EXCLUSIVE);
	note = find_note(hash);
	if (note->hash != hash)
		*note = (Note){.hash = hash};
	note->recent_scans = hwc_fading_plus(note->recent_scans, share);
	note->scans += (float) share;
	note->bytes = (float) bytes;
	note->row_bytes = (float) row_bytes;
	LWLockRelease(&hwc_arena->history_lock);
}

void
hwc_history_set_waits(const HwcCacheKey *key, int waits)
{
	uint64 hash = hash_of(key);
	Note *note;

	LWLockAcquire(&hwc_arena->history_lock, LW_EXCLUSIVE);
	if ((note = find_note(hash))->hash == hash)
		note->waits = waits;
	LWLockRelease(&hwc_arena->history_lock);
}

void
hwc_history_give_up(const HwcCacheKey *key)
{
	uint64 hash = hash_of(key);

	LWLockAcquire(&hwc_arena->history_lock, LW_EXCLUSIVE);
	*find_note(hash) = (Note){
		.hash = hash, .recent_scans = hwc_fading_plus((HwcFading){0}, 1), .scans = -INFINITY};
	LWLockRelease(&hwc_arena->history_lock);
}

HwcRunHistory
hwc_history_last_run(uint64 query)
{
	uint64 hash = hwc_hash_mix(hwc_arena->seed, query);
	Note note;

	LWLockAcquire(&hwc_arena->history_lock, LW_SHARED);
	note = *find_note(hash);
	LWLockRelease(&hwc_arena->history_lock);
	if (note.hash != hash)
		return (HwcRunHistory){0};
	return (HwcRunHistory){
		.ns = note.last_run_ns, .pace = note.pace, .parallel_pace = note.parallel_pace};
}

void
hwc_history_add_run(uint64 query, HwcRunHistory run)
{
	uint64 hash = hwc_hash_mix(hwc_arena->seed, query);

	LWLockAcquire(&hwc_arena->history_lock, LW_EXCLUSIVE);
	*find_note(hash) = (Note){.hash = hash,
							  .recent_scans = hwc_fading_plus((HwcFading){0}, 1),
							  .last_run_ns = (float) run.ns,
							  .pace = (float) run.pace,
							  .parallel_pace = (float) run.parallel_pace};
	LWLockRelease(&hwc_arena->history_lock);
}

void
hwc_history_forget_runs(void)
{
	LWLockAcquire(&hwc_arena->history_lock, LW_EXCLUSIVE);
	for (int s = 0; s < NUM_SETS; s++)
		for (Note *note = history->sets[s]; note < history->sets[s] + NOTES_IN_SET; note++)
			if (note->scans == 0)
				*note = (Note){0};
	LWLockRelease(&hwc_arena->history_lock);
}

void
hwc_history_forget(Oid database, Oid table)
{
	uint32 hash = hash_of_table(database, table);

	LWLockAcquire(&hwc_arena->history_lock, LW_EXCLUSIVE);
	for (int s = 0; s < NUM_SETS; s++)
		for (Note *note = history->sets[s]; note < history->sets[s] + NOTES_IN_SET; note++)
			if ((uint32) note->hash == hash)
				*note = (Note){0};
	LWLockRelease(&hwc_arena->history_lock);
}

uint64
hwc_history_wanted_bytes(void)
{
	double bytes = 0;

	LWLockAcquire(&hwc_arena->history_lock, LW_SHARED);
	for (int s = 0; s < NUM_SETS; s++)
		for (const Note *note = history->sets[s]; note < history->sets[s] + NOTES_IN_SET; note++)
			if (note->scans > 1 + KNOWN_SHARE &&
				hwc_fading_value(note->recent_scans) > RECENT_SCANS)
				bytes += note->bytes + (double) hwc_arena_page_size; /* with its entry */
	LWLockRelease(&hwc_arena->history_lock);
	return (uint64) bytes;
}
