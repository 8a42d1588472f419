/*
 * segment_file.h
 *	  The file behind a dynamic shared memory segment, for use as a sparse file.
 *
 * Core removes such a file with its segment, also when it recovers from a crash.  But a segment is
 * allocated whole, on small pages, and cannot shrink, and the server has only so many.  Whoever
 * opens the file can make it as long as they like, and give it memory piece by piece.
 */
#ifndef HWC_MACHINE_SEGMENT_FILE_H
#define HWC_MACHINE_SEGMENT_FILE_H

#include "storage/dsm.h"

/* NULL if there can be none.  It belongs to no resource owner. */
extern dsm_segment *hwc_segment_create_with_file(Size size);

/* A descriptor, or -1. */
extern int hwc_segment_open_file(dsm_handle handle);

/* The same for CloseTransientFile().  An error closes it too. */
extern int hwc_segment_open_transient_file(dsm_handle handle);

/* The free bytes in /dev/shm.  "file" is any descriptor in it, or -1. */
extern uint64 hwc_segment_room(int file);

/*
 * Core raises an error when shared memory has run out, but that must not fail a query which can do
 * without.  This calls a function and ignores that error, so the function must hold nothing then.
 */
extern void hwc_try_shared_allocation(void (*allocate)(void *result), void *result);

#endif
