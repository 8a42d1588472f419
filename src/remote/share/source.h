/*
 * source.h
 *	  Reads the rows that a shard has of an input of a shuffle.
 *
 * They are read up to three times: for the histogram, for a key filter, and to be sent.  A plain
 * scan is simply repeated, and reads only the keys until the last time.  Any other query runs once,
 * and its rows are kept.
 */
#ifndef HWC_REMOTE_SHARE_SOURCE_H
#define HWC_REMOTE_SHARE_SOURCE_H

#include "remote/share/share.h"

/* The batch has the input's columns, in any form. */
typedef void (*HwcConsumer)(void *argument, const HwcBatch *batch);

/* Only the keys are sure to be in these batches. */
extern void hwc_sources_read_keys(HwcShuffleShare *share, int input, HwcConsumer consume,
								  void *argument);

/* For the last time.  This frees the rows that were kept. */
extern void hwc_sources_read_rows(HwcShuffleShare *share, int input, HwcConsumer consume,
								  void *argument);

#endif
