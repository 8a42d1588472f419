/*
 * citus.h
 *	  What hwc has to know about Citus.
 */
#ifndef HWC_CITUS_H
#define HWC_CITUS_H

extern bool hwc_citus_is_loaded(void);

/* Is the statement at hand being planned as a part of another, with Citus loaded? */
extern bool hwc_citus_owns_statement(void);

/* Until the end of the settings' nest level, EXPLAIN shows Citus's node without its tasks. */
extern void hwc_citus_hide_tasks(void);

/* To be called before hwc installs its own planner hook. */
extern void hwc_citus_init(void);

#endif
