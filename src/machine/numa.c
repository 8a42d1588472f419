/*
 * numa.c
 *	  Memory placement through libnuma.
 *
 * The library is optional, and is opened only on a machine with several nodes.
 * What it finds holds for the life of the process.  A placement that the kernel
 * refuses is not an error: the memory works wherever it is.
 */
#include "postgres.h"

#include "machine/numa.h"

#if __has_include(<numaif.h>)

#include <dlfcn.h>
#include <numaif.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "port/pg_bitutils.h"

#include "machine/facilities.h"

/* The kernel takes one less than it is told. */
#define MASK_BITS (HWC_MAX_NUMA_NODES + 1)

/* From Linux 5.14 on */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

static struct
{
	bool known;
	const char *obstacle;
	unsigned long allowed; /* nodes, as bits */
	typeof(mbind) *bind;
	typeof(set_mempolicy) *set_policy;
} numa;

static void
call_to_no_effect(void)
{
	(void) syscall(SYS_get_mempolicy, NULL, NULL, 0, NULL, 0);
	(void) syscall(SYS_set_mempolicy, -1, NULL, 0);
	(void) syscall(SYS_mbind, NULL, 0, -1, NULL, 0, 0);
}

static const char *
find_obstacle(void)
{
	typeof(get_mempolicy) *get_policy;
	void *library;
	int policy;

	if (hwc_count_numa_nodes() < 2)
		return "there is only one node";
	if (!hwc_survives_system_call(call_to_no_effect))
		return "a system call filter forbids it";
	if ((library = dlopen("libnuma.so.1", RTLD_NOW | RTLD_LOCAL)) == NULL)
		return "libnuma is not installed";

	get_policy = dlsym(library, "get_mempolicy");
	numa.set_policy = dlsym(library, "set_mempolicy");
	numa.bind = dlsym(library, "mbind");
	if (!get_policy || !numa.set_policy || !numa.bind ||
		get_policy(&policy, NULL, 0, NULL, 0) != 0 ||
		get_policy(NULL, &numa.allowed, MASK_BITS, NULL, MPOL_F_MEMS_ALLOWED) != 0)
		return "the kernel does not tell which nodes may be used";
	if (policy != MPOL_DEFAULT)
		return "the server runs under a memory policy of its own";
	return pg_popcount64(numa.allowed) < 2 ? "the server's cpuset has only one node" : NULL;
}

const char *
hwc_numa_obstacle(void)
{
	if (!numa.known)
		numa.obstacle = find_obstacle();
	numa.known = true;
	return numa.obstacle;
}

int
hwc_numa_nodes(void)
{
	return hwc_numa_obstacle() ? 1 : pg_popcount64(numa.allowed);
}

/* As a bit, or 0. */
static unsigned long
own_node(void)
{
	unsigned int node;

	if (hwc_numa_obstacle() || getcpu(NULL, &node) != 0 || node >= HWC_MAX_NUMA_NODES)
		return 0;
	return numa.allowed & 1UL << node;
}

int
hwc_numa_position(void)
{
	unsigned long node = own_node();

	return node ? pg_popcount64(numa.allowed & (node - 1)) : -1;
}

void
hwc_numa_keep_local(void *start, Size size)
{
	unsigned long node = own_node();

	if (node)
		(void) numa.bind(start, size, MPOL_PREFERRED, &node, MASK_BITS, 0);
}

void
hwc_numa_interleave(bool on)
{
	if (!hwc_numa_obstacle())
		(void) numa.set_policy(on ? MPOL_INTERLEAVE : MPOL_DEFAULT, on ? &numa.allowed : NULL,
							   on ? MASK_BITS : 0);
}

/*
 * Core reserves shared memory as it creates it, which fixes its place.  New pages must be
 * reserved too: if the file system were full, touching one would kill the process.
 */
void
hwc_numa_take_over(char *start, Size size)
{
	Size page = sysconf(_SC_PAGESIZE);
	Size lead = TYPEALIGN(page, start) - (uintptr_t) start;

	if (hwc_numa_obstacle() || size < lead + page)
		return;
	start += lead;
	size = TYPEALIGN_DOWN(page, size - lead);
	if (madvise(start, page, MADV_POPULATE_WRITE) == 0 && madvise(start, size, MADV_REMOVE) == 0 &&
		madvise(start, size, MADV_POPULATE_WRITE) != 0)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY),
						errmsg("could not move %zu bytes of shared memory: %m", size)));
}

#else

const char *
hwc_numa_obstacle(void)
{
	return "hwc was built without libnuma";
}

int
hwc_numa_nodes(void)
{
	return 1;
}

int
hwc_numa_position(void)
{
	return -1;
}

void
hwc_numa_keep_local(void *start, Size size)
{
}

void
hwc_numa_interleave(bool on)
{
}

void
hwc_numa_take_over(char *start, Size size)
{
}

#endif
