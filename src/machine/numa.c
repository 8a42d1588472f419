/*
 * numa.c
 *	  Memory placement through libnuma.
 *
 * The library is optional, and placement opens it only on a machine with several nodes.
 * What it finds holds for the life of the process.  A placement that the kernel
 * refuses is not an error: the memory works wherever it is.
 */
#include "postgres.h"

#include "machine/numa.h"

#ifdef HWC_WITH_NUMA

#include <dlfcn.h>
#include <numaif.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "port/pg_bitutils.h"

#include "machine/facilities.h"

/* mbind() and set_mempolicy() read one bit fewer than the length that they are given. */
#define MASK_BITS (HWC_MAX_NUMA_NODES + 1)

/* Linux's limit on nodes.  get_mempolicy() rejects a mask too short for every possible node. */
#define POSSIBLE_NODES 1024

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
	typeof(get_mempolicy) *get_policy;
	typeof(set_mempolicy) *set_policy;
} numa;

static void
call_to_no_effect(void)
{
	(void) syscall(SYS_get_mempolicy, NULL, NULL, 0, NULL, 0);
	(void) syscall(SYS_set_mempolicy, -1, NULL, 0);
	(void) syscall(SYS_mbind, NULL, 0, -1, NULL, 0, 0);
}

/* libnuma makes these system calls as soon as it is loaded, so they are tried before that. */
static bool
is_permitted(void)
{
	static int survives = -1;

	if (survives < 0)
		survives = hwc_survives_system_call(call_to_no_effect);
	return survives;
}

const char *
hwc_libnuma_problem(void)
{
	void *library;

	if (!is_permitted())
		return "a system call filter forbids what libnuma does";
	if ((library = dlopen("libnuma.so.1", RTLD_NOW | RTLD_LOCAL)) == NULL ||
		(numa.get_policy = dlsym(library, "get_mempolicy")) == NULL ||
		(numa.set_policy = dlsym(library, "set_mempolicy")) == NULL ||
		(numa.bind = dlsym(library, "mbind")) == NULL)
		return "libnuma is not installed";
	return NULL;
}

static const char *
find_obstacle(void)
{
	unsigned long allowed[POSSIBLE_NODES / HWC_MAX_NUMA_NODES] = {0};
	const char *problem;
	int policy;

	if (hwc_count_numa_nodes() < 2)
		return "there is only one node";
	if ((problem = hwc_libnuma_problem()) != NULL)
		return problem;
	if (numa.get_policy(&policy, NULL, 0, NULL, 0) != 0 ||
		numa.get_policy(NULL, allowed, POSSIBLE_NODES, NULL, MPOL_F_MEMS_ALLOWED) != 0)
		return "the kernel does not tell which nodes may be used";
	numa.allowed = allowed[0];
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

/* 0 for a node on which hwc places nothing. */
static unsigned long
node_bit(int node)
{
	if (hwc_numa_obstacle() || node < 0 || node >= HWC_MAX_NUMA_NODES)
		return 0;
	return numa.allowed & 1UL << node;
}

/* glibc has getcpu() only from 2.29 on. */
static int
own_node(void)
{
	unsigned int node;

	return hwc_numa_obstacle() || syscall(SYS_getcpu, NULL, &node, NULL) != 0 ? -1 : (int) node;
}

int
hwc_numa_position(void)
{
	unsigned long bit = node_bit(own_node());

	return bit ? pg_popcount64(numa.allowed & (bit - 1)) : -1;
}

void
hwc_numa_prefer(void *start, Size size, int node)
{
	unsigned long bit = node_bit(node);

	if (bit)
		(void) numa.bind(start, size, MPOL_PREFERRED, &bit, MASK_BITS, 0);
}

void
hwc_numa_keep_local(void *start, Size size)
{
	hwc_numa_prefer(start, size, own_node());
}

void
hwc_numa_favour(int position)
{
	unsigned long nodes;

	if (hwc_numa_obstacle())
		return;
	if (position < 0)
	{
		(void) numa.set_policy(MPOL_DEFAULT, NULL, 0);
		return;
	}
	for (nodes = numa.allowed; position > 0; position--)
		nodes &= nodes - 1;
	nodes &= -nodes;
	(void) numa.set_policy(MPOL_PREFERRED, &nodes, MASK_BITS);
}

#else

const char *
hwc_libnuma_problem(void)
{
	return "hwc was built without libnuma";
}

const char *
hwc_numa_obstacle(void)
{
	return hwc_libnuma_problem();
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
hwc_numa_prefer(void *start, Size size, int node)
{
}

void
hwc_numa_keep_local(void *start, Size size)
{
}

void
hwc_numa_favour(int position)
{
}

#endif
