/*
 * preload.h
 *	  Whether new connections to this database get hwc, and changing that.
 */
#ifndef HWC_ADMIN_PRELOAD_H
#define HWC_ADMIN_PRELOAD_H

#include "nodes/pg_list.h"

/* Why hwc will not be active in a new connection. */
typedef struct HwcObstacle
{
	const char *reason; /* a clause */
	const char *remedy; /* SQL, for a superuser */
} HwcObstacle;

extern List *hwc_obstacles(void);
extern bool hwc_is_preloaded(Oid role);
extern bool hwc_is_active_for(Oid role);
extern List *hwc_active_roles(void);

/* These compare this connection with a new one of its role. */
extern bool hwc_has_lost_preload(Oid role);
extern bool hwc_is_switched_off_by_stored_default(Oid role);

extern const char *hwc_enable_command(void);
extern void hwc_remove_preloads(void);

#endif
