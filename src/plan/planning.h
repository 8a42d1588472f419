/*
 * planning.h
 *	  The state of one call of the planner, which the path hooks and the steps after them share.
 *
 * Everything is in the planner's memory context.
 */
#ifndef HWC_PLAN_PLANNING_H
#define HWC_PLAN_PLANNING_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"

#include "cache/history.h"
#include "model/cached.h"

typedef struct HwcPlanning
{
	const char *text;
	int options;
	ParamListInfo parameters;
	struct ExplainState *explain; /* optional; only passed on to other hooks */
	bool reader_may_stop;
	bool trusts_look_ups; /* will those that are estimated to be few be so? */

	/* An untouched copy, without which the plan must stay core's.  Optional. */
	Query *source;
	Query *unplanned; /* that, or a copy which only tells whether workers are allowed */

	/* for_cache.c fills these in when they are first needed. */
	HwcCacheView cache;
	uint32 form;		/* of the query, constants apart */
	HwcRunHistory past; /* all 0 if the query is not known to have run */

	/* Core is not asked for workers at first.  See workers.c. */
	bool hides_workers;
	bool may_end_early; /* so that no estimate tells how long that plan runs */
	double
		core_ns; /* predicted for that plan with core's nodes; 0 if it is too cheap for workers */

	/* What the path hooks have done */
	bool is_rewritten; /* has core been given another query, with the same result? */
	bool has_own_paths;
	List *avoided_indexes; /* OidList: the tables that are scanned although they have an index */
} HwcPlanning;

#endif
