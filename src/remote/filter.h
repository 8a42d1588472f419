/*
 * filter.h
 *	  A join's key filter as bytes, on its way to the server that has the rows.
 */
#ifndef HWC_REMOTE_FILTER_H
#define HWC_REMOTE_FILTER_H

#include "codec/encoder.h"
#include "vector/key_filter.h"

/* Key k is column columns[k] of the remote query, counted from 0. */
extern void hwc_filter_write(StringInfo out, const HwcKeyFilter *filter, List *columns);

/*
 * Reads a filter for a result whose columns have these encoders, into the current memory context.
 * Sets *columns to its keys' columns.  NULL if those would not hash here as they do for the reader.
 */
extern HwcKeyFilter *hwc_filter_read(StringInfo in, const HwcEncoder *encoders, int nencoders,
									 List **columns);

#endif
