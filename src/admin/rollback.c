/*
 * rollback.c
 *	  Takes hwc out of service in connections that are already open, and puts it back.
 *
 * A library cannot be unloaded, so such a connection plans as stock does.  Two things tell it to.
 *
 * hwc_disable(), hwc_enable() and the extension's removal and creation leave an order in shared
 * memory when they commit.  An order binds only the connections that had loaded hwc by then, so a
 * library that is loaded in a database without the extension keeps working.
 *
 * A connection also follows the catalogs: it stops if the stored setting that loaded hwc is gone,
 * if a stored setting turns hwc.enable off, or if the extension that it has seen is gone.  That
 * works on a standby too, and if the change is made by a connection that has not loaded hwc.
 *
 * A connection with hwc announces each such change with an invalidation message, which drops the
 * cached plans before the next is used.  One without hwc sends none, so statements that hwc has a
 * part in also poll.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "catalog/pg_parameter_acl.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "storage/procsignal.h"
#include "storage/shmem.h"
#include "storage/sinval.h"
#include "storage/spin.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "admin/defaults.h"
#include "admin/preload.h"
#include "admin/rollback.h"
#include "machine/clock.h"
#include "machine/segment_file.h"

/* Changes with the layout of the board. */
#define BOARD_NAME "hwc orders 1"
#define MAX_ORDERS 128

/* Reading the catalogs takes about a hundredth of this. */
#define POLL_INTERVAL_NS 1000000

typedef struct Order
{
	Oid database;
	Oid role; /* or InvalidOid */
	bool stops;
	TimestampTz time;
} Order;

/* It is in the spare room of core's shared memory, and starts as zeros. */
typedef struct Board
{
	slock_t mutex;
	pg_atomic_uint32 version;
	TimestampTz latest;
	Order orders[MAX_ORDERS]; /* the last for each database and role */
} Board;

typedef struct PendingOrder
{
	Order order;
	SubTransactionId subtransaction;
} PendingOrder;

bool hwc_may_be_rolled_back;

static Board *board;
static List *pending_orders; /* in TopTransactionContext */

/* What this connection has last seen */
static struct
{
	bool is_stale;
	uint32 board_version;
	uint64 transactions;
	int64 polled_at;
	uint64 defaults_version;
	Order order; /* at first, only the time at which the library was loaded */
	bool had_extension;
	bool has_lost_extension;
	bool has_lost_preload;
	bool is_switched_off;
} seen;

static void
allocate_board(void *result)
{
	bool found;

	*(void **) result = ShmemInitStruct(BOARD_NAME, sizeof(Board), &found);
}

static bool
attach_board(void)
{
	static bool has_tried;

	if (!has_tried)
		hwc_try_shared_allocation(allocate_board, &board);
	has_tried = true;
	return board != NULL;
}

static void
post(Order order)
{
	Order *place = board->orders;

	order.time = GetCurrentTimestamp();
	SpinLockAcquire(&board->mutex);
	for (Order *other = board->orders; other < board->orders + MAX_ORDERS; other++)
	{
		bool is_superseded = other->database == order.database && other->role == order.role;

		if (is_superseded || other->time < place->time)
			place = other;
		if (is_superseded)
			break;
	}
	board->latest = order.time = Max(order.time, board->latest + 1);
	*place = order;
	pg_atomic_add_fetch_u32(&board->version, 1);
	SpinLockRelease(&board->mutex);
}

static bool
has_new_orders(void)
{
	return attach_board() && pg_atomic_read_u32(&board->version) != seen.board_version;
}

static void
read_orders(void)
{
	Oid role = GetAuthenticatedUserId();

	/* The postmaster may have loaded the library. */
	seen.order.time = Max(seen.order.time, MyStartTimestamp);

	SpinLockAcquire(&board->mutex);
	seen.board_version = pg_atomic_read_u32(&board->version);
	for (const Order *order = board->orders; order < board->orders + MAX_ORDERS; order++)
		if (order->database == MyDatabaseId && order->time > seen.order.time &&
			(order->role == role || !OidIsValid(order->role)))
			seen.order = *order;
	SpinLockRelease(&board->mutex);
}

static void
read_catalogs(void)
{
	Oid role = GetAuthenticatedUserId();
	uint64 version;
	bool has_extension;

	/* A transaction that takes no new lock would otherwise keep its view of them. */
	AcceptInvalidationMessages();
	version = hwc_defaults_version(role);
	if (version != seen.defaults_version)
	{
		seen.has_lost_preload = hwc_has_lost_preload(role);
		seen.is_switched_off = hwc_is_switched_off_by_stored_default(role);
		seen.defaults_version = version;
	}

	/* A transaction that has written may itself have created the extension, and yet abort. */
	has_extension = OidIsValid(get_extension_oid("hwc", true));
	seen.had_extension |= has_extension && !TransactionIdIsValid(GetTopTransactionIdIfAny());
	seen.has_lost_extension = seen.had_extension && !has_extension;
}

