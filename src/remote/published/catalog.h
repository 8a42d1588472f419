/*
 * catalog.h
 *	  Ties images to the tables in the catalog.
 */
#ifndef HWC_REMOTE_PUBLISHED_CATALOG_H
#define HWC_REMOTE_PUBLISHED_CATALOG_H

#include "nodes/primnodes.h"

#include "remote/published/image.h"

/*
 * Changes with a table's columns, with its partitions and children, and whenever one of those
 * is rewritten.  0 if there is no such table.
 */
extern uint64 hwc_table_fingerprint(Oid table);

/*
 * The table's image, once it is known that the current user may read the named columns of it
 * and that it is not stale.  Fills in their positions.  For the id, see hwc_registry_attach().
 */
extern const HwcImage *hwc_image_open(const RangeVar *name, uint64 id, List *columns,
									  int *positions);

/* Removes stale images, and returns the labels of this database's others.  Never waits. */
extern List *hwc_image_sweep(void);

/* Lets images go with their table, their database and the extension. */
extern void hwc_image_init(void);

#endif
