/*
 * savepoints.h
 *	  The savepoints of a remote transaction.  Nothing here waits.
 */
#ifndef HWC_REMOTE_CLIENT_SAVEPOINTS_H
#define HWC_REMOTE_CLIENT_SAVEPOINTS_H

#include "remote/client/connection.h"

/* Can a request of this kind follow the last one with no statement between them? */
extern bool hwc_savepoints_suit(const HwcConnection *connection, HwcIntent intent);

/*
 * Queues the statements that must precede such a request.  No request may await its reply.  Raises
 * an error if a write has failed and has not been rolled back.
 */
extern void hwc_savepoints_arrange(HwcConnection *connection, HwcIntent intent);

/* Queues what makes the cursors that are open now outlast a reader's error. */
extern void hwc_savepoints_protect_cursors(HwcConnection *connection);

/* Queues what undoes a reader's error, and the local subtransactions that have ended. */
extern void hwc_savepoints_catch_up(HwcConnection *connection);

/* Notes that a request has failed. */
extern void hwc_savepoints_note_error(HwcConnection *connection, const HwcRemoteError *error);

/* Notes the end of the current local subtransaction. */
extern void hwc_savepoints_end_level(HwcConnection *connection, bool committed);

#endif
