/*
 * series.c
 *	  Sums up the times of several runs.  A series is allocated in the current memory context.
 */
#include "postgres.h"

#include "perf/report/series.h"

static int
faster_first(const ListCell *a, const ListCell *b)
{
	double first = ((const HwcReport *) lfirst(a))->execution_ns;
	double second = ((const HwcReport *) lfirst(b))->execution_ns;

	return (first > second) - (first < second);
}

HwcSeries *
hwc_make_series(const char *name, List *reports)
{
	HwcSeries *series = palloc(sizeof(HwcSeries));
	List *later = list_copy_tail(reports, list_length(reports) > 1);
	HwcReport *upper;

	list_sort(later, faster_first);
	upper = list_nth(later, list_length(later) / 2);
	*series = (HwcSeries){
		.name = name, .reports = reports, .shown = list_nth(later, (list_length(later) - 1) / 2)};
	series->min_ns = ((HwcReport *) linitial(later))->execution_ns;
	series->median_ns = (series->shown->execution_ns + upper->execution_ns) / 2;
	series->max_ns = ((HwcReport *) llast(later))->execution_ns;
	return series;
}
