/*
 * protocol.h
 *	  The messages between the coordinator of a shuffle and its shards.
 *
 * The coordinator calls these functions on all shards at once, one step after the other:
 *
 *	 hwc_remote_shuffle_begin()   takes a setup, and returns tickets and histograms
 *	 hwc_remote_shuffle_keys()    returns a Bloom filter of an input's keys, if one would pay
 *	 hwc_remote_shuffle_send()    takes orders, sends the rows, and returns a receipt
 *	 hwc_remote_shuffle_fetch()   returns a packet that could not be sent straight to its shard
 *	 hwc_remote_shuffle_deliver() takes such a packet, or one of the coordinator's own rows
 *	 hwc_remote_share()           is the relation that queries then read
 *	 hwc_remote_shuffle_end()     frees the rows
 *	 hwc_remote_shuffle_usage()   returns figures for EXPLAIN
 *
 * Participants are numbered from 0.  As a sender, the coordinator has the number after theirs.
 * Any user can supply a message, so whatever reads one checks it.
 */
#ifndef HWC_REMOTE_EXCHANGE_PROTOCOL_H
#define HWC_REMOTE_EXCHANGE_PROTOCOL_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

#include "codec/layout.h"

#define HWC_MAX_SHUFFLE_INPUTS 2
#define HWC_MAX_PARTICIPANTS 1024
#define HWC_MAX_FILTER_WORDS (4 << 20)

/* The encoding of a sender that has no rows of an input, and sends nothing */
#define HWC_SENDS_NOTHING (-1)

typedef struct HwcInputSetup
{
	int ncolumns;
	HwcColumnType *types;
	List *keys; /* IntList; NIL for a broadcast */
	bool drops_null_keys;
	int *encodings; /* by sender */
	List *queries;	/* this shard's sources, as C strings */
} HwcInputSetup;

typedef struct HwcShuffleSetup
{
	int nparticipants;
	int self;
	uint64 seed;
	int partition_bits;
	bool mixes_majors; /* then binary values travel as text */
	bool is_rerun;	   /* then the usage adds to that of the earlier runs */
	CommandId as_of;   /* for this shard's sources; see client/history.h */
	int ninputs;
	HwcInputSetup inputs[HWC_MAX_SHUFFLE_INPUTS];
} HwcShuffleSetup;

/* Where the rows of a partition go: a participant's number, or one of these. */
typedef enum HwcRoute
{
	HWC_ROUTE_STAY = HWC_MAX_PARTICIPANTS,
	HWC_ROUTE_SPREAD, /* to each in turn */
	HWC_ROUTE_COPY	  /* to all */
} HwcRoute;

/* What to do with the rows of one input */
typedef struct HwcOrders
{
	char **servers; /* by participant */
	char **tickets;
	uint16 *routes; /* by partition; NULL for a broadcast */
	uint64 *filter; /* a Bloom filter of the other input's keys, or NULL */
	uint32 filter_words;
} HwcOrders;

typedef enum HwcCarrier
{
	HWC_CARRIER_NONE, /* the rows stay on their shard */
	HWC_CARRIER_TCP,
	HWC_CARRIER_RDMA,
	HWC_CARRIER_COORDINATOR,
	HWC_CARRIERS
} HwcCarrier;

/* What one shard has sent of an input to another */
typedef struct HwcShipment
{
	int64 rows;
	int64 bytes;
	HwcCarrier carrier;
} HwcShipment;

typedef struct HwcReceipt
{
	HwcShipment *shipments; /* by participant */
	int64 filtered_rows;
	char *obstacle; /* why the coordinator has to carry rows, or an empty string */
} HwcReceipt;

/* Of one shard, over all runs of a shuffle */
typedef struct HwcShardUsage
{
	int64 partition_ns; /* CPU time */
	int64 build_probe_ns;
	int64 disk_bytes;
	int64 spills; /* of the operators that read the share */
} HwcShardUsage;

/* Raises an error unless a part of a message is valid. */
static inline void
hwc_message_require(bool valid)
{
	if (!valid)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("invalid message in an exchange between servers"));
}

/* Strings are in the coordinator's encoding both ways.  The shard, as its server, converts them. */
extern void hwc_message_add_string(StringInfo out, const char *string);
extern char *hwc_message_string_on_coordinator(StringInfo in);

/* The type in which shards hold a column of this one.  That is text unless all servers have it. */
extern HwcColumnType hwc_type_on_shards(HwcColumnType type);

/* Readers allocate in the current memory context, and their results do not refer to the message. */
extern void hwc_setup_write(StringInfo out, const HwcShuffleSetup *setup);
extern HwcShuffleSetup hwc_setup_read(StringInfo in);

extern void hwc_orders_write(StringInfo out, const HwcOrders *orders, const HwcShuffleSetup *setup);
extern HwcOrders hwc_orders_read(StringInfo in, const HwcShuffleSetup *setup, int input);

extern void hwc_receipt_write(StringInfo out, const HwcReceipt *receipt, int nparticipants);
extern HwcReceipt hwc_receipt_read(StringInfo in, int nparticipants);

extern void hwc_usage_write(StringInfo out, HwcShardUsage usage);
extern HwcShardUsage hwc_usage_read(StringInfo in);

#endif
