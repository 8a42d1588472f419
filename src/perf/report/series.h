/*
 * series.h
 *	  The reports on repeated runs of a query.
 *
 * The first run warms the caches, so it is kept out of the statistics unless it is the only one.
 */
#ifndef HWC_PERF_REPORT_SERIES_H
#define HWC_PERF_REPORT_SERIES_H

#include "perf/report/contents.h"

/* The runs of a query with one setting of hwc.enable. */
typedef struct HwcSeries
{
	const char *name;
	List *reports;
	HwcReport *shown; /* the median of those after the first, or the only one */
	double min_ns;	  /* this and the next two leave the first run out, if there are more */
	double median_ns;
	double max_ns;
} HwcSeries;

extern HwcSeries *hwc_make_series(const char *name, List *reports);

#endif
