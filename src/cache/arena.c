/*
 * arena.c
 *	  Keeps the cache in one sparse file of shared memory, which each process maps once.
 *
 * The file is that of a segment, so hwc need not be preloaded: see machine/segment_file.h.  It is
 * far longer than the cache can grow.  Only the pages that are written take memory, and freeing one
 * punches a hole.  Pages are written with pwrite(), which reports a full file system where a store
 * through the mapping would raise SIGBUS.
 *
 *	 file = Header, a bit for each page: is it allocated, pages
 *
 * Since addresses cost nothing, the allocator can be simple: it takes the next free pages.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/shmem.h"

#include "cache/arena.h"
#include "compat.h"
#include "machine/segment_file.h"
#include "machine/huge_pages.h"
#include "machine/numa.h"

/* Changes with the layout of anything in the arena, in case two builds of hwc meet in a server. */
#define ARENA_NAME "hwc cache 1"

/* The search for free pages starts again from the first once it is this far past twice the used. */
#define SEARCH_SLACK 1024

typedef struct Header
{
	HwcArenaRoot root;
	LWLock lock;		   /* for the rest */
	uint32 capacity;	   /* in pages, like these */
	uint32 first;		   /* after the bitmap */
	uint32 next;		   /* where the search goes on */
	uint32 described;	   /* by the part of the bitmap that has memory */
	pg_atomic_uint32 used; /* may be read without the lock */
} Header;

HwcArenaRoot *hwc_arena;
Size hwc_arena_page_size;

static Header *header;
static int file = -1;

/* In the spare room of core's shared memory, which starts as zeros: the segment's handle */
static pg_atomic_uint32 *anchor;

const char *
hwc_arena_obstacle(void)
{
	if (!IsUnderPostmaster)
		return "the server runs in single-user mode";
	if (dynamic_shared_memory_type != DSM_IMPL_POSIX)
		return "dynamic_shared_memory_type is not posix";
	return NULL;
}

uint64
hwc_arena_room(void)
{
	return hwc_segment_room(file);
}

uint64
hwc_arena_used(void)
{
	return header ? pg_atomic_read_u32(&header->used) * hwc_arena_page_size : 0;
}

static void
allocate_anchor(void *result)
{
	bool found;

	*(void **) result = ShmemInitStruct(ARENA_NAME, sizeof(pg_atomic_uint32), &found);
}

bool
hwc_arena_attach(void)
{
	dsm_handle handle;
	void *address = NULL;

	if (header)
		return true;
	if (anchor == NULL && hwc_arena_obstacle() == NULL)
		hwc_try_shared_allocation(allocate_anchor, &anchor);
	if (anchor == NULL || (handle = pg_atomic_read_u32(anchor)) == 0 || !AcquireExternalFD())
		return false;

	if ((file = hwc_segment_open_file(handle)) >= 0)
		address = hwc_map_shared_file(file, 0, lseek(file, 0, SEEK_END));
	if (address == NULL)
	{
		if (file >= 0)
			close(file);
		file = -1;
		ReleaseExternalFD();
		return false;
	}
	header = address;
	hwc_arena = &header->root;
	hwc_arena_page_size = sysconf(_SC_PAGESIZE);
	hwc_join_tranche(header->lock.tranche, "hwc_cache");
	return true;
}

static bool
set_up_segment(dsm_segment *segment)
{
	Header *fresh = dsm_segment_address(segment);
	Size page_size = sysconf(_SC_PAGESIZE);
	Size capacity = Min(2 * (Size) sysconf(_SC_PHYS_PAGES), PG_INT32_MAX);
	int descriptor = hwc_segment_open_file(dsm_segment_handle(segment));
	int tranche;
	bool is_resized;

	if (descriptor < 0)
		return false;
	is_resized = ftruncate(descriptor, sizeof(Header)) == 0 &&
				 ftruncate(descriptor, (off_t) (capacity * page_size)) == 0;
	close(descriptor);
	if (!is_resized)
		return false;

	tranche = hwc_new_tranche("hwc_cache");
	LWLockInitialize(&fresh->root.directory_lock, tranche);
	LWLockInitialize(&fresh->root.history_lock, tranche);
	LWLockInitialize(&fresh->lock, tranche);
	fresh->root.seed = pg_prng_uint64(&pg_global_prng_state);
	pg_atomic_init_u64(&fresh->root.reserved_bytes, 0);
	fresh->capacity = capacity;
	fresh->first = fresh->next = (sizeof(Header) + capacity / BITS_PER_BYTE) / page_size + 2;
	pg_atomic_init_u32(&fresh->used, 0);
	return true;
}

