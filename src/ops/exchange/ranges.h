/*
 * ranges.h
 *	  Sends rows to partitions that are ranges of their order, of about equal size.
 *
 * No row of a partition comes before one of an earlier partition.  Equal rows may be in several.
 */
#ifndef HWC_OPS_EXCHANGE_RANGES_H
#define HWC_OPS_EXCHANGE_RANGES_H

#include "exchange/exchange.h"
#include "node/carried.h"

/*
 * Sends all of the input of an HwcExchange, which has begun sending.  "samples" is a transport for
 * the same processes, with a partition for each.
 */
extern void hwc_send_to_ranges(HwcNode *node, HwcInput *input, const HwcCarried *carried,
							   HwcExchange *exchange, HwcTransport *samples);

#endif
