/*
 * median.h
 *	  The median of repeated timings.
 */
#ifndef HWC_PERF_CALIBRATE_MEDIAN_H
#define HWC_PERF_CALIBRATE_MEDIAN_H

/* Sorts the values in place.  Of an even number, it returns the upper middle one. */
extern double hwc_median(double *values, int count);

#endif
