/*
 * bulk.h
 *	  Tells whether a scan is worth reading as one stream, which cannot be paused, or in one reply.
 */
#ifndef HWC_REMOTE_FDW_BULK_H
#define HWC_REMOTE_FDW_BULK_H

#include "remote/fdw/scan.h"

/* Will its result be read to the end without a break? */
extern bool hwc_remote_scan_is_bulk(const HwcRemoteScan *scan);

/* Will it have few rows, and be cheap to repeat if it has more after all? */
extern bool hwc_remote_scan_is_short(const HwcRemoteScan *scan);

#endif
