/*
 * median.c
 *	  The median of repeated timings, which a disturbed round does not move.
 */
#include "postgres.h"

#include "perf/calibrate/median.h"

static int
compare_doubles(const void *a, const void *b)
{
	return (*(const double *) a > *(const double *) b) -
		   (*(const double *) a < *(const double *) b);
}

double
hwc_median(double *values, int count)
{
	qsort(values, count, sizeof(double), compare_doubles);
	return values[count / 2];
}
