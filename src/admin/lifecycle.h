/*
 * lifecycle.h
 *	  What happens when the library is loaded, and the extension created or dropped.
 */
#ifndef HWC_ADMIN_LIFECYCLE_H
#define HWC_ADMIN_LIFECYCLE_H

/* False if the library was preloaded. */
extern bool hwc_loaded_by_statement;

extern void hwc_lifecycle_init(void);

#endif
