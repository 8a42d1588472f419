/*
 * versions.h
 *	  The row versions that an UPDATE has made on a server without hwc.
 *
 * If the UPDATE's own scan starts again, such a server shows it those, and they must not be updated
 * once more.
 */
#ifndef HWC_REMOTE_WRITE_VERSIONS_H
#define HWC_REMOTE_WRITE_VERSIONS_H

#include "utils/hsearch.h"

#include "remote/transport/pipe.h"

/* An empty set, in the current memory context */
extern HTAB *hwc_versions_create(void);

/* Adds the row whose tableoid and ctid are in a reply, from this field on. */
extern void hwc_versions_add(HTAB *versions, const HwcReply *reply, int field);

/* "identity" is as in target.h. */
extern bool hwc_versions_include(HTAB *versions, const Datum *identity);

#endif
