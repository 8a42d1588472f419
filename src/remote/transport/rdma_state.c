/*
 * rdma_state.c
 *	  What setting up an RDMA link and using it both need: its first problem, and registered memory.
 */
#include "postgres.h"

#ifdef HWC_WITH_RDMA

#include <sys/mman.h>

#include "machine/facilities.h"
#include "machine/numa.h"
#include "remote/transport/rdma_state.h"

bool
hwc_rdma_fail(HwcRdma *link, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (link->problem[0] == '\0')
		vsnprintf(link->problem, sizeof(link->problem), format, arguments);
	va_end(arguments);
	return false;
}

const char *
hwc_rdma_problem(const HwcRdma *link)
{
	return link->problem;
}

/* Asks for memory on the device's NUMA node.  That is only a preference, so failure is ignored. */
static void
place_near_device(const HwcRdma *link, void *memory, Size size)
{
	char path[MAXPGPATH];
	char line[16];
	FILE *file;

	snprintf(path, sizeof(path), "%s/device/numa_node", link->anchor->verbs->device->ibdev_path);
	if ((file = fopen(path, "r")) == NULL)
		return;
	if (fgets(line, sizeof(line), file))
		hwc_numa_prefer(memory, size, (int) strtol(line, NULL, 10));
	fclose(file);
}

struct ibv_mr *
hwc_rdma_register_buffer(HwcRdma *link, Size size, int access)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *region;
	int error;

	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_DONTFORK);
	place_near_device(link, memory, size);
	if ((region = ibv_reg_mr(link->domain, memory, size, access)) != NULL)
		return region;
	error = errno;
	munmap(memory, size);
	errno = error;
	return NULL;
}

bool
hwc_rdma_fail_to_register(HwcRdma *link)
{
	int error = errno;
	int64 memlock = hwc_detect_facilities().memlock_bytes;

	errno = error;
	if (memlock == HWC_MEMLOCK_UNLIMITED)
		return hwc_rdma_fail(link, "memory could not be registered: %m");
	return hwc_rdma_fail(link,
						 "memory could not be registered within the memlock limit of %lld kB: %m",
						 (long long) memlock / 1024);
}

void
hwc_rdma_release_buffer(struct ibv_mr *region)
{
	void *memory = region ? region->addr : NULL;
	size_t size = region ? region->length : 0;

	if (region && ibv_dereg_mr(region) == 0)
		munmap(memory, size);
}

#endif
