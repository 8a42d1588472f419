/*
 * serial.h
 *	  Makes a parallel plan run in one process, without planning again.
 */
#ifndef HWC_PLAN_SERIAL_H
#define HWC_PLAN_SERIAL_H

#include "ops/replace.h"

/* Does the plan have workers that are worth a second look? */
extern bool hwc_may_drop_workers(const PlannedStmt *statement);

/*
 * Returns the statement, whose nodes have been replaced, or the same without workers if that should
 * be faster.  "unchanged" is a copy with core's nodes, and stays so.
 */
extern PlannedStmt *hwc_drop_idle_workers(PlannedStmt *statement, const PlannedStmt *unchanged,
										  int options, HwcCacheView cache, HwcRisk *risk);

#endif
