/*
 * relay.c
 *	  Delivers packets from the coordinator: of its own rows, and those that it carries for a shard.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "codec/pinning.h"
#include "remote/exchange/packer.h"
#include "remote/exchange/shuffle.h"

/* The packets of one sender and input, on their way to one participant */
typedef struct Delivery
{
	HwcShuffle *shuffle;
	int to;
	char *sql;
	int unanswered;
} Delivery;

static Delivery
start_delivery(HwcShuffle *shuffle, int input, int from, int to)
{
	return (Delivery){.shuffle = shuffle,
					  .to = to,
					  .sql = hwc_shuffle_call_sql(shuffle, to, "deliver",
												  psprintf(", %d, %d, $1, $2", input, from))};
}

static void
await_answers(Delivery *delivery, int unanswered)
{
	for (; delivery->unanswered > unanswered; delivery->unanswered--)
		hwc_shuffle_answer(delivery->shuffle, delivery->to);
}

static void
deliver(Delivery *delivery, const char *packet, int size)
{
	HwcReader *reader = &delivery->shuffle->participants[delivery->to].reader;

	await_answers(delivery, reader->connection->queue_depth - 1);
	hwc_reader_send_packet(reader, delivery->sql, packet, size);
	delivery->unanswered++;
	delivery->shuffle->figures.coordinator_bytes += size;
}

void
hwc_shuffle_relay(HwcShuffle *shuffle, int input, int from, int to)
{
	Delivery delivery = start_delivery(shuffle, input, from, to);
	char *arguments = psprintf(", %d, %d", input, to);
	StringInfoData packet;

	hwc_shuffle_call(shuffle, from, "fetch", arguments, NULL);
	while ((packet = hwc_shuffle_answer(shuffle, from)).data != NULL)
	{
		hwc_shuffle_call(shuffle, from, "fetch", arguments, NULL);
		deliver(&delivery, packet.data, packet.len);
	}
	await_answers(&delivery, 0);
}

static void
deliver_to_all(void *argument, const char *packet, int size)
{
	Delivery *deliveries = argument;

	for (int p = 0; p < deliveries->shuffle->nparticipants; p++)
		deliver(&deliveries[p], packet, size);
}

static bool
writes_text(const HwcResultWriter *writer)
{
	for (int c = 0; c < writer->ncolumns; c++)
		if (writer->columns[c].layout == HWC_LAYOUT_TEXT)
			return true;
	return false;
}

/* Without a batch, this finishes.  The rows themselves are computed under the user's settings. */
static void
pack(HwcPacker *packer, const HwcBatch *batch)
{
	int level = writes_text(packer->writer) ? hwc_pin_output_settings() : 0;

	if (batch)
		hwc_packer_add(packer, batch);
	else
		hwc_packer_finish(packer);
	if (level > 0)
		AtEOXact_GUC(true, level);
}

void
hwc_shuffle_send_local(HwcShuffle *shuffle, const HwcShuffleSetup *setup, int input,
					   const HwcShuffleInput *rows)
{
	int n = shuffle->nparticipants;
	Delivery *deliveries = palloc(sizeof(Delivery) * n);
	HwcColumnType *types = palloc(sizeof(HwcColumnType) * rows->desc->natts);
	HwcPacker packer = {
		.ship = deliver_to_all, .argument = deliveries, .packet_size = HWC_MAX_MESSAGE_SIZE};
	const HwcBatch *batch;

	for (int p = 0; p < n; p++)
	{
		deliveries[p] = start_delivery(shuffle, input, n, p);
		packer.packet_size = Min(packer.packet_size,
								 shuffle->participants[p].reader.connection->options.message_size);
	}
	for (int c = 0; c < rows->desc->natts; c++)
		types[c] = (HwcColumnType){.type = TupleDescAttr(rows->desc, c)->atttypid,
								   .typmod = TupleDescAttr(rows->desc, c)->atttypmod};
	hwc_packer_init(&packer, types, setup, input);
	do
	{
		/* The plan that makes the rows outlives this run's memory. */
		MemoryContext run = MemoryContextSwitchTo(shuffle->context);

		batch = rows->next_local(rows->argument);
		MemoryContextSwitchTo(run);
		pack(&packer, batch);
	} while (batch != NULL);

	for (int p = 0; p < n; p++)
	{
		await_answers(&deliveries[p], 0);
		shuffle->participants[p].rows[input] += (double) packer.writer->rows;
		shuffle->figures.shards[p].rows += (int64) packer.writer->rows;
	}
}
