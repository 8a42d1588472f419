/*
 * serve.c
 *	  The functions through which another server's hwc_fdw reads a query.
 *
 * They run with the caller's rights, as DECLARE and FETCH would, and any user may call
 * them with any arguments.  A cursor lives in the memory of its portal, and so ends
 * with the transaction or savepoint that opened it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "lib/ilist.h"
#include "libpq/pqformat.h"
#include "nodes/nodeFuncs.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "plan/planner.h"
#include "remote/options.h"
#include "remote/server/listener.h"
#include "remote/server/receiver.h"
#include "remote/server/sender.h"
#include "remote/server/serve.h"

/* Room for the frame that takes a packet over its size */
#define PACKET_SLACK (192 << 10)

/* glibc does not adjust its thresholds to a larger block; see keep_freed_memory(). */
#define MAX_KEPT_BYTES ((Size) 31 << 20)

typedef struct Cursor
{
	dlist_node node;
	MemoryContextCallback on_drop;
	int number;
	Portal portal;
	HwcResultWriter *writer;
	ErrorData *error; /* to be raised when the rows before it have been sent */
} Cursor;

static dlist_head cursors = DLIST_STATIC_INIT(cursors);

PG_FUNCTION_INFO_V1(hwc_remote_open);
PG_FUNCTION_INFO_V1(hwc_remote_command);
PG_FUNCTION_INFO_V1(hwc_remote_fetch);
PG_FUNCTION_INFO_V1(hwc_remote_filter);
PG_FUNCTION_INFO_V1(hwc_remote_close);

static void
forget_cursor(void *cursor)
{
	dlist_delete(&((Cursor *) cursor)->node);
}

static Cursor *
find_cursor(int number)
{
	dlist_iter iter;

	dlist_foreach(iter, &cursors)
		if (dlist_container(Cursor, node, iter.cur)->number == number)
			return dlist_container(Cursor, node, iter.cur);
	return NULL;
}

static void
close_cursor(int number)
{
	Cursor *cursor = find_cursor(number);

	if (cursor)
		PortalDrop(cursor->portal, false);
}

StringInfoData
hwc_message_of(bytea *bytes)
{
	int size = (int) VARSIZE_ANY_EXHDR(bytes);

	return (StringInfoData){.data = VARDATA_ANY(bytes), .len = size, .maxlen = size};
}

Query *
hwc_analyze_select(const char *sql)
{
	List *statements = pg_parse_query(sql);
	List *queries = NIL;

	if (list_length(statements) == 1 && IsA(linitial_node(RawStmt, statements)->stmt, SelectStmt))
		queries = pg_analyze_and_rewrite_fixedparams(linitial(statements), sql, NULL, 0, NULL);
	if (ChoosePortalStrategy(queries) != PORTAL_ONE_SELECT)
		ereport(ERROR, errcode(ERRCODE_INVALID_CURSOR_DEFINITION),
				errmsg("a remote query must be a single SELECT"));
	return linitial(queries);
}

/* The message holds the type and modifier of each of the reader's columns. */
static HwcResultWriter *
create_writer(const Plan *plan, StringInfoData message)
{
	HwcColumnType *ours = palloc(sizeof(HwcColumnType) * list_length(plan->targetlist));
	HwcColumnType *theirs = palloc(sizeof(HwcColumnType) * list_length(plan->targetlist));
	int n = 0;
	ListCell *cell;

	foreach(cell, plan->targetlist)
	{
		const TargetEntry *entry = lfirst(cell);

		if (entry->resjunk)
			continue;
		ours[n] = (HwcColumnType){.type = exprType((Node *) entry->expr),
								  .typmod = exprTypmod((Node *) entry->expr)};
		theirs[n].type = pq_getmsgint(&message, sizeof(Oid));
		theirs[n++].typmod = (int32) pq_getmsgint(&message, sizeof(int32));
	}
	pq_getmsgend(&message);
	return hwc_result_writer_create(ours, theirs, n);
}

/* A query that is opened as of this command will not see what is written from now on. */
Datum
hwc_remote_command(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(GetCurrentCommandId(false));
}

/* hwc_remote_open(cursor, query, types [, as_of]) replaces any cursor of that number. */
Datum
hwc_remote_open(PG_FUNCTION_ARGS)
{
	int number = PG_GETARG_INT32(0);
	char *sql = text_to_cstring(PG_GETARG_TEXT_PP(1));
	StringInfoData types = hwc_message_of(PG_GETARG_BYTEA_PP(2));
	PlannedStmt *statement = hwc_plan_query(hwc_analyze_select(sql), sql,
											CURSOR_OPT_NO_SCROLL | HWC_CURSOR_OPT_BATCHES, NULL);
	MemoryContext caller;
	Portal portal;
	Cursor *cursor;

	close_cursor(number);
	portal = CreatePortal(psprintf("hwc_remote_%d", number), false, false);
	portal->cursorOptions = CURSOR_OPT_NO_SCROLL;

	caller = MemoryContextSwitchTo(portal->portalContext);
	statement = copyObject(statement);
	cursor = palloc(sizeof(Cursor));
	*cursor = (Cursor){.on_drop = {.func = forget_cursor, .arg = cursor},
					   .number = number,
					   .portal = portal,
					   .writer = create_writer(statement->planTree, types)};
	hwc_sender_plan(statement);
	PortalDefineQuery(portal, NULL, pstrdup(sql), CMDTAG_SELECT, list_make1(statement), NULL);
	MemoryContextSwitchTo(caller);

	/* Pruning can call a function, and that could close the portal. */
	PinPortal(portal);
	PushCopiedSnapshot(GetActiveSnapshot());
	if (PG_NARGS() > 3 && (uint64) PG_GETARG_INT64(3) < GetActiveSnapshot()->curcid)
		GetActiveSnapshot()->curcid = (CommandId) PG_GETARG_INT64(3);
	PortalStart(portal, NULL, 0, GetActiveSnapshot());
	PopActiveSnapshot();
	UnpinPortal(portal);
	dlist_push_head(&cursors, &cursor->node);
	MemoryContextRegisterResetCallback(portal->portalContext, &cursor->on_drop);
	PG_RETURN_VOID();
}

