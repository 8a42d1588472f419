/*
 * recheck.h
 *	  Has core's own nodes recheck a row that another transaction has updated.
 */
#ifndef HWC_PLAN_RECHECK_H
#define HWC_PLAN_RECHECK_H

/* To be called before hwc_fallback_init(), so that it sees the plan that will run. */
extern void hwc_recheck_init(void);

#endif
