/*
 * outer_keys.h
 *	  The distinct keys of outer rows that have been read ahead, as filters for the inner table's
 *	  scan.
 */
#ifndef HWC_OPS_INDEX_JOIN_OUTER_KEYS_H
#define HWC_OPS_INDEX_JOIN_OUTER_KEYS_H

#include "node/node.h"

/* About what a distinct key takes, with its share of the filters */
#define HWC_OUTER_KEY_BYTES 64

typedef struct HwcOuterKeys HwcOuterKeys;

/*
 * Gives "scan" filters for the equalities among a join's terms, which stay inactive for now.  NULL
 * if there is none that a filter can test.  All lives in the current memory context.
 */
extern HwcOuterKeys *hwc_outer_keys_create(List *terms, HwcNode *scan);

/* Adds the keys of a batch of outer rows.  False if they would exceed the limit. */
extern bool hwc_outer_keys_add(HwcOuterKeys *keys, const HwcBatch *outer, Size limit);

extern uint32 hwc_outer_keys_count(const HwcOuterKeys *keys);
extern Size hwc_outer_keys_memory(const HwcOuterKeys *keys);

/* Makes the scan drop most rows whose key has not been added.  Its filters take up to "limit". */
extern void hwc_outer_keys_activate(HwcOuterKeys *keys, Size limit);

/* Forgets the keys, so that the scan returns all rows again. */
extern void hwc_outer_keys_clear(HwcOuterKeys *keys);

#endif
