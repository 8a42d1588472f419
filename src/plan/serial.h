/*
 * serial.h
 *	  Makes a parallel plan run in one process, without planning again.
 */
#ifndef HWC_PLAN_SERIAL_H
#define HWC_PLAN_SERIAL_H

#include "nodes/plannodes.h"

/*
 * Might the workers' scan be stopped early?  Estimates cannot tell how soon it finds enough rows.
 */
extern bool hwc_workers_may_be_stopped(const PlannedStmt *statement);

/* Changes a plan that has only core's nodes.  If this returns false, it is of no use any more. */
extern bool hwc_remove_workers(PlannedStmt *statement);

/* The same for any scan of a plan that has only core's nodes. */
extern bool hwc_scans_may_be_stopped(const PlannedStmt *statement);

#endif
