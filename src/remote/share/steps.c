/*
 * steps.c
 *	  The functions through which a coordinator leads this shard through a shuffle.
 *
 * exchange/protocol.h lists them.  They run with the caller's rights, and any user may call them
 * with any arguments.  A step that fails leaves its share unfit for the next.
 */
#include "postgres.h"

#include "fmgr.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "kernel/hash.h"
#include "remote/exchange/histogram.h"
#include "remote/exchange/row_hash.h"
#include "remote/server/serve.h"
#include "remote/share/scatter.h"
#include "remote/share/source.h"

/* What is made of an input's keys: a histogram, or a Bloom filter */
typedef struct Summary
{
	int input;
	HwcRowHasher *hasher;
	HwcBucket *histogram;
	int partition_bits;
	uint64 *filter;
	uint32 filter_words;
} Summary;

/* A step that runs sources.  It appends to "out". */
typedef void (*Step)(HwcShuffleShare *share, void *argument, StringInfo out);

PG_FUNCTION_INFO_V1(hwc_remote_shuffle_begin);
PG_FUNCTION_INFO_V1(hwc_remote_shuffle_keys);
PG_FUNCTION_INFO_V1(hwc_remote_shuffle_send);
PG_FUNCTION_INFO_V1(hwc_remote_shuffle_fetch);
PG_FUNCTION_INFO_V1(hwc_remote_shuffle_deliver);
PG_FUNCTION_INFO_V1(hwc_remote_shuffle_end);
PG_FUNCTION_INFO_V1(hwc_remote_shuffle_usage);

static bytea *
take_step(HwcShuffleShare *share, Step step, void *argument, HwcShareState next)
{
	StringInfoData out;

	pq_begintypsend(&out);
	share->state = HWC_SHARE_EMPTY;
	PushCopiedSnapshot(GetActiveSnapshot());
	GetActiveSnapshot()->curcid = Min(GetActiveSnapshot()->curcid, share->setup.as_of);
	share->is_busy = true;
	PG_TRY();
	{
		step(share, argument, &out);
	}
	PG_FINALLY();
	{
		share->is_busy = false;
	}
	PG_END_TRY();
	PopActiveSnapshot();
	share->state = next;
	return pq_endtypsend(&out);
}

static void
summarize_batch(void *argument, const HwcBatch *batch)
{
	Summary *summary = argument;
	const HwcRowNumber *rows;
	const uint32 *hashes;
	int n = hwc_row_hash(summary->hasher, batch, &rows, &hashes);

	if (summary->histogram)
		hwc_histogram_count(summary->histogram, summary->partition_bits, hashes, n);
	else
		hwc_bloom_add(summary->filter, summary->filter_words, hashes, n);
}

static void
summarize(HwcShuffleShare *share, Summary *summary)
{
	summary->hasher = hwc_row_hasher_create(&share->setup, summary->input);
	hwc_sources_read_keys(share, summary->input, summarize_batch, summary);
}

static void
make_histograms(HwcShuffleShare *share, void *argument, StringInfo out)
{
	int bits = share->setup.partition_bits;

	pq_sendint64(out, get_hash_memory_limit());
	for (int i = 0; i < share->setup.ninputs; i++)
	{
		Summary summary = {.input = i, .partition_bits = bits};

		pq_sendstring(out, hwc_inbox_ticket(share->inputs[i].inbox));
		if (share->setup.inputs[i].keys == NIL)
			continue;
		summary.histogram = hwc_histogram_create(bits);
		summarize(share, &summary);
		hwc_histogram_write(out, summary.histogram, bits);
	}
}

/* hwc_remote_shuffle_begin(shuffle, setup) replaces any share of that number. */
Datum
hwc_remote_shuffle_begin(PG_FUNCTION_ARGS)
{
	StringInfoData setup = hwc_message_of(PG_GETARG_BYTEA_PP(1));
	HwcShuffleShare *share = hwc_share_begin(PG_GETARG_INT32(0), &setup);

	PG_RETURN_BYTEA_P(take_step(share, make_histograms, NULL, HWC_SHARE_COUNTED));
}

static void
make_filter(HwcShuffleShare *share, void *argument, StringInfo out)
{
	Summary *summary = argument;
	Size size = sizeof(uint64) * summary->filter_words;

	summary->filter = palloc0(size);
	summarize(share, summary);
	pq_sendbytes(out, (char *) summary->filter, (int) size);
}

