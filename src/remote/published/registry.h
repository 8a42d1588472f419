/*
 * registry.h
 *	  The images of this server, in shared memory.
 *
 * What these functions return is valid until the transaction ends.
 */
#ifndef HWC_REMOTE_PUBLISHED_REGISTRY_H
#define HWC_REMOTE_PUBLISHED_REGISTRY_H

#include "nodes/pg_list.h"

#include "remote/published/image.h"

/* What can be known of an image without mapping it */
typedef struct HwcImageLabel
{
	uint64 id;
	Oid database;
	Oid table;
	uint64 fingerprint; /* see catalog.h */
	uint64 size;
	uint64 nrows;
	TimestampTz snapshot_time;
} HwcImageLabel;

/* Has this backend used the registry before? */
extern bool hwc_registry_is_at_hand(void);

/* Raises an error unless an image of this size would fit beside the others. */
extern void hwc_registry_check_room(const HwcImageLabel *label);

/* Memory to fill.  It replaces the table's image if the current subtransaction commits. */
extern HwcImage *hwc_registry_create(const HwcImageLabel *label);

/*
 * The table's image with this id, or NULL.  With 0, it is the one that this transaction
 * has seen before, or else the current one.
 */
extern const HwcImage *hwc_registry_attach(Oid table, uint64 id, HwcImageLabel *label);

/* The labels of all databases' current images. */
extern List *hwc_registry_list(void);

/* Removes the table's image at commit, whichever that is by then.  Does it have one now? */
extern bool hwc_registry_withdraw(Oid table);

/* Removes a stale image: at commit, if it may be this transaction that makes it stale. */
extern void hwc_registry_discard(const HwcImageLabel *label, bool at_commit);

#endif
