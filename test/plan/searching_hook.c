/*
 * searching_hook.c
 *	  Another extension's join search, for plan_test.py.  It calls core's.
 */
#include "postgres.h"

#include "fmgr.h"
#include "optimizer/paths.h"

#include "../src/compat.h"

PG_MODULE_MAGIC;

void
_PG_init(void)
{
	join_search_hook = standard_join_search;
}
