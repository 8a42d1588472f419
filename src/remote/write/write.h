/*
 * write.h
 *	  INSERT, COPY, UPDATE, DELETE and TRUNCATE of foreign tables.
 *
 *	 direct_plan.c, direct.c  a statement that the server can run by itself
 *	 types.c                  checks the remote types that such a statement relies on
 *	 modify.c                 any other statement, for which core hands over one row after another
 *	 writer.c                 gathers those rows, as frames or as the SQL of target.c
 *	 stream.c                 sends the requests, and counts the changed rows
 *	 versions.c               keeps an UPDATE from meeting its own rows on a server without hwc
 *	 returned.c               reads what RETURNING gives back
 */
#ifndef HWC_REMOTE_WRITE_WRITE_H
#define HWC_REMOTE_WRITE_WRITE_H

#include "foreign/fdwapi.h"

/* Each fills in its callbacks. */
extern void hwc_foreign_modifying(FdwRoutine *routine);
extern void hwc_foreign_direct_modifying(FdwRoutine *routine);
extern void hwc_foreign_truncating(FdwRoutine *routine);

#endif
