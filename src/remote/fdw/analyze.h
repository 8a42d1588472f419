/*
 * analyze.h
 *	  The callback for ANALYZE.
 */
#ifndef HWC_REMOTE_FDW_ANALYZE_H
#define HWC_REMOTE_FDW_ANALYZE_H

#include "foreign/fdwapi.h"

extern void hwc_foreign_analyzing(FdwRoutine *routine);

#endif
