/*
 * history.c
 *	  Relates this transaction's commands to those of its remote transactions.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "remote/client/history.h"

/* Where a remote transaction stood before a local command first changed a table */
typedef struct Mark
{
	Oid mapping;
	Oid table;
	Index target;
	CommandId local;
	CommandId remote; /* InvalidCommandId if the server cannot go back to it */
	CommandId latest; /* the greatest local command of this mark and those before it */
} Mark;

static dlist_head holders = DLIST_STATIC_INIT(holders);
static int nscans = 0;
static List *marks = NIL; /* in TopTransactionContext, and in the order of the writes */

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
						void *argument)
{
	dlist_iter iter;

	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	dlist_foreach(iter, &holders)
	{
		HwcHolder *holder = dlist_container(HwcHolder, node, iter.cur);

		holder->note_rollback(holder, id);
	}
}

static void
forget_holder(void *holder)
{
	dlist_delete(&((HwcHolder *) holder)->node);
}

void
hwc_history_add_holder(HwcHolder *holder)
{
	static bool registered = false;

	if (!registered)
		RegisterSubXactCallback(on_subtransaction_event, NULL);
	registered = true;
	holder->on_reset = (MemoryContextCallback){.func = forget_holder, .arg = holder};
	dlist_push_tail(&holders, &holder->node);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &holder->on_reset);
}

static void
call_at_reset(MemoryContextCallbackFunction function)
{
	MemoryContextCallback *callback = palloc(sizeof(MemoryContextCallback));

	*callback = (MemoryContextCallback){.func = function};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
}

static void
forget_scan(void *argument)
{
	nscans--;
}

void
hwc_history_add_scan(void)
{
	call_at_reset(forget_scan);
	nscans++;
}

bool
hwc_history_has_scans(void)
{
	return nscans > 0;
}

void
hwc_history_catch_up(const HwcConnection *connection, CommandId command)
{
	dlist_iter iter;

	dlist_foreach(iter, &holders)
	{
		HwcHolder *holder = dlist_container(HwcHolder, node, iter.cur);

		if (holder->mapping == connection->mapping && holder->command < command)
			holder->release(holder);
	}
}

static CommandId
ask_for_command(HwcConnection *connection)
{
	const char *sql = psprintf("SELECT %s.hwc_remote_command()", connection->schema);
	const HwcReply *reply;
	const char *answer;

	/* A write follows, so the readers' savepoint would be set for this question alone. */
	connection->announced = HWC_INTENT_LOCK;
	reply = hwc_connection_ask(connection, sql);
	hwc_reply_check(reply, connection->server_name, sql);
	answer = hwc_reply_value(reply, 0);
	return answer ? (CommandId) strtoul(answer, NULL, 10) : InvalidCommandId;
}

static void
forget_marks(void *argument)
{
	marks = NIL;
}

void
hwc_history_mark(HwcConnection *connection, CommandId command, Oid table, Index target)
{
	CommandId remote =
		connection->peer == HWC_PEER_FULL ? ask_for_command(connection) : InvalidCommandId;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Mark *mark = palloc(sizeof(Mark));

	*mark = (Mark){.mapping = connection->mapping,
				   .table = table,
				   .target = target,
				   .local = command,
				   .remote = remote,
				   .latest = marks ? Max(command, ((Mark *) llast(marks))->latest) : command};
	if (marks == NIL)
		call_at_reset(forget_marks);
	marks = lappend(marks, mark);
	MemoryContextSwitchTo(caller);
}

/* The first write that the active snapshot must not see: to one of these tables, or with NIL any */
static const Mark *
first_unseen(const HwcConnection *connection, const List *tables, Index target)
{
	const Mark *first = NULL;

	for (int m = list_length(marks) - 1; m >= 0 && ActiveSnapshotSet(); m--)
	{
		const Mark *mark = list_nth(marks, m);
		CommandId command = GetActiveSnapshot()->curcid;

		if (mark->latest < command)
			break;
		if (target > 0 && mark->target == target && mark->local == command)
			continue;
		if (mark->mapping == connection->mapping && mark->local >= command &&
			(tables == NIL || list_member_oid(tables, mark->table)))
			first = mark;
	}
	return first;
}

CommandId
hwc_history_before_query(const HwcConnection *connection)
{
	const Mark *mark;

	if (ActiveSnapshotSet())
		hwc_history_catch_up(connection, GetActiveSnapshot()->curcid);
	mark = first_unseen(connection, NIL, 0);
	return mark ? mark->remote : InvalidCommandId;
}

void
hwc_history_check(const HwcConnection *connection, const List *tables, Index target)
{
	const Mark *mark = first_unseen(connection, tables, target);

	if (mark && mark->remote == InvalidCommandId)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot read foreign table \"%s\" as it was when the query began",
					   get_rel_name(mark->table)),
				errdetail("This transaction has changed it since."),
				errhint("Install or update hwc on server \"%s\", or read the table in an earlier "
						"statement.",
						connection->server_name));
}