/*
 * The reader may never need the row that causes an error, so the error is kept for the
 * next request.  Returns whether the result ended.
 */
static bool
run_deferring_error(Cursor *cursor, int rows, int bytes)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	volatile bool ended = false;

	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		ended = hwc_sender_run(cursor->portal, cursor->writer, rows, bytes);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(cursor->portal->portalContext);
		cursor->error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;

	/* A cancel or a conflict is about the statement or the transaction, not about a row. */
	if (cursor->error &&
		(cursor->error->sqlerrcode == ERRCODE_QUERY_CANCELED ||
		 ERRCODE_TO_CATEGORY(cursor->error->sqlerrcode) == ERRCODE_TRANSACTION_ROLLBACK))
		ReThrowError(cursor->error);
	return ended;
}

/*
 * Core copies each result twice.  Left alone, glibc would return all three buffers to the kernel
 * after each request, and faulting them in again takes as long as the scan.  But it keeps twice
 * as much as the largest block that it has had to map and unmap; see mallopt(3).
 */
static void
keep_freed_memory(Size size)
{
	static Size kept = 0;

	if (size > kept)
		pfree(palloc(kept = size));
}

StringInfoData
hwc_packet_create(int size)
{
	int room = VARHDRSZ + Max(size, (int) sizeof(int64)) + 1;

	keep_freed_memory(Min((Size) 3 * room, MAX_KEPT_BYTES));
	return (StringInfoData){.data = palloc(room), .len = VARHDRSZ, .maxlen = room};
}

bytea *
hwc_packet_send(StringInfo packet, uint64 request)
{
	int size = packet->len - VARHDRSZ;

	if (request != 0 && size > 0 && hwc_listener_send(request, packet->data + VARHDRSZ, size))
	{
		packet->len = VARHDRSZ;
		pq_sendint64(packet, size);
	}
	return pq_endtypsend(packet);
}

StringInfoData
hwc_packet_receive(bytea *argument, int64 request)
{
	StringInfoData packet = hwc_message_of(argument);

	if (request != 0)
		hwc_receiver_take((uint64) request, packet.len == 0 ? &packet : NULL);

	/* Core copies a parameter up to four times. */
	keep_freed_memory(Min((Size) 4 * packet.len, MAX_KEPT_BYTES));
	return packet;
}

/* NULL if the cursor has ended, which is no error: a reader that asks ahead cannot know it yet. */
static Cursor *
find_idle_cursor(int number)
{
	Cursor *cursor = find_cursor(number);

	if (cursor && cursor->error == NULL && cursor->portal->status != PORTAL_READY)
		ereport(ERROR, errcode(ERRCODE_INVALID_CURSOR_STATE),
				errmsg("remote cursor %d is running or has failed", number));
	return cursor;
}

/* hwc_remote_fetch(cursor, rows, bytes, request) returns the next packet; see serve.h. */
Datum
hwc_remote_fetch(PG_FUNCTION_ARGS)
{
	Cursor *cursor = find_idle_cursor(PG_GETARG_INT32(0));
	int bytes = Max(1, Min(PG_GETARG_INT32(2), HWC_MAX_MESSAGE_SIZE));
	StringInfoData packet;

	if (cursor == NULL)
		PG_RETURN_NULL();
	if (cursor->error)
		ReThrowError(cursor->error);

	packet = hwc_packet_create(bytes + PACKET_SLACK);
	cursor->writer->packet = &packet;
	if (run_deferring_error(cursor, PG_GETARG_INT32(1), bytes))
	{
		hwc_result_writer_finish(cursor->writer);
		PortalDrop(cursor->portal, false);
	}
	else
		hwc_result_writer_flush(cursor->writer);
	PG_RETURN_BYTEA_P(hwc_packet_send(&packet, (uint64) PG_GETARG_INT64(3)));
}

Datum
hwc_remote_filter(PG_FUNCTION_ARGS)
{
	StringInfoData filter = hwc_message_of(PG_GETARG_BYTEA_PP(1));
	Cursor *cursor = find_idle_cursor(PG_GETARG_INT32(0));

	if (cursor && cursor->error == NULL)
		hwc_sender_filter(cursor->portal, cursor->writer, &filter);
	PG_RETURN_VOID();
}

Datum
hwc_remote_close(PG_FUNCTION_ARGS)
{
	close_cursor(PG_GETARG_INT32(0));
	PG_RETURN_VOID();
}
