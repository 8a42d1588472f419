/*
 * buffer.c
 *	  Growable memory for hash tables, partitions and sort arrays.
 *
 * Small buffers come from the memory context.  Large ones are mappings of their
 * own, which can grow without a copy and can use transparent huge pages: random
 * access then rarely misses the TLB, and first touch takes 512 times fewer
 * faults.  A reset callback on the owning context unmaps them after an error.
 */
#include "postgres.h"

#include <sys/mman.h>
#include <unistd.h>

#include "miscadmin.h"

#include "machine/buffer.h"
#include "machine/numa.h"

static void
unmap_on_reset(void *arg)
{
	HwcBuffer *buffer = arg;

	if (buffer->mapped)
		hwc_buffer_release(buffer);
}

static void
out_of_memory(Size size)
{
	ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"),
					errdetail("Failed on request of size %zu.", size)));
}

char *
hwc_map_aligned(Size size, int access)
{
	char *start = mmap(NULL, size + HWC_HUGE_PAGE, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	Size lead;

	if (start == MAP_FAILED)
		return NULL;
	lead = TYPEALIGN(HWC_HUGE_PAGE, start) - (uintptr_t) start;
	if (lead > 0)
		munmap(start, lead);
	munmap(start + lead + size, HWC_HUGE_PAGE - lead);
	return start + lead;
}

static char *
map_or_fail(Size size)
{
	char *start = hwc_map_aligned(size, PROT_READ | PROT_WRITE);

	if (start == NULL)
		out_of_memory(size);
	return start;
}

HwcBuffer *
hwc_buffer_create(void)
{
	HwcBuffer *buffer = palloc0(sizeof(HwcBuffer));

	buffer->context = CurrentMemoryContext;
	buffer->callback.func = unmap_on_reset;
	buffer->callback.arg = buffer;
	MemoryContextRegisterResetCallback(buffer->context, &buffer->callback);
	return buffer;
}

void
hwc_buffer_reserve(HwcBuffer *buffer, Size size)
{
	char *data;

	if (size <= buffer->size)
		return;
	if (size < HWC_HUGE_PAGE)
	{
		buffer->data =
			buffer->data ? repalloc(buffer->data, size) : MemoryContextAlloc(buffer->context, size);
		buffer->size = size;
		return;
	}

	size = TYPEALIGN(sysconf(_SC_PAGESIZE), size);
	data = map_or_fail(size);
	if (buffer->mapped &&
		mremap(buffer->data, buffer->size, size, MREMAP_MAYMOVE | MREMAP_FIXED, data) == MAP_FAILED)
	{
		munmap(data, size);
		out_of_memory(size);
	}
	/* Only advice: without huge pages everything still works. */
	(void) madvise(data, size, MADV_HUGEPAGE);
	hwc_numa_keep_local(data, size);
	if (!buffer->mapped && buffer->data)
	{
		memcpy(data, buffer->data, buffer->size);
		pfree(buffer->data);
	}
	buffer->data = data;
	buffer->size = size;
	buffer->mapped = true;
}

void
hwc_buffer_touch(HwcBuffer *buffer, Size size, Size stride)
{
	for (Size at = 0; buffer->mapped && at < size; at += Max(stride, HWC_HUGE_PAGE))
	{
		CHECK_FOR_INTERRUPTS();
		buffer->data[at] = 0;
	}
}

void
hwc_buffer_discard(HwcBuffer *buffer, Size size)
{
	if (buffer->mapped)
		(void) madvise(buffer->data, TYPEALIGN_DOWN(HWC_HUGE_PAGE, size), MADV_DONTNEED);
}

void
hwc_buffer_release(HwcBuffer *buffer)
{
	if (buffer->mapped)
		munmap(buffer->data, buffer->size);
	else if (buffer->data)
		pfree(buffer->data);
	buffer->data = NULL;
	buffer->size = 0;
	buffer->mapped = false;
}
