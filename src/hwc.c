/*
 * hwc.c
 *	  The library's entry point.
 */
#include "postgres.h"

#include "fmgr.h"

#include "compat.h"
#include "admin/lifecycle.h"
#include "exec/node.h"
#include "plan/planner.h"
#include "settings.h"

PG_MODULE_MAGIC;

void
_PG_init(void)
{
	hwc_settings_init();
	hwc_node_init();
	hwc_planner_init();
	hwc_lifecycle_init();
}
