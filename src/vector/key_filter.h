/*
 * key_filter.h
 *	  A summary of a join's build keys, with which the node below the join drops
 *	  rows that cannot match before it fetches their other columns.
 */
#ifndef HWC_VECTOR_KEY_FILTER_H
#define HWC_VECTOR_KEY_FILTER_H

#include "vector/keys.h"

typedef struct HwcKeyFilter
{
	HwcJoinKeys keys; /* over a batch of just the key columns */
	bool active;	  /* set by the join */

	/* A Bloom filter, whose memory is the join's, or else the range of a lone integer key */
	int64 min;
	int64 max;
	uint64 *bloom;
	uint32 bloom_words;

	int64 removed; /* the join collects and clears this */
	int64 window_seen;
	int64 window_removed;
	int64 pause; /* rows that are still to be skipped, since too few were dropped */
	int64 pause_length;
} HwcKeyFilter;

/* Should the filter be applied to the next batch, which has so many rows? */
extern bool hwc_key_filter_wants(HwcKeyFilter *filter, int nrows);

/* columns[k] holds key k of the selected rows.  Returns how many rows are kept. */
extern int hwc_key_filter_apply(HwcKeyFilter *filter, const HwcColumn *columns,
								const HwcRowNumber *rows, int n, HwcRowNumber *kept,
								HwcScratch *scratch);

#endif
