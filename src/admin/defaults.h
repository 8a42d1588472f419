/*
 * defaults.h
 *	  The value that a setting will have in a new connection to this database.
 */
#ifndef HWC_ADMIN_DEFAULTS_H
#define HWC_ADMIN_DEFAULTS_H

#include "nodes/pg_list.h"

extern char *hwc_stored_default(const char *name, Oid database, Oid role);
extern char *hwc_cluster_default(const char *name);
extern char *hwc_connection_default(const char *name, Oid role);
extern bool hwc_has_stored_default(const char *name, Oid role);
extern bool hwc_came_from_stored_default(const char *name);
extern uint64 hwc_defaults_version(Oid role);
extern List *hwc_roles_with_defaults(void);

#endif
