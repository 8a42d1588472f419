/*
 * time_zone.h
 *	  Moves arrays of timestamps between instants and a zone's wall clock.
 *
 * The times must lie in the years 1 to 9999.  Nothing here raises an error.
 */
#ifndef HWC_EXPR_FUNCTIONS_TIME_ZONE_H
#define HWC_EXPR_FUNCTIONS_TIME_ZONE_H

#include "pgtime.h"

static inline int64
hwc_floor_divide(int64 value, int64 unit)
{
	return value / unit - (value % unit < 0);
}

/*
 * The zone that AT TIME ZONE means by this name.  NULL if it is unknown, or is an abbreviation
 * whose offset has changed over time.
 */
extern pg_tz *hwc_zone_named(const char *name, Size size);

/* Both work in place, and return false if the zone cannot place one of the times. */
extern bool hwc_zone_to_local(pg_tz *zone, int64 *times, int n);
extern bool hwc_zone_to_instants(pg_tz *zone, int64 *times, int n);

#endif
