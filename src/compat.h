/*
 * compat.h
 *	  Every difference between PostgreSQL 15, 16, 17 and 18.
 */
#ifndef HWC_COMPAT_H
#define HWC_COMPAT_H

#include "utils/guc_tables.h"

/* Where a setting's current value came from.  15 does not export find_option(). */
static inline GucSource
hwc_setting_source(const char *name)
{
#if PG_VERSION_NUM >= 160000
	return find_option(name, false, false, ERROR)->source;
#else
	for (int i = 0; i < GetNumConfigOptions(); i++)
	{
		if (strcmp(get_guc_variables()[i]->name, name) == 0)
			return get_guc_variables()[i]->source;
	}
	elog(ERROR, "unrecognized configuration parameter \"%s\"", name);
#endif
}

#endif
