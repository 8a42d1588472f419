/*
 * history.h
 *	  Which of this transaction's writes a remote query sees.
 *
 * As with a local table, a query sees the writes of earlier commands and no others.  Two things
 * stand in the way.  An earlier command may still hold rows back, so it is made to send them.  And
 * the remote query may start after its own or a later command has written, so the server is told
 * to read as of the moment before that.
 */
#ifndef HWC_REMOTE_CLIENT_HISTORY_H
#define HWC_REMOTE_CLIENT_HISTORY_H

#include "remote/client/connection.h"

/* A command that may hold rows back */
typedef struct HwcHolder
{
	dlist_node node;
	MemoryContextCallback on_reset;
	Oid mapping;
	CommandId command;
	void (*release)(struct HwcHolder *holder);

	/* Called when a subtransaction is rolled back.  It must not raise an error. */
	void (*note_rollback)(struct HwcHolder *holder, SubTransactionId subtransaction);
} HwcHolder;

/* These two last until the current memory context goes. */
extern void hwc_history_add_holder(HwcHolder *holder);
extern void hwc_history_add_scan(void);

/* Makes the commands before this one send what they hold back. */
extern void hwc_history_catch_up(const HwcConnection *connection, CommandId command);

/* Could a scan that exists now start its query later? */
extern bool hwc_history_has_scans(void);

/*
 * Notes that a command is about to change a foreign table.  This may take a round trip.  "target"
 * is the range table index of a scan that may see the changes without harm, or 0.
 */
extern void hwc_history_mark(HwcConnection *connection, CommandId command, Oid table, Index target);

/*
 * Prepares for a query under the active snapshot.  Returns the remote command as of which it has
 * to read, or InvalidCommandId for the present.
 */
extern CommandId hwc_history_before_query(const HwcConnection *connection);

/*
 * Raises an error if such a query needs the past of these tables, and the server cannot give it.
 * "target" is the scan's range table index if the command changes its rows, or else 0.
 */
extern void hwc_history_check(const HwcConnection *connection, const List *tables, Index target);

#endif
