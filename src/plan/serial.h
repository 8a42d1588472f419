/*
 * serial.h
 *	  Makes a parallel plan run in one process, without planning again.
 */
#ifndef HWC_PLAN_SERIAL_H
#define HWC_PLAN_SERIAL_H

#include "nodes/plannodes.h"

/* Changes a plan of core's in place.  If it returns false, the plan is of no use any more. */
extern bool hwc_remove_workers(PlannedStmt *statement);

#endif
