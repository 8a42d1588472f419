/*
 * key_ranges.h
 *	  As much of a join's key filter as SQL can say, for a server without hwc.
 */
#ifndef HWC_REMOTE_FDW_KEY_RANGES_H
#define HWC_REMOTE_FDW_KEY_RANGES_H

#include "remote/fdw/scan.h"

/* Tells the scan's cursor, before it is opened, in which range each integer or time key lies. */
extern void hwc_remote_scan_bound_keys(HwcRemoteScan *scan);

#endif
