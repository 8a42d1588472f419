/*
 * command_id.c
 *	  Moves on to an unused command ID before parallel mode.
 *
 * A stable function may call a volatile one, which increments the command counter.  In parallel
 * mode that is an error if the current ID has been used, as it has under an INSERT or a CREATE
 * TABLE AS.  Otherwise it does nothing.  So the counter is incremented beforehand, as any volatile
 * function might have done.  The statement keeps its snapshot, and writes under its own ID.
 */
#include "postgres.h"

#include "access/xact.h"

#include "node/command_id.h"

/* No other receiver starts between the saving of this and its call. */
static void (*receivers_startup)(DestReceiver *, int, TupleDesc);

void
hwc_leave_used_command_id(void)
{
	if (!IsInParallelMode())
		CommandCounterIncrement();
}

static void
start_receiver(DestReceiver *receiver, int operation, TupleDesc desc)
{
	receiver->rStartup = receivers_startup;
	receiver->rStartup(receiver, operation, desc);
	hwc_leave_used_command_id();
}

/* A receiver that fills a table takes its ID only when it starts. */
void
hwc_leave_command_id_of(DestReceiver *receiver)
{
	if (receiver->mydest != DestIntoRel && receiver->mydest != DestTransientRel)
		hwc_leave_used_command_id();
	else
	{
		receivers_startup = receiver->rStartup;
		receiver->rStartup = start_receiver;
	}
}
