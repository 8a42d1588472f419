/*
 * rights.h
 *	  Who may publish a table, read its image, or know that it has one.
 */
#ifndef HWC_REMOTE_PUBLISHED_RIGHTS_H
#define HWC_REMOTE_PUBLISHED_RIGHTS_H

#include "nodes/bitmapset.h"

/* Does the table have row security or a security label, which an image cannot enforce? */
extern bool hwc_table_is_protected(Oid table);

/* Raises an error for such a table, and for a current user who has a security label. */
extern void hwc_refuse_protected(Oid table);

/* Raises an error unless the current user may SELECT the columns with these numbers. */
extern void hwc_check_may_read(Oid table, const Bitmapset *columns);

/* Does the current user own the table, or could they count the rows of its image? */
extern bool hwc_may_know_of_image(Oid table);

#endif
