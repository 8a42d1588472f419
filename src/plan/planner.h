/*
 * planner.h
 *	  The planner hook.
 */
#ifndef HWC_PLANNER_H
#define HWC_PLANNER_H

extern void hwc_planner_init(void);

#endif
