/*
 * caught.h
 *	  Finds out whether some work raises an error, by doing it in a subtransaction.
 */
#ifndef HWC_INSPECT_CAUGHT_H
#define HWC_INSPECT_CAUGHT_H

/*
 * Returns the error, in the current memory context, or NULL.  The caller has to raise it again
 * unless it knows the error to be harmless: a cancel is caught too.
 */
extern ErrorData *hwc_catch_error(void (*work)(void *arg), void *arg);

#endif
