/*
 * shards.h
 *	  Lets the scans of several servers run at the same time.
 */
#ifndef HWC_REMOTE_FDW_SHARDS_H
#define HWC_REMOTE_FDW_SHARDS_H

#include "foreign/fdwapi.h"

/* Fills in the callbacks for asynchronous scans under an Append. */
extern void hwc_foreign_sharding(FdwRoutine *routine);

/* Installs the hook that tells sorted scans of their Merge Append. */
extern void hwc_shards_init(void);

#endif
