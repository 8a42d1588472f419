/*
 * stream.h
 *	  The requests by which one command changes one foreign table.
 */
#ifndef HWC_REMOTE_WRITE_STREAM_H
#define HWC_REMOTE_WRITE_STREAM_H

#include "nodes/plannodes.h"
#include "utils/resowner.h"
#include "utils/tuplestore.h"

#include "remote/client/history.h"

typedef struct HwcWriteStream
{
	/* Set by the owner */
	HwcHolder holder; /* only its command */
	Oid table;
	Oid user;
	Index target;		  /* see hwc_history_mark() */
	const char *summary;  /* stands for the requests in an error's context */
	bool postpones;		  /* nothing is sent before it has to be */
	bool calls_functions; /* of users, which could start a scan under its snapshot */
	void (*flush)(struct HwcWriteStream *stream); /* puts the rows that the owner holds */

	/* From the replies so far */
	int64 changed;
	bool keeps_all; /* the server has promised to insert each row, or else to fail */

	Oid server;
	HwcReader reader;
	MemoryContextCallback on_reset;
	int unanswered;
	bool marked; /* see history.h */
	bool failed; /* the reader's current reply is an error */

	/* Where the command runs */
	MemoryContext context;
	ResourceOwner owner;
	SubTransactionId subtransaction;

	/* Requests that are postponed, or that were sent in a subtransaction which may yet fail */
	Tuplestorestate *queue;
	TupleTableSlot *queue_slot;
	SubTransactionId sent_in;
	int64 changed_before;
} HwcWriteStream;

/* The stream lasts as long as the current memory context.  Returns its connection. */
extern HwcConnection *hwc_stream_begin(HwcWriteStream *stream);

/*
 * Sends a statement, or a call of hwc_remote_insert() with its packet.  An error in it may be
 * raised by a later call.
 */
extern void hwc_stream_put(HwcWriteStream *stream, const char *sql, const StringInfoData *packet);

/* Sends all that is held or postponed, and waits for the replies. */
extern void hwc_stream_settle(HwcWriteStream *stream);

/* Runs a statement.  The reply is no error, and is valid until the next request. */
extern const HwcReply *hwc_stream_run(HwcWriteStream *stream, const char *sql);

/* Its two halves.  "question" may be a query that goes ahead, and whose reply comes first. */
extern void hwc_stream_send(HwcWriteStream *stream, const char *question, const char *sql);
extern const HwcReply *hwc_stream_receive(HwcWriteStream *stream);

/* Settles the stream, and closes its file if it has one. */
extern void hwc_stream_end(HwcWriteStream *stream);

/* For calls_functions.  Only a function that is not built in can start a query of its own. */
extern bool hwc_calls_user_functions(const PlannedStmt *statement);

#endif
