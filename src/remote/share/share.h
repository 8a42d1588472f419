/*
 * share.h
 *	  A shard's part in a shuffle: the rows that it has to send, and those that it has been sent.
 *
 * A share belongs to the session and the role that began it.  Its rows last until it is ended or
 * begun again, and at most until the transaction ends.  A rollback to a savepoint, which the
 * coordinator uses to undo another reader's error, leaves it alone.
 */
#ifndef HWC_REMOTE_SHARE_SHARE_H
#define HWC_REMOTE_SHARE_SHARE_H

#include "remote/exchange/inbox.h"
#include "remote/exchange/protocol.h"
#include "store/spill/spool.h"

typedef struct HwcShareInput
{
	/* The sources: queries that are still to be run, and the rows of the others */
	List *queries;
	HwcSpool kept;

	HwcInbox *inbox;
	uint64 inbox_reader; /* the number of the reader whose place the inbox is at */

	/* Packets for the coordinator to carry, with their destinations as the senders; or NULL */
	HwcInbox *relayed;
	int relayed_to; /* whose are being fetched, or -1 */
} HwcShareInput;

typedef enum HwcShareState
{
	HWC_SHARE_EMPTY,
	HWC_SHARE_COUNTED, /* its histograms are made */
	HWC_SHARE_SENT
} HwcShareState;

typedef struct HwcShuffleShare
{
	int number;
	Oid role;
	HwcShareState state;
	bool is_busy;		   /* a source is running, which could call any function */
	uint64 generation;	   /* changes whenever its rows are freed */
	MemoryContext context; /* for the setup and the inputs */
	HwcShuffleSetup setup;
	HwcShareInput inputs[HWC_MAX_SHUFFLE_INPUTS];
	HwcShardUsage usage;
} HwcShuffleShare;

/* Does this session have any? */
extern bool hwc_shares_exist(void);

/* NULL if there is none of this number.  The struct lasts until the transaction ends. */
extern HwcShuffleShare *hwc_share_find(int number);

/* Raises an error unless there is one, which has come this far and has such an input. */
extern HwcShuffleShare *hwc_share_get(int number, HwcShareState state, int input);

/* Makes an empty share with this setup, in place of any of the same number. */
extern HwcShuffleShare *hwc_share_begin(int number, StringInfo setup);

/* Frees its rows. */
extern void hwc_share_clear(HwcShuffleShare *share);

/* The memory for each of the stores of an input */
extern Size hwc_share_memory_limit(const HwcShuffleShare *share);

/* Including what its present rows take */
extern HwcShardUsage hwc_share_usage(const HwcShuffleShare *share);

/*
 * Whatever may leave a file or a segment open for a share runs between these two, so that the
 * transaction owns it and not the statement.  An error restores the owner too.
 */
extern struct ResourceOwnerData *hwc_share_enter(void);
extern void hwc_share_leave(struct ResourceOwnerData *caller);

#endif
