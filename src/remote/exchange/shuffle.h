/*
 * shuffle.h
 *	  The coordinator's state of a shuffle, for the files behind coordinator.h.
 */
#ifndef HWC_REMOTE_EXCHANGE_SHUFFLE_H
#define HWC_REMOTE_EXCHANGE_SHUFFLE_H

#include "remote/client/connection.h"
#include "remote/exchange/coordinator.h"
#include "remote/exchange/protocol.h"

typedef struct HwcParticipant
{
	HwcReader reader; /* joined from a run until the shuffle's end */
	Oid server;
	char *name;
	char *schema; /* hwc's, quoted; NULL before the first run */

	/* Its share of each input in the last run */
	double rows[HWC_MAX_SHUFFLE_INPUTS];
	double keys[HWC_MAX_SHUFFLE_INPUTS];
} HwcParticipant;

struct HwcShuffle
{
	MemoryContext context;
	MemoryContextCallback on_reset;
	int number; /* the shards know it by this */
	Oid user;
	int nparticipants;
	HwcParticipant *participants;
	HwcShuffleFigures figures;
};

/* calls.c.  A call of hwc_remote_shuffle_NAME().  "more" is SQL for the other arguments. */
extern char *hwc_shuffle_call_sql(const HwcShuffle *shuffle, int participant, const char *name,
								  const char *more);

/* Sends such a call.  If there is a message, that is $1. */
extern void hwc_shuffle_call(HwcShuffle *shuffle, int participant, const char *name,
							 const char *more, const StringInfoData *message);

/* Waits until all have answered their calls, or one has failed, which raises its error. */
extern void hwc_shuffle_await_all(HwcShuffle *shuffle);

/* The result of the participant's next call.  It lasts until the next; "data" is NULL for NULL. */
extern StringInfoData hwc_shuffle_answer(HwcShuffle *shuffle, int participant);

/* relay.c.  Carries the packets that a shard could not send to another. */
extern void hwc_shuffle_relay(HwcShuffle *shuffle, int input, int from, int to);

/* Sends the coordinator's own rows to everybody. */
extern void hwc_shuffle_send_local(HwcShuffle *shuffle, const HwcShuffleSetup *setup, int input,
								   const HwcShuffleInput *rows);

#endif
