/*
 * facilities.c
 *	  Finds huge pages, NUMA nodes and RDMA devices in /sys, and the process's limits.
 *
 * Whatever cannot be read counts as absent.  No memory outlives a call.
 */
#include "postgres.h"

#include <glob.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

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

int
hwc_count_numa_nodes(void)
{
	return count_paths("/sys/devices/system/node/node[0-9]*");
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

bool
hwc_allows_huge_pages(void)
{
	HwcFacilities facilities = {0};

	read_huge_page_mode(&facilities);
	return facilities.huge_page_mode[0] != '\0' && strcmp(facilities.huge_page_mode, "never") != 0;
}

static void
read_numa_distances(HwcFacilities *facilities)
{
	FILE *file = AllocateFile("/sys/devices/system/node/node0/distance", "r");
	char distance[8];

	if (file == NULL)
		return;
	while (fscanf(file, "%7s", distance) == 1)
	{
		int value = (int) strtol(distance, NULL, 10);

		facilities->numa_local = facilities->numa_local ? facilities->numa_local : value;
		facilities->numa_remote = Max(facilities->numa_remote, value);
	}
	FreeFile(file);
}

HwcFacilities
hwc_detect_facilities(void)
{
	struct rlimit memlock;
	HwcFacilities facilities = {.numa_nodes = hwc_count_numa_nodes(),
								.rdma_devices = count_paths("/sys/class/infiniband/*"),
								.memlock_bytes = HWC_MEMLOCK_UNLIMITED};

	read_huge_page_mode(&facilities);
	read_numa_distances(&facilities);
	if (getrlimit(RLIMIT_MEMLOCK, &memlock) == 0 && memlock.rlim_cur != RLIM_INFINITY)
		facilities.memlock_bytes = (int64) memlock.rlim_cur;
	return facilities;
}

/*
 * A system call filter may answer by killing the process, which would restart the server.
 * So where there is a filter, a child that touches nothing of PostgreSQL's tries first.
 */
bool
hwc_survives_system_call(void (*attempt)(void))
{
	sigset_t all;
	sigset_t previous;
	int status = -1;
	pid_t child;

	if (prctl(PR_GET_SECCOMP) == 0)
		return true;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &previous);
	child = fork();
	if (child == 0)
	{
		(void) prctl(PR_SET_DUMPABLE, 0);
		attempt();
		_exit(0);
	}
	if (child > 0)
		(void) waitpid(child, &status, 0);
	sigprocmask(SIG_SETMASK, &previous, NULL);
	return status == 0;
}
