/*
 * history.h
 *	  How often columns have been scanned lately, whether they are cached or not.
 *
 * The arena must be mapped for all of this.
 */
#ifndef HWC_CACHE_HISTORY_H
#define HWC_CACHE_HISTORY_H

#include "cache/key.h"

/* An amount that halves each time that scans have asked for several times the cache's contents. */
typedef struct HwcFading
{
	float amount;
	float when;
} HwcFading;

extern double hwc_fading_value(HwcFading fading);
extern HwcFading hwc_fading_plus(HwcFading fading, double amount);

typedef struct HwcColumnHistory
{
	bool is_known; /* has at least one earlier scan read a good part of it? */
	bool cannot_be_filled;
	double recent_scans; /* which fade */
	double row_bytes;	 /* that it takes or would take in the cache; 0 if unknown */
	int waits;			 /* scans since it was last filled, for which that was too dear */
} HwcColumnHistory;

extern HwcColumnHistory hwc_history_of(const HwcCacheKey *key);

/* Lets all amounts fade for a scan that has read this share of columns of so many bytes. */
extern void hwc_history_advance(double share, double bytes);

/* Records that a scan has read this share of a column, all of which takes about so many bytes. */
extern void hwc_history_add(const HwcCacheKey *key, double share, double bytes, double row_bytes);

extern void hwc_history_set_waits(const HwcCacheKey *key, int waits);

/* Makes all columns of a table count as never scanned. */
extern void hwc_history_forget(Oid database, Oid table);

/* Records that an expression is not to be cached. */
extern void hwc_history_give_up(const HwcCacheKey *key);

/* The same notes tell how a query's last runs went.  A figure is 0 if it is not known. */
typedef struct HwcRunHistory
{
	double ns;

	/* The time that its work took, over what the model had predicted: without workers, and with */
	double pace;
	double parallel_pace;
} HwcRunHistory;

extern HwcRunHistory hwc_history_last_run(uint64 query);
extern void hwc_history_add_run(uint64 query, HwcRunHistory run);
extern void hwc_history_forget_runs(void);

/* The bytes of all columns that have been scanned more than once, and lately. */
extern uint64 hwc_history_wanted_bytes(void);

#endif
