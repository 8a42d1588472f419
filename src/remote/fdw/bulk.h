/*
 * bulk.h
 *	  Tells whether a scan is worth reading as one stream, which cannot be paused.
 */
#ifndef HWC_REMOTE_FDW_BULK_H
#define HWC_REMOTE_FDW_BULK_H

#include "remote/fdw/scan.h"

/* Is the query large, and will its result be read to the end without a break? */
extern bool hwc_remote_scan_is_bulk(const HwcRemoteScan *scan);

#endif
