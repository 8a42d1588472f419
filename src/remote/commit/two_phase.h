/*
 * two_phase.h
 *	  Prepares remote transactions, and finishes them once the local one has ended.
 */
#ifndef HWC_REMOTE_COMMIT_TWO_PHASE_H
#define HWC_REMOTE_COMMIT_TWO_PHASE_H

#include "remote/client/connection.h"

/* Raises an error with a hint if the server's transaction could not be prepared. */
extern void hwc_two_phase_require(const HwcConnection *connection);

/* Prepares on all these connections at once, or raises an error. */
extern void hwc_two_phase_prepare(List *connections);

/*
 * Commits or rolls back what was prepared, if anything.  It waits for a limited time, and leaves
 * what it could not finish to the resolver.
 */
extern void hwc_two_phase_finish(bool commit);

#endif
