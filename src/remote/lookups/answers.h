/*
 * answers.h
 *	  The rows that a remote scan has found for each of a loop's outer rows.
 */
#ifndef HWC_REMOTE_LOOKUPS_ANSWERS_H
#define HWC_REMOTE_LOOKUPS_ANSWERS_H

#include "remote/fdw/scan.h"
#include "remote/lookups/read_ahead.h"

/*
 * Lets the scan ask for several rows' keys at once, where that is safe.  "parameters" are those
 * that the loop sets.  "is_always_run" says that the loop reads the scan for each outer row.
 */
extern void hwc_supply_answers(HwcRemoteScan *scan, HwcReadAhead *ahead,
							   const Bitmapset *parameters, bool is_always_run);

#endif
