/*
 * controls.h
 *	  hwc.sample_stock and hwc.exclude_queries.
 */
#ifndef HWC_ADMIN_STATEMENTS_CONTROLS_H
#define HWC_ADMIN_STATEMENTS_CONTROLS_H

extern double hwc_sample_stock;

/* The ids in hwc.exclude_queries, in order */
typedef struct HwcExclusions
{
	int count;
	int64 ids[FLEXIBLE_ARRAY_MEMBER];
} HwcExclusions;

/* NULL if there are none. */
extern const HwcExclusions *hwc_exclusions;

extern bool hwc_is_excluded(int64 id);

extern void hwc_controls_init(void);

#endif