static const char *
current_reason(void)
{
	if (seen.has_lost_extension)
		return "the extension has been dropped";
	if (seen.order.stops || seen.has_lost_preload)
		return "hwc has been disabled since this connection loaded it";

	/* As in a new connection, the client's own choice goes first. */
	if (seen.is_switched_off && hwc_setting_source("hwc.enable") < PGC_S_CLIENT)
		return "hwc.enable has been turned off for this role or database";
	return NULL;
}

static void
catch_up(void)
{
	const char *before = current_reason();
	uint64 transactions = HWC_COMPLETED_TRANSACTIONS;

	read_catalogs();
	if (has_new_orders())
		read_orders();
	seen.transactions = transactions;
	seen.polled_at = hwc_now();
	hwc_may_be_rolled_back = seen.is_stale || seen.is_switched_off || current_reason() != NULL;
	if (current_reason() != before)
		ResetPlanCache();
}

void
hwc_poll_for_rollback(void)
{
	if (has_new_orders() || (seen.transactions != HWC_COMPLETED_TRANSACTIONS &&
							 hwc_now() - seen.polled_at >= POLL_INTERVAL_NS))
		catch_up();
}

const char *
hwc_rollback_reason(void)
{
	if (seen.is_stale)
	{
		/* If that fails, the next poll makes up for it. */
		seen.is_stale = false;
		seen.transactions = 0;
		catch_up();
	}
	return current_reason();
}

/*
 * pg_db_role_setting has no cache whose changes could be heard of.  So the message is a flush of
 * pg_parameter_acl's, which reaches all databases and costs them next to nothing.
 */
void
hwc_announce_new_defaults(void)
{
	CacheInvalidateCatalog(ParameterAclRelationId);
}

static void
on_announcement(Datum arg, int cache, uint32 hash)
{
	if (hash != 0)
		return;
	seen.is_stale = hwc_may_be_rolled_back = true;
	ResetPlanCache();
}

/* A subtransaction's descendants have greater numbers than it has. */
static void
on_subtransaction_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && pending_orders != NIL &&
		   ((PendingOrder *) llast(pending_orders))->subtransaction >= id)
		pending_orders = list_delete_last(pending_orders);
}

/*
 * A transaction reads messages only when it takes a new lock, or is told to catch up.  Core sends
 * this transaction's message too late for that, so here is another.
 */
static void
alert_open_transactions(void)
{
	SharedInvalidationMessage message = {.cat = {.id = SHAREDINVALCATALOG_ID,
												 .dbId = MyDatabaseId,
												 .catId = ParameterAclRelationId}};

	SendSharedInvalidMessages(&message, 1);
	for (int p = 0; p < MaxBackends; p++)
	{
		const PGPROC *process = GetPGProcByNumber(p);
		int pid = process->pid;

		if (pid != 0 && pid != MyProcPid && process->databaseId == MyDatabaseId)
			(void) SendProcSignal(pid, PROCSIG_CATCHUP_INTERRUPT, -1);
	}
}

/*
 * Core sends the invalidation messages after this.  Another connection may commit a prepared
 * transaction, so that leaves no order, and only its changes to the catalogs count.
 */
static void
on_transaction_event(XactEvent event, void *arg)
{
	if (pending_orders == NIL || event == XACT_EVENT_PRE_COMMIT)
		return;
	if (event == XACT_EVENT_COMMIT)
	{
		for (int p = 0; p < list_length(pending_orders); p++)
			post(((PendingOrder *) list_nth(pending_orders, p))->order);
		alert_open_transactions();
	}
	pending_orders = NIL;
}

static void
give_order(Oid role, bool stops)
{
	static bool is_listening;
	MemoryContext caller;
	PendingOrder *pending;

	hwc_announce_new_defaults();
	if (!attach_board())
		return;

	/* Few connections ever give an order, and the others should not pay at each commit. */
	if (!is_listening)
	{
		RegisterSubXactCallback(on_subtransaction_event, NULL);
		RegisterXactCallback(on_transaction_event, NULL);
		is_listening = true;
	}
	caller = MemoryContextSwitchTo(TopTransactionContext);
	pending = palloc(sizeof(PendingOrder));
	*pending = (PendingOrder){.order = {.database = MyDatabaseId, .role = role, .stops = stops},
							  .subtransaction = GetCurrentSubTransactionId()};
	pending_orders = lappend(pending_orders, pending);
	MemoryContextSwitchTo(caller);
}

void
hwc_order_stop(Oid role)
{
	give_order(role, true);
}

void
hwc_order_resumption(Oid role)
{
	give_order(role, false);
}

void
hwc_rollback_init(void)
{
	seen.order.time = GetCurrentTimestamp();
	CacheRegisterSyscacheCallback(PARAMETERACLOID, on_announcement, (Datum) 0);
}
