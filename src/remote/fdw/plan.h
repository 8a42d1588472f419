/*
 * plan.h
 *	  The planner's callbacks for tables that are read by a remote query.
 */
#ifndef HWC_REMOTE_FDW_PLAN_H
#define HWC_REMOTE_FDW_PLAN_H

#include "foreign/fdwapi.h"

extern void hwc_foreign_planning(FdwRoutine *routine);

/* Are these the callbacks that it has filled in?  Takes NULL too. */
extern bool hwc_plans_queries(const FdwRoutine *routine);

#endif
