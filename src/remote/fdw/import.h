/*
 * import.h
 *	  The callback for IMPORT FOREIGN SCHEMA.
 */
#ifndef HWC_REMOTE_FDW_IMPORT_H
#define HWC_REMOTE_FDW_IMPORT_H

#include "foreign/fdwapi.h"

extern void hwc_foreign_importing(FdwRoutine *routine);

#endif
