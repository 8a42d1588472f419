/*
 * segment_file.c
 *	  Makes a segment that has a file in /dev/shm, and opens that.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/resowner.h"

#include "machine/segment_file.h"

/* Fewer segments than this fill min_dynamic_shared_memory. */
#define PLUGS 64

typedef struct Request
{
	Size size;
	dsm_segment *segment;
} Request;

void
hwc_try_shared_allocation(void (*allocate)(void *result), void *result)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	uint32 holdoffs = InterruptHoldoffCount;

	CurrentResourceOwner = NULL;
	PG_TRY();
	{
		allocate(result);
	}
	PG_CATCH();
	{
		CurrentResourceOwner = owner;
		if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_INSUFFICIENT_RESOURCES)
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		FlushErrorState();
		InterruptHoldoffCount = holdoffs;
	}
	PG_END_TRY();
	CurrentResourceOwner = owner;
}

static void
allocate_segment(void *argument)
{
	Request *request = argument;

	request->segment = dsm_create(request->size, DSM_CREATE_NULL_IF_MAXSEGMENTS);
}

/*
 * A segment has no file if it fits min_dynamic_shared_memory, and then its handle is odd.  One that
 * is larger than all of that may not fit /dev/shm.  So we plug that memory for a moment.
 */
dsm_segment *
hwc_segment_create_with_file(Size size)
{
	Request request = {.size = Max(size, ((Size) min_dynamic_shared_memory << 20) / PLUGS + 1)};
	dsm_segment *plugs[PLUGS];
	int nplugs = 0;

	if (dynamic_shared_memory_type != DSM_IMPL_POSIX)
		return NULL;
	for (;;)
	{
		request.segment = NULL;
		hwc_try_shared_allocation(allocate_segment, &request);
		if (request.segment == NULL || dsm_segment_handle(request.segment) % 2 == 0)
			break;
		plugs[nplugs++] = request.segment;
	}
	while (nplugs > 0)
		dsm_detach(plugs[--nplugs]);
	return request.segment;
}

int
hwc_segment_open_file(dsm_handle handle)
{
	char name[32];

	snprintf(name, sizeof(name), "/PostgreSQL.%u", handle);
	return shm_open(name, O_RDWR, 0);
}

int
hwc_segment_open_transient_file(dsm_handle handle)
{
	char path[48];

	snprintf(path, sizeof(path), "/dev/shm/PostgreSQL.%u", handle);
	return OpenTransientFile(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
}

uint64
hwc_segment_room(int file)
{
	struct statvfs status;

	if ((file >= 0 ? fstatvfs(file, &status) : statvfs("/dev/shm", &status)) != 0)
		return 0;

	/* A tmpfs may have no limit. */
	return status.f_blocks == 0 ? PG_INT64_MAX : (uint64) status.f_bavail * status.f_frsize;
}
