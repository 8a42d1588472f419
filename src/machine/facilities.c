/*
 * facilities.c
 *	  Looks up huge pages, NUMA nodes, counters and RDMA devices in Linux's /sys.
 *
 * Nothing is opened or tried out: a system call filter may answer
 * perf_event_open() by killing the process, and that would restart the server.
 * Whatever cannot be read counts as absent.  No memory outlives a call.
 */
#include "postgres.h"

#include <glob.h>
#include <sys/resource.h>

#include "storage/fd.h"

#include "machine/facilities.h"

static int
count_paths(const char *pattern)
{
	glob_t paths = {0};
	int count = glob(pattern, GLOB_NOSORT, NULL, &paths) == 0 ? (int) paths.gl_pathc : 0;

	globfree(&paths);
	return count;
}

/* The file lists every mode, with brackets around the current one. */
static void
read_huge_page_mode(HwcFacilities *facilities)
{
	FILE *file = AllocateFile("/sys/kernel/mm/transparent_hugepage/enabled", "r");

	if (file == NULL)
		return;
	while (fscanf(file, " [%15[a-z]", facilities->huge_page_mode) == 0)
	{
		if (fscanf(file, "%*s") == EOF)
			break;
	}
	FreeFile(file);
}

HwcFacilities
hwc_detect_facilities(void)
{
	struct rlimit memlock;
	HwcFacilities facilities = {.numa_nodes = count_paths("/sys/devices/system/node/node[0-9]*"),
								/* The event is "instructions" on x86 and "inst_retired" on Arm. */
								.has_counters =
									count_paths("/sys/bus/event_source/devices/*/events/inst*") > 0,
								.rdma_devices = count_paths("/sys/class/infiniband/*"),
								.memlock_bytes = HWC_MEMLOCK_UNLIMITED};

	read_huge_page_mode(&facilities);
	if (getrlimit(RLIMIT_MEMLOCK, &memlock) == 0 && memlock.rlim_cur != RLIM_INFINITY)
		facilities.memlock_bytes = (int64) memlock.rlim_cur;
	return facilities;
}
