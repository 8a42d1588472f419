/*
 * pool.c
 *	  Cuts pieces from a sparse file in /dev/shm.
 *
 *	 file = pool, pool, ...
 *	 pool = an unused page, pieces on small pages, pieces on huge pages
 *
 * Each process maps a pool whole.  Each of its two parts has addresses for the whole limit.  A
 * piece is given its memory at once, since a store into a hole raises SIGBUS when /dev/shm is full.
 *
 * A plan may have thousands of pools, while a server has few segments and a process few
 * descriptors.  So the pools of one parallel query share a file, which is open only for the length
 * of a call.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"

#include "exchange/pool.h"
#include "machine/huge_pages.h"
#include "machine/segment_file.h"

/*
 * Core's parallel queries fail if /dev/shm is full, so a pool takes only a share of what is left.
 */
#define SHARE_OF_ROOM 4

#define SMALL_PAGE 4096

/* The file of the latest pool that this process has made */
static struct
{
	dsm_segment *query_segment; /* NULL if there is none */
	dsm_handle handle;
	uint64 length;
} latest_file;

static void
start_over(HwcSharedPool *shared)
{
	pg_atomic_init_u64(&shared->used, 0);
	pg_atomic_init_u64(&shared->next_small, SMALL_PAGE);
	pg_atomic_init_u64(&shared->next_huge, shared->length / 2);
}

/* The resource owner may have detached it first, after an error. */
static void
drop_file(dsm_segment *query_segment, Datum handle)
{
	dsm_segment *segment = dsm_find_mapping(DatumGetUInt32(handle));

	if (latest_file.query_segment == query_segment)
		latest_file.query_segment = NULL;
	if (segment != NULL)
		dsm_detach(segment);
}

/* Makes the query's file the latest one.  False if there can be none. */
static bool
prepare_file(dsm_segment *query_segment)
{
	dsm_segment *own;

	if (latest_file.query_segment == query_segment)
		return true;
	if ((own = hwc_segment_create_with_file(1)) == NULL)
		return false;
	dsm_unpin_mapping(own);
	on_dsm_detach(query_segment, drop_file, UInt32GetDatum(dsm_segment_handle(own)));
	latest_file.query_segment = query_segment;
	latest_file.handle = dsm_segment_handle(own);
	latest_file.length = 0;
	return true;
}

void
hwc_pool_init(HwcSharedPool *shared, uint64 limit, dsm_segment *segment)
{
	int file = prepare_file(segment) ? hwc_segment_open_transient_file(latest_file.handle) : -1;

	limit = Min(limit, hwc_segment_room(file) / SHARE_OF_ROOM);
	limit = Min(limit, (uint64) sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
	*shared = (HwcSharedPool){.file = latest_file.handle,
							  .offset = latest_file.length,
							  .length = 2 * TYPEALIGN(HWC_HUGE_PAGE, SMALL_PAGE + limit)};
	start_over(shared);
	if (file < 0)
		return;
	if (ftruncate(file, (off_t) (shared->offset + shared->length)) == 0)
	{
		shared->limit = limit;
		latest_file.length += shared->length;
	}
	CloseTransientFile(file);
}

void
hwc_pool_reset(HwcSharedPool *shared)
{
	int file = shared->limit > 0 ? hwc_segment_open_transient_file(shared->file) : -1;

	if (file < 0 || fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
							  (off_t) shared->offset, (off_t) shared->length) != 0)
		shared->limit = 0;
	if (file >= 0)
		CloseTransientFile(file);
	start_over(shared);
}

static void
close_view(void *argument)
{
	HwcPool *pool = argument;

	if (pool->base != NULL)
		munmap(pool->base, pool->length);
}

HwcPool *
hwc_pool_open(HwcSharedPool *shared)
{
	HwcPool *pool = palloc(sizeof(HwcPool));

	*pool = (HwcPool){
		.shared = shared, .length = shared->length, .on_reset = {.func = close_view, .arg = pool}};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &pool->on_reset);
	return pool;
}

static int
open_file(const HwcPool *pool)
{
	int file = hwc_segment_open_transient_file(pool->shared->file);

	if (file < 0)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not open shared memory segment %u: %m", pool->shared->file)));
	return file;
}

void
hwc_pool_map(HwcPool *pool)
{
	int file = open_file(pool);

	if ((pool->base = hwc_map_shared_file(file, (off_t) pool->shared->offset, pool->length)) ==
		NULL)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY),
						errmsg("could not map shared memory segment %u: %m", pool->shared->file)));
	CloseTransientFile(file);
}

static bool
make_huge_page(HwcPool *pool, int file, HwcPoolRef page)
{
	return hwc_huge_pages_are_possible() &&
		   pwrite(file, "", 1, (off_t) (pool->shared->offset + page)) == 1 &&
		   hwc_make_huge_page(pool->base + page);
}

static bool
give_small_pages(const HwcPool *pool, int file, HwcPoolRef start, Size size)
{
	off_t offset = (off_t) (pool->shared->offset + start);
	int error;

	while ((error = posix_fallocate(file, offset, (off_t) size)) == EINTR)
		CHECK_FOR_INTERRUPTS();
	return error == 0;
}

HwcPoolRef
hwc_pool_reserve(HwcPool *pool, Size size)
{
	HwcSharedPool *shared = pool->shared;
	bool is_huge = size >= HWC_HUGE_PAGE;
	uint64 used = pg_atomic_read_u64(&shared->used);

	size = is_huge ? TYPEALIGN(HWC_HUGE_PAGE, size) : TYPEALIGN(PG_CACHE_LINE_SIZE, size);
	do
		if (used + size > shared->limit || used + size > hwc_segment_room(-1) / SHARE_OF_ROOM)
			return 0;
	while (!pg_atomic_compare_exchange_u64(&shared->used, &used, used + size));

	return pg_atomic_fetch_add_u64(is_huge ? &shared->next_huge : &shared->next_small,
								   (int64) size);
}

bool
hwc_pool_provide(HwcPool *pool, HwcPoolRef start, Size size)
{
	bool is_provided = true;
	int file;

	if (pool->base == NULL)
		hwc_pool_map(pool);
	file = open_file(pool);
	if (size < HWC_HUGE_PAGE)
		is_provided = give_small_pages(pool, file, start, size);
	else
		for (HwcPoolRef page = start; is_provided && page < start + size; page += HWC_HUGE_PAGE)
		{
			CHECK_FOR_INTERRUPTS();
			is_provided = make_huge_page(pool, file, page) ||
						  give_small_pages(pool, file, page, HWC_HUGE_PAGE);
		}
	CloseTransientFile(file);
	return is_provided;
}

HwcPoolRef
hwc_pool_allocate(HwcPool *pool, Size size)
{
	HwcPoolRef start = hwc_pool_reserve(pool, size);

	return start != 0 && hwc_pool_provide(pool, start, size) ? start : 0;
}
