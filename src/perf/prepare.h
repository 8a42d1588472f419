/*
 * prepare.h
 *	  Finds the query in a user's statement, and what its executor needs.
 */
#ifndef HWC_PERF_PREPARE_H
#define HWC_PERF_PREPARE_H

#include "executor/execdesc.h"
#include "utils/plancache.h"

#include "perf/parameters.h"

typedef struct HwcPrepared
{
	const char *text; /* what the position of an error refers to */
	Query *query;	  /* rewritten; NULL for EXECUTE, which has a source instead */
	CachedPlanSource *source;
	ParamListInfo parameters;
	DestReceiver *receiver;
	bool may_be_parallel;
} HwcPrepared;

/*
 * PREPARE finds no fitting types for "sum(CASE WHEN c THEN $1 ELSE $2 END)" or "count($1)", which
 * is what pg_stat_statements makes of numbers.  Sets has_numbers if that is needed, and helps.
 */
extern void hwc_choose_parameter_types(HwcGivenStatement *given);

/*
 * Both must be called within hwc_roll_back_after(): the rollback is what drops a new table, lets go
 * of a cached plan, and ends a REFRESH's time as the view's owner.
 */
extern void hwc_prepare(HwcPrepared *prepared, const HwcGivenStatement *given, bool executes);
extern PlannedStmt *hwc_plan_prepared(HwcPrepared *prepared);

#endif
