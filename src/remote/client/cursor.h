/*
 * cursor.h
 *	  The result of a remote query, as batches.
 */
#ifndef HWC_REMOTE_CLIENT_CURSOR_H
#define HWC_REMOTE_CLIENT_CURSOR_H

#include "utils/resowner.h"

#include "remote/client/connection.h"
#include "remote/client/result_reader.h"

/* Rows are of no use unless this column, counted from 0, lies between these constants of SQL. */
typedef struct HwcColumnRange
{
	int column;
	char *min;
	char *max;
} HwcColumnRange;

/* How the rows of a server without hwc are asked for */
typedef enum HwcPlainAccess
{
	HWC_ACCESS_CURSOR,
	HWC_ACCESS_COPY,
	HWC_ACCESS_SELECT
} HwcPlainAccess;

typedef struct HwcCursor
{
	HwcReader reader;
	HwcResultReader *result;
	MemoryContext context;
	MemoryContextCallback on_reset;
	char *sql;
	bool computes; /* does it evaluate parts of the local query that can raise an error? */
	Oid locks_as;  /* if the query locks rows, the user whose mapping the connection has */
	bool ended;

	const char *at; /* the frames that are left of the current packet */
	const char *end;
	int requested; /* packets that are asked for and not yet taken */
	int window;	   /* the most that may be asked for ahead */
	int rows;	   /* the most that the next packet may hold */

	/* For a server without hwc; see plain_cursor.c */
	struct HwcPlainCursor *plain; /* NULL if the last query went to another kind */
	ResourceOwner owner;
	bool is_bulk;  /* the caller will read all rows without a break */
	bool is_short; /* the caller expects few rows, which take the server little work */
	bool was_long; /* that has been wrong */
	List *ranges;  /* HwcColumnRanges, which need last only until it is opened */
	HwcPlainAccess access;
	bool uses_ranges;
	char *plain_reason;

	/* Over all queries */
	int64 bytes;
	int64 rdma_bytes;
	char *transport_reason;
} HwcCursor;

/*
 * For results with the listed attributes of "desc".  It lives in the current memory
 * context, and gives up its query when that goes.
 */
extern HwcCursor *hwc_cursor_create(TupleDesc desc, List *attributes);

/* Starts a query, and asks for about this many rows. */
extern void hwc_cursor_open(HwcCursor *cursor, HwcConnection *connection, const char *sql,
							int first_rows);

/* The same, behind another statement in the same round trip.  Its answer has to be taken first. */
extern void hwc_cursor_ask_and_open(HwcCursor *cursor, HwcConnection *connection,
									const char *question, const char *sql, int first_rows);
extern const HwcReply *hwc_cursor_answer(HwcCursor *cursor);

/* Raises the error in a reply to one of its requests, if there is one. */
extern void hwc_cursor_check(const HwcCursor *cursor, const HwcReply *reply);

/* Would hwc_cursor_next() have to turn to the connection? */
static inline bool
hwc_cursor_would_wait(const HwcCursor *cursor)
{
	return cursor->at == cursor->end && !cursor->ended;
}

/* Has the next packet, or an error, arrived?  Asks for it if need be, and never waits. */
extern bool hwc_cursor_poll(HwcCursor *cursor);

/*
 * Returns once a batch or the end is at hand.  But if a server with hwc turns out to have more than
 * a short result, or an error, this closes the cursor.  The caller is then to open it again.
 */
extern void hwc_cursor_await(HwcCursor *cursor);

/* NULL at the end, which also closes the cursor.  The last batch stays valid then. */
extern HwcBatch *hwc_cursor_next(HwcCursor *cursor);

/* Lets the server drop rows from the packets that are not yet asked for; see remote/filter.h. */
extern void hwc_cursor_filter(HwcCursor *cursor, const StringInfoData *filter);

/* Never waits. */
extern void hwc_cursor_close(HwcCursor *cursor);

static inline bool
hwc_cursor_is_open(const HwcCursor *cursor)
{
	return cursor->reader.connection != NULL;
}

/* A cursor, already open, for a query whose columns are read as text. */
extern HwcCursor *hwc_cursor_for_text(HwcConnection *connection, const char *sql, int ncolumns);

/* A field of such a cursor's batch, or NULL. */
extern char *hwc_batch_text(const HwcBatch *batch, int row, int column);

#endif
