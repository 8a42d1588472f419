/*
 * settings.h
 *	  The hwc.* configuration parameters.
 */
#ifndef HWC_SETTINGS_H
#define HWC_SETTINGS_H

typedef enum HwcJoinStrategy
{
	HWC_JOIN_AUTO,
	HWC_JOIN_RADIX,
	HWC_JOIN_SINGLE,
	HWC_JOIN_DIRECT /* not a value of the setting; "auto" may choose it */
} HwcJoinStrategy;

#define HWC_MAX_RADIX_BITS 20

extern bool hwc_enabled;
extern bool hwc_scan_enabled;
extern bool hwc_join_enabled;
extern bool hwc_sort_enabled;
extern bool hwc_agg_enabled;
extern bool hwc_window_enabled;
extern bool hwc_parallel_enabled;
extern bool hwc_index_enabled;
extern bool hwc_replan_enabled;
extern bool hwc_pushdown_enabled;
extern bool hwc_shuffle_enabled;
extern bool hwc_cache_enabled;
extern bool hwc_force;
extern bool hwc_allow_rdma;
extern int hwc_join_strategy;
extern int hwc_join_radix_bits;
extern int hwc_cache_size;			 /* kB, or -1 */
extern int hwc_max_published_memory; /* kB */

/* Set when hwc.cache_size changes.  Whoever then trims the cache clears it. */
extern bool hwc_cache_size_is_new;

extern void hwc_settings_init(void);

#endif
