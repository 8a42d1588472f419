/*
 * planner.h
 *	  The planner hook.
 */
#ifndef HWC_PLANNER_H
#define HWC_PLANNER_H

/* Beside core's CURSOR_OPT_*: the plan's root will be asked for batches, and lazily. */
#define HWC_CURSOR_OPT_BATCHES 0x40000000

extern void hwc_planner_init(void);

/* Could the statement that is being planned be for a cursor, or for a loop of PL/pgSQL? */
extern bool hwc_may_be_planning_cursor;

#endif
