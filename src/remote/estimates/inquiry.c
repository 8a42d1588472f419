/*
 * inquiry.c
 *	  Asks a server for estimates, without making the query depend on that server.
 *
 * The query may never read the table, so no fault is an error here and no wait is long.  An inquiry
 * starts no remote transaction: that would take its snapshot early, and a fault would then last
 * until the end of the local one.  It does join one that is open already.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "inspect/caught.h"
#include "remote/client/pool.h"
#include "remote/estimates/inquiry.h"
#include "remote/transport/wait.h"

/* For each step of logging in, and for the answer */
#define TIMEOUT_MS 2000

/* A server that has not answered is left alone for so many times as long as it was waited for. */
#define PAUSE_PER_WAIT 30

typedef struct Silence
{
	Oid server;
	Oid user;
	TimestampTz until;
} Silence;

typedef enum Outcome
{
	UNANSWERED,
	BUSY,
	ANSWERED
} Outcome;

typedef struct Asking
{
	const HwcInquiry *inquiry;
	Outcome outcome;
} Asking;

static List *silences;

static Silence *
silence_of(const HwcInquiry *inquiry)
{
	MemoryContext caller;
	ListCell *cell;

	foreach(cell, silences)
	{
		Silence *silence = lfirst(cell);

		if (silence->server == inquiry->server && silence->user == inquiry->user)
			return silence;
	}
	caller = MemoryContextSwitchTo(TopMemoryContext);
	silences = lappend(silences, palloc(sizeof(Silence)));
	MemoryContextSwitchTo(caller);
	*(Silence *) llast(silences) = (Silence){.server = inquiry->server, .user = inquiry->user};
	return llast(silences);
}

void
hwc_forget_silent_servers(void)
{
	ListCell *cell;

	foreach(cell, silences)
		((Silence *) lfirst(cell))->until = 0;
}

/* Outside a remote transaction nothing is lost with the connection, so the wait can be short. */
static HwcReply *
ask_briefly(HwcConnection *connection, const char *sql, TimestampTz deadline)
{
	bool was_stale = connection->stale;

	connection->stale = true;
	hwc_reader_leave(&connection->own);
	hwc_reader_join(&connection->own, connection);
	hwc_reader_send(&connection->own, sql, NULL, 0, false);
	if (!hwc_connection_drain_until(connection, deadline))
		return NULL;
	connection->stale = was_stale;
	return hwc_reader_receive(&connection->own);
}

static void
ask(void *argument)
{
	Asking *asking = argument;
	const HwcInquiry *inquiry = asking->inquiry;
	HwcConnection *connection = hwc_connection_borrow(inquiry->server, inquiry->user, TIMEOUT_MS);
	TimestampTz deadline = hwc_deadline_in(TIMEOUT_MS);
	char *sql = inquiry->write(connection, inquiry->argument);
	HwcReply *reply;

	if (sql == NULL ||
		(!hwc_connection_is_idle(connection) && !hwc_connection_drain_until(connection, deadline)))
	{
		asking->outcome = sql == NULL ? ANSWERED : BUSY;
		return;
	}
	if (connection->in_transaction)
		reply = hwc_connection_ask(hwc_connection_get(inquiry->server, inquiry->user), sql);
	else if ((reply = ask_briefly(connection, sql, deadline)) == NULL &&
			 hwc_time_left(deadline) > 0)
	{
		/* The server may have been restarted since the connection was last used. */
		connection = hwc_connection_borrow(inquiry->server, inquiry->user, TIMEOUT_MS);
		reply = ask_briefly(connection, sql, deadline);
	}
	if (reply == NULL)
		return;
	asking->outcome = ANSWERED;
	hwc_reply_check(reply, connection->server_name, sql);
	if (inquiry->read)
		inquiry->read(reply, inquiry->argument);
}

bool
hwc_inquire(const HwcInquiry *inquiry)
{
	Silence *silence = silence_of(inquiry);
	TimestampTz start = GetCurrentTimestamp();
	Asking asking = {.inquiry = inquiry, .outcome = UNANSWERED};
	ErrorData *error;

	/* Before PostgreSQL 17, a parallel operation can have no subtransaction. */
	if (start < silence->until || IsInParallelMode())
		return false;
	error = hwc_catch_error(ask, &asking);

	if (error && (error->sqlerrcode == ERRCODE_QUERY_CANCELED ||
				  ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_TRANSACTION_ROLLBACK))
		ReThrowError(error);
	if (asking.outcome == UNANSWERED)
		silence->until = start + (1 + PAUSE_PER_WAIT) * (GetCurrentTimestamp() - start);
	return asking.outcome == ANSWERED;
}

static char *
note_connection(const HwcConnection *connection, void *reached)
{
	*(const HwcConnection **) reached = connection;
	return NULL;
}

const HwcConnection *
hwc_reach_server(Oid server, Oid user)
{
	const HwcConnection *reached = hwc_connection_at_hand(server, user);

	if (reached == NULL)
		hwc_inquire(&(HwcInquiry){
			.server = server, .user = user, .write = note_connection, .argument = &reached});
	return reached;
}

static char *
write_nothing(const HwcConnection *connection, void *argument)
{
	return "SELECT";
}

bool
hwc_server_answers(Oid server, Oid user)
{
	return hwc_inquire(&(HwcInquiry){.server = server, .user = user, .write = write_nothing});
}
