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
	HwcReport *shown; /* the run with the median time */
	double min_ns;
	double median_ns;
	double max_ns;
} HwcSeries;

extern HwcSeries *hwc_make_series(const char *name, List *reports);

#endif
