/*
 * prefill.h
 *	  Fills the cache without a query.
 */
#ifndef HWC_CACHE_PREFILL_H
#define HWC_CACHE_PREFILL_H

#include "nodes/bitmapset.h"
#include "utils/relcache.h"

/*
 * Caches the columns at these positions, counted from 0, as the active snapshot sees them.  The
 * table is one that hwc_cache_refusal() accepts.  Returns whether there was room for all of it.
 */
extern bool hwc_cache_prefill(Relation table, const Bitmapset *positions);

#endif
