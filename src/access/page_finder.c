/*
 * page_finder.c
 *	  Remembers which buffer held which page.
 *
 * Looking a page up in core's buffer table takes three cache misses in a row.  So
 * each process keeps hints, for as long as it lives: an array of four bytes for
 * each shared buffer, up to 8 MB.  Where it has none, it guesses that the table was
 * read in order into neighbouring buffers.  Core checks every guess as it pins the
 * buffer, so a wrong one costs only time.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "port/pg_bitutils.h"
#include "storage/buf_internals.h"

#include "compat.h"
#include "access/page_finder.h"

#define MAX_HINTS (1 << 21)

/*
 * ReadRecentBuffer() does not raise the usage count, so colder pages go to ReadBuffer().  With a
 * strategy, that never raises it beyond 1.
 */
#define MIN_USAGE_COUNT(finder) ((finder)->strategy ? 1 : 2)

static Buffer *hints;
static uint32 hint_mask;

void
hwc_page_finder_init(HwcPageFinder *finder, Relation relation)
{
	if (hints == NULL)
	{
		/* Unlike palloc0(), this leaves the memory untouched until it is used. */
		hint_mask = pg_nextpower2_32(Min(NBuffers, MAX_HINTS)) - 1;
		hints = calloc(hint_mask + 1, sizeof(Buffer));
	}
	*finder = (HwcPageFinder){.relation = relation,
							  .shared = hints != NULL && !RelationUsesLocalBuffers(relation),
							  .salt = murmurhash32(RelationGetRelid(relation))};
}

static inline Buffer *
hint_for(const HwcPageFinder *finder, BlockNumber block)
{
	return &hints[(finder->salt + block) & hint_mask];
}

Buffer
hwc_page_guess(const HwcPageFinder *finder, BlockNumber block)
{
	int64 guess;

	if (!finder->shared)
		return InvalidBuffer;
	guess = *hint_for(finder, block);
	if (guess == InvalidBuffer)
		guess = block + finder->distance;
	if (guess < 1 || guess > NBuffers)
		return InvalidBuffer;
	__builtin_prefetch(GetBufferDescriptor(guess - 1), 1);
	return (Buffer) guess;
}

Buffer
hwc_page_confirm(HwcPageFinder *finder, BlockNumber block, Buffer guess)
{
	BufferTag tag;
	uint32 hash;

	if (!finder->shared)
		return InvalidBuffer;
	hwc_init_buffer_tag(&tag, finder->relation, block);
	if (guess != InvalidBuffer &&
		memcmp(&GetBufferDescriptor(guess - 1)->tag, &tag, sizeof(tag)) == 0)
		return guess;

	hash = BufTableHashCode(&tag);
	LWLockAcquire(BufMappingPartitionLock(hash), LW_SHARED);
	guess = BufTableLookup(&tag, hash) + 1;
	LWLockRelease(BufMappingPartitionLock(hash));
	if (guess != InvalidBuffer)
	{
		*hint_for(finder, block) = guess;
		finder->distance = (int64) guess - block;
		__builtin_prefetch(GetBufferDescriptor(guess - 1), 1);
	}
	return guess;
}

Buffer
hwc_page_pin(const HwcPageFinder *finder, BlockNumber block, Buffer found)
{
	Relation relation = finder->relation;

	if (found == InvalidBuffer || !finder->shared ||
		BUF_STATE_GET_USAGECOUNT(HWC_BUFFER_STATE(GetBufferDescriptor(found - 1))) <
			MIN_USAGE_COUNT(finder) ||
		!ReadRecentBuffer(HWC_RELATION_FILE(relation), MAIN_FORKNUM, block, found))
		return ReadBufferExtended(relation, MAIN_FORKNUM, block, RBM_NORMAL, finder->strategy);
	pgstat_count_buffer_read(relation);
	pgstat_count_buffer_hit(relation);
	return found;
}
