/*
 * share.c
 *	  Keeps this session's shares, in the transaction's memory.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "remote/share/share.h"

static List *shares;
static uint64 last_generation;

bool
hwc_shares_exist(void)
{
	return shares != NIL;
}

ResourceOwner
hwc_share_enter(void)
{
	ResourceOwner caller = CurrentResourceOwner;

	CurrentResourceOwner = TopTransactionResourceOwner;
	return caller;
}

void
hwc_share_leave(ResourceOwner caller)
{
	CurrentResourceOwner = caller;
}

Size
hwc_share_memory_limit(const HwcShuffleShare *share)
{
	return get_hash_memory_limit() / share->setup.ninputs;
}

HwcShardUsage
hwc_share_usage(const HwcShuffleShare *share)
{
	HwcShardUsage usage = share->usage;

	for (int i = 0; i < HWC_MAX_SHUFFLE_INPUTS; i++)
	{
		const HwcShareInput *input = &share->inputs[i];

		usage.disk_bytes += input->inbox ? hwc_inbox_bytes_on_disk(input->inbox) : 0;
		usage.disk_bytes += input->relayed ? hwc_inbox_bytes_on_disk(input->relayed) : 0;
	}
	return usage;
}

static void
require_idle(const HwcShuffleShare *share)
{
	if (share->is_busy)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("exchange %d is running one of its queries", share->number));
}

void
hwc_share_clear(HwcShuffleShare *share)
{
	require_idle(share);
	share->state = HWC_SHARE_EMPTY;
	share->generation = ++last_generation;
	share->usage = hwc_share_usage(share);
	for (int i = 0; i < HWC_MAX_SHUFFLE_INPUTS; i++)
	{
		if (share->inputs[i].kept.context != NULL)
			hwc_spool_clear(&share->inputs[i].kept);
		share->inputs[i] = (HwcShareInput){0};
	}
	MemoryContextReset(share->context);
}

/* After an error, the transaction's owner closes the files that a share may have half written. */
static void
on_transaction_event(XactEvent event, void *argument)
{
	ListCell *cell;

	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		foreach(cell, shares)
			hwc_share_clear(lfirst(cell));
	else
	{
		List *ended = shares;

		shares = NIL;
		foreach(cell, ended)
			MemoryContextDelete(((HwcShuffleShare *) lfirst(cell))->context);
	}
}

HwcShuffleShare *
hwc_share_find(int number)
{
	ListCell *cell;

	foreach(cell, shares)
	{
		HwcShuffleShare *share = lfirst(cell);

		if (share->number == number && share->role == GetUserId())
			return share;
	}
	return NULL;
}

HwcShuffleShare *
hwc_share_get(int number, HwcShareState state, int input)
{
	HwcShuffleShare *share = hwc_share_find(number);

	if (share == NULL || share->state == HWC_SHARE_EMPTY)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("this transaction has no exchange %d", number));
	require_idle(share);
	if (share->state != state)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("exchange %d is at another step", number));
	if (input < 0 || input >= share->setup.ninputs)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("exchange %d has no input %d", number, input));
	return share;
}

static HwcShuffleShare *
create(int number)
{
	static bool registered = false;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	HwcShuffleShare *share = palloc0(sizeof(HwcShuffleShare));

	if (!registered)
		RegisterXactCallback(on_transaction_event, NULL);
	registered = true;
	share->number = number;
	share->role = GetUserId();
	share->context =
		AllocSetContextCreate(TopTransactionContext, "hwc share", ALLOCSET_DEFAULT_SIZES);
	shares = lappend(shares, share);
	MemoryContextSwitchTo(caller);
	return share;
}

static void
begin_input(HwcShuffleShare *share, int number)
{
	const HwcInputSetup *setup = &share->setup.inputs[number];
	HwcShareInput *input = &share->inputs[number];
	HwcStorage *types = palloc(sizeof(HwcStorage) * setup->ncolumns);

	for (int c = 0; c < setup->ncolumns; c++)
		types[c] = hwc_storage_of(setup->types[c].type);
	hwc_spool_init(&input->kept, hwc_share_memory_limit(share));
	input->kept.types = types;
	input->kept.ncolumns = setup->ncolumns;
	input->kept.rewindable = true;
	input->queries = setup->queries;
	input->relayed_to = -1;
	input->inbox = hwc_inbox_create(share->setup.nparticipants + 1, hwc_share_memory_limit(share));
}

HwcShuffleShare *
hwc_share_begin(int number, StringInfo setup)
{
	HwcShuffleShare *share = hwc_share_find(number);
	MemoryContext caller;
	ResourceOwner owner;

	if (share == NULL)
		share = create(number);
	hwc_share_clear(share);

	caller = MemoryContextSwitchTo(share->context);
	share->setup = hwc_setup_read(setup);
	if (!share->setup.is_rerun)
		share->usage = (HwcShardUsage){0};
	owner = hwc_share_enter();
	for (int i = 0; i < share->setup.ninputs; i++)
		begin_input(share, i);
	hwc_share_leave(owner);
	MemoryContextSwitchTo(caller);
	return share;
}
