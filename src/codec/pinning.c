/*
 * pinning.c
 *	  Changes settings within a GUC nest level, which AtEOXact_GUC() or an error ends.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "codec/pinning.h"

void
hwc_pin_setting(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

int
hwc_pin_output_settings(void)
{
	int level = NewGUCNestLevel();

	hwc_pin_setting("search_path", "pg_catalog, pg_temp");
	hwc_pin_setting("timezone", "GMT");
	hwc_pin_setting("datestyle", "ISO");
	hwc_pin_setting("intervalstyle", "postgres");
	hwc_pin_setting("extra_float_digits", "3");
	hwc_pin_setting("bytea_output", "hex");
	return level;
}
