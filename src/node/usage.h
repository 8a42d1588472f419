/*
 * usage.h
 *	  Running totals of what hwc's nodes have done in this connection, workers included.
 *
 * A node adds its share when it ends, so the growth during ExecutorEnd() is one statement's.
 */
#ifndef HWC_NODE_USAGE_H
#define HWC_NODE_USAGE_H

typedef struct HwcUsage
{
	int64 nodes;
	int64 spills;
	int64 cached_pages; /* those that the cache let a scan skip included */
	int64 heap_pages;
} HwcUsage;

extern HwcUsage hwc_usage;

#endif
