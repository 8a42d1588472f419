/*
 * sample.h
 *	  Some values of a table's column, if the user may read all of them.
 */
#ifndef HWC_PERF_FINDINGS_SAMPLE_H
#define HWC_PERF_FINDINGS_SAMPLE_H

#include "access/attnum.h"

#define HWC_SAMPLE_ROWS 256

typedef struct HwcColumnSample
{
	Oid table;
	AttrNumber column;
	Oid type;
	int count; /* 0 if there is no sample */
	NullableDatum values[HWC_SAMPLE_ROWS];
} HwcColumnSample;

/*
 * The samples of one table's columns come from the same rows.  Values stay compressed or out of
 * line.  The table must be locked, and the result is in the current memory context.
 */
extern HwcColumnSample *hwc_sample_column(Oid table, AttrNumber column);

#endif
