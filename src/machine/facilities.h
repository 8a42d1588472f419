/*
 * facilities.h
 *	  What this machine and its kernel offer, whether or not hwc uses it.
 */
#ifndef HWC_MACHINE_FACILITIES_H
#define HWC_MACHINE_FACILITIES_H

#define HWC_MEMLOCK_UNLIMITED (-1)

typedef struct HwcFacilities
{
	char huge_page_mode[16]; /* "always", "madvise" or "never"; empty if the kernel has none */
	int numa_nodes;			 /* 0 if the kernel does not say */
	int numa_local;			 /* the firmware's distance from the first node to itself */
	int numa_remote;		 /* and to the farthest one */
	int rdma_devices;
	int64 memlock_bytes;
} HwcFacilities;

extern HwcFacilities hwc_detect_facilities(void);
extern int hwc_count_numa_nodes(void);

/* Has the kernel transparent huge pages, and has the administrator left them on? */
extern bool hwc_allows_huge_pages(void);

/*
 * Could this process call "attempt" without being killed by a system call filter?  "attempt" may be
 * run in a child process, and must make the system calls in question without any effect.
 */
extern bool hwc_survives_system_call(void (*attempt)(void));

#endif