/* hwc_remote_shuffle_keys(shuffle, input, words) */
Datum
hwc_remote_shuffle_keys(PG_FUNCTION_ARGS)
{
	Summary summary = {.input = PG_GETARG_INT32(1), .filter_words = PG_GETARG_UINT32(2)};
	HwcShuffleShare *share = hwc_share_get(PG_GETARG_INT32(0), HWC_SHARE_COUNTED, summary.input);

	hwc_message_require(share->setup.inputs[summary.input].keys != NIL &&
						summary.filter_words > 0 && summary.filter_words <= HWC_MAX_FILTER_WORDS);
	PG_RETURN_BYTEA_P(take_step(share, make_filter, &summary, HWC_SHARE_COUNTED));
}

static void
send_rows(HwcShuffleShare *share, void *argument, StringInfo out)
{
	const HwcOrders *orders = argument;

	for (int i = 0; i < share->setup.ninputs; i++)
	{
		HwcReceipt receipt = hwc_scatter_input(share, i, &orders[i]);

		hwc_receipt_write(out, &receipt, share->setup.nparticipants);
	}
}

/* hwc_remote_shuffle_send(shuffle, orders) */
Datum
hwc_remote_shuffle_send(PG_FUNCTION_ARGS)
{
	StringInfoData message = hwc_message_of(PG_GETARG_BYTEA_PP(1));
	HwcShuffleShare *share = hwc_share_get(PG_GETARG_INT32(0), HWC_SHARE_COUNTED, 0);
	HwcOrders orders[HWC_MAX_SHUFFLE_INPUTS];

	for (int i = 0; i < share->setup.ninputs; i++)
		orders[i] = hwc_orders_read(&message, &share->setup, i);
	pq_getmsgend(&message);
	PG_RETURN_BYTEA_P(take_step(share, send_rows, orders, HWC_SHARE_SENT));
}

/* hwc_remote_shuffle_fetch(shuffle, input, destination) returns NULL after the last packet. */
Datum
hwc_remote_shuffle_fetch(PG_FUNCTION_ARGS)
{
	HwcShuffleShare *share = hwc_share_get(PG_GETARG_INT32(0), HWC_SHARE_SENT, PG_GETARG_INT32(1));
	HwcShareInput *input = &share->inputs[PG_GETARG_INT32(1)];
	int to = PG_GETARG_INT32(2);
	StringInfoData result;
	const char *packet;
	bool found;
	int size;

	hwc_message_require(input->relayed != NULL && to >= 0 && to < share->setup.nparticipants);
	if (input->relayed_to != to)
		hwc_inbox_open(input->relayed, to);
	input->relayed_to = to;
	found = hwc_inbox_next(input->relayed, &packet, &size);
	if (!found)
		PG_RETURN_NULL();

	result = hwc_packet_create(size);
	appendBinaryStringInfo(&result, packet, size);
	PG_RETURN_BYTEA_P(hwc_packet_send(&result, 0));
}

/* hwc_remote_shuffle_deliver(shuffle, input, sender, packet, request) */
Datum
hwc_remote_shuffle_deliver(PG_FUNCTION_ARGS)
{
	StringInfoData packet = hwc_packet_receive(PG_GETARG_BYTEA_PP(3), PG_GETARG_INT64(4));
	HwcShuffleShare *share = hwc_share_get(PG_GETARG_INT32(0), HWC_SHARE_SENT, PG_GETARG_INT32(1));
	HwcShareInput *input = &share->inputs[PG_GETARG_INT32(1)];
	int sender = PG_GETARG_INT32(2);

	hwc_message_require(sender >= 0 && sender <= share->setup.nparticipants && packet.len > 0 &&
						input->inbox_reader == 0);
	hwc_inbox_deliver(input->inbox, sender, packet.data, packet.len);
	PG_RETURN_VOID();
}

Datum
hwc_remote_shuffle_end(PG_FUNCTION_ARGS)
{
	HwcShuffleShare *share = hwc_share_find(PG_GETARG_INT32(0));

	if (share)
		hwc_share_clear(share);
	PG_RETURN_VOID();
}

Datum
hwc_remote_shuffle_usage(PG_FUNCTION_ARGS)
{
	const HwcShuffleShare *share = hwc_share_find(PG_GETARG_INT32(0));
	StringInfoData out;

	pq_begintypsend(&out);
	hwc_usage_write(&out, share ? hwc_share_usage(share) : (HwcShardUsage){0});
	PG_RETURN_BYTEA_P(pq_endtypsend(&out));
}