bool
hwc_arena_create(void)
{
	dsm_segment *segment;
	uint32 none = 0;

	if (hwc_arena_attach())
		return true;
	if (anchor == NULL || pg_atomic_read_u32(anchor) != 0 || hwc_arena_room() < 8 * sizeof(Header))
		return false;
	if ((segment = hwc_segment_create_with_file(sizeof(Header))) == NULL)
		return false;

	/* Another process may be doing the same.  The loser's segment goes when it is detached. */
	if (set_up_segment(segment) &&
		pg_atomic_compare_exchange_u32(anchor, &none, dsm_segment_handle(segment)))
		dsm_pin_segment(segment);
	dsm_detach(segment);
	return hwc_arena_attach();
}

static uint64 *
bitmap(void)
{
	return (uint64 *) (header + 1);
}

static void
flip_pages(uint32 first, uint32 count)
{
	for (uint32 page = first; page < first + count; page++)
		bitmap()[page / 64] ^= UINT64CONST(1) << page % 64;
}

/* Gives memory to the part of the bitmap that describes a page. */
static bool
describe_page(uint32 page)
{
	Size bytes = hwc_arena_footprint(page / BITS_PER_BYTE + 1);

	if (page >= header->capacity || posix_fallocate(file, sizeof(Header), (off_t) bytes) != 0)
		return false;
	header->described = Min(bytes * BITS_PER_BYTE, header->capacity);
	return true;
}

/* The first of so many free pages in a row, from "page" on; or 0. */
static uint32
find_free_pages(uint32 page, uint32 count)
{
	for (uint32 free = 0; page < header->described || describe_page(page); page++)
	{
		uint64 word = bitmap()[page / 64];

		if (word == PG_UINT64_MAX)
			page |= 63;
		free = word >> page % 64 & 1 ? 0 : free + 1;
		if (free == count)
			return page + 1 - count;
	}
	return 0;
}

static HwcArenaRef
allocate_pages(uint32 count, uint64 limit)
{
	HwcArenaRef ref = 0;
	uint64 used;

	LWLockAcquire(&header->lock, LW_EXCLUSIVE);
	used = pg_atomic_read_u32(&header->used);
	if (header->next > header->first + 2 * used + SEARCH_SLACK)
		header->next = header->first;
	if ((used + count) * hwc_arena_page_size <= limit &&
		((ref = find_free_pages(header->next, count)) != 0 ||
		 (ref = find_free_pages(header->first, count)) != 0))
	{
		flip_pages(ref, count);
		header->next = ref + count;
		pg_atomic_add_fetch_u32(&header->used, (int32) count);
	}
	LWLockRelease(&header->lock);
	return ref;
}

static bool
are_all_allocated(uint32 first, uint32 count)
{
	bool are_all = first + count <= header->described;

	for (uint32 page = first; are_all && page < first + count; page++)
		are_all = bitmap()[page / 64] >> page % 64 & 1;
	return are_all;
}

/*
 * Makes a huge page of each range that a new piece has completed, which takes no more memory.
 * Freeing a piece splits it again.  On a NUMA machine each piece stays on its own node instead.
 */
static void
join_pages_around(HwcArenaRef ref, Size size)
{
	uint32 count = HWC_HUGE_PAGE / hwc_arena_page_size;
	uint32 end = ref + hwc_arena_footprint(size) / hwc_arena_page_size;

	for (uint32 first = ref - ref % count; first < end; first += count)
	{
		bool is_complete;

		LWLockAcquire(&header->lock, LW_SHARED);
		is_complete = are_all_allocated(first, count);
		LWLockRelease(&header->lock);
		if (is_complete && hwc_numa_nodes() == 1 && hwc_huge_pages_are_possible())
			(void) hwc_make_huge_page((char *) header + first * hwc_arena_page_size);
	}
}

HwcArenaRef
hwc_arena_copy(const void *data, Size size, uint64 limit, int node)
{
	HwcArenaRef ref = allocate_pages(hwc_arena_footprint(size) / hwc_arena_page_size, limit);
	ssize_t written;

	if (ref == 0)
		return 0;
	hwc_numa_favour(node);
	written = pwrite(file, data, size, (off_t) (ref * hwc_arena_page_size));
	hwc_numa_favour(-1);
	if (written != (ssize_t) size)
	{
		hwc_arena_free(ref, size);
		return 0;
	}
	join_pages_around(ref, size);
	return ref;
}

void
hwc_arena_free(HwcArenaRef ref, Size size)
{
	uint32 count = hwc_arena_footprint(size) / hwc_arena_page_size;

	/* First, since the pages may be somebody else's as soon as they are marked free. */
	(void) fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
					 (off_t) (ref * hwc_arena_page_size), (off_t) hwc_arena_footprint(size));

	LWLockAcquire(&header->lock, LW_EXCLUSIVE);
	flip_pages(ref, count);
	pg_atomic_sub_fetch_u32(&header->used, (int32) count);
	LWLockRelease(&header->lock);
}
