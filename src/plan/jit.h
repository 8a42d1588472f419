/*
 * jit.h
 *	  JIT compilation for what is left to core of a finished plan.
 */
#ifndef HWC_PLAN_JIT_H
#define HWC_PLAN_JIT_H

#include "nodes/plannodes.h"

/* Lowers the statement's jitFlags.  One without any of hwc's nodes keeps core's. */
extern void hwc_limit_jit(PlannedStmt *statement);

#endif
