/*
 * facilities.h
 *	  What this machine and its kernel offer, whether or not hwc uses it.
 */
#ifndef HWC_FACILITIES_H
#define HWC_FACILITIES_H

#define HWC_MEMLOCK_UNLIMITED (-1)

typedef struct HwcFacilities
{
	char huge_page_mode[16]; /* "always", "madvise" or "never"; empty if the kernel has none */
	int numa_nodes;			 /* 0 if the kernel does not say */
	bool has_counters;		 /* the kernel exposes the processor's performance counters */
	int rdma_devices;
	int64 memlock_bytes;
} HwcFacilities;

extern HwcFacilities hwc_detect_facilities(void);

#endif
