/*
 * hwc.c
 *	  The library's entry point.
 */
#include "postgres.h"

#include "fmgr.h"

#include "compat.h"
#include "admin/lifecycle.h"
#include "admin/rollback.h"
#include "admin/statements/controls.h"
#include "admin/statements/hooks.h"
#include "machine/events.h"
#include "node/node.h"
#include "node/workers.h"
#include "ops/operators.h"
#include "perf/explain_option.h"
#include "perf/record/measure.h"
#include "plan/planner.h"
#include "plan/retry.h"
#include "remote/wrapper.h"
#include "settings.h"

PG_MODULE_MAGIC;

void
_PG_init(void)
{
	/* These define settings too, which must precede the reserving of their prefix. */
	hwc_events_init();
	hwc_measure_init();
	hwc_workers_init();
	hwc_controls_init();
	hwc_settings_init();
	hwc_node_init();
	hwc_operators_init();
	hwc_remote_init();
	hwc_planner_init();
	hwc_explain_option_init();
	hwc_retry_init();
	hwc_supervision_init();
	hwc_timing_init();
	hwc_rollback_init();
	hwc_lifecycle_init();
}
