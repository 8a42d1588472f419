/*
 * exchange.c
 *	  Packs batches into partitions for a transport, and unpacks what that delivers.
 */
#include "postgres.h"

#include <math.h>

#include "utils/memutils.h"

#include "exchange/exchange.h"
#include "kernel/hash.h"

/* A reader's work on a partition of this size stays in the second-level cache. */
#define GOOD_PARTITION_BYTES (256 << 10)

/* With so many for each, the participants end at about the same time. */
#define MIN_PARTITIONS_EACH 8
#define MAX_PARTITIONS 512

/* Smaller buffers make short batches for the reader, and larger ones leave the writer's cache. */
#define MIN_BUFFER ((Size) 4 << 10)
#define MAX_BUFFER ((Size) 32 << 10)
#define BUFFERS_SHARE_OF_LIMIT 2

/* No spill is ever this deep, so a reader that spills a partition again divides it evenly. */
#define HASH_DEPTH 255

Size
hwc_exchange_buffer_bytes(int npartitions, Size limit)
{
	return Min(npartitions * MAX_BUFFER, limit / BUFFERS_SHARE_OF_LIMIT);
}

int
hwc_exchange_fanout(double bytes, int participants, Size limit)
{
	double wanted = fmax(bytes / fmin(GOOD_PARTITION_BYTES, (double) limit / 4),
						 MIN_PARTITIONS_EACH * participants);
	Size affordable = Min(limit / BUFFERS_SHARE_OF_LIMIT / MIN_BUFFER, MAX_PARTITIONS);

	return (int) fmax(fmin(wanted, (double) affordable), 2);
}

HwcExchange *
hwc_exchange_create(HwcTransport *transport, const HwcRowLayout *layout, Size limit)
{
	HwcExchange *exchange = palloc(sizeof(HwcExchange));

	Assert(layout->shared);
	*exchange =
		(HwcExchange){.transport = transport,
					  .layout = layout,
					  .buffer_bytes = hwc_exchange_buffer_bytes(transport->npartitions, limit),
					  .buffers = hwc_buffer_create()};
	hwc_scratch_init(&exchange->scratch);
	return exchange;
}

bool
hwc_exchange_begin_sending(HwcExchange *exchange)
{
	HwcTransport *transport = exchange->transport;
	MemoryContext caller;

	if (!transport->methods->join(transport))
		return false;
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(exchange));
	exchange->partitioner = hwc_partitioner_create(exchange->layout, transport->npartitions,
												   exchange->buffers, exchange->buffer_bytes);
	MemoryContextSwitchTo(caller);
	return true;
}

void
hwc_exchange_send(HwcExchange *exchange, const HwcHashedBatch *batch, const uint16 *partitions)
{
	HwcTransport *transport = exchange->transport;
	uint16 *targets = exchange->partitioner->targets;
	uint32 npartitions = transport->npartitions;
	int partition;
	HwcRun rows;

	if (partitions != NULL)
		memcpy(targets, partitions, sizeof(uint16) * batch->nrows);
	else
		for (int i = 0; i < batch->nrows; i++)
			targets[i] = (uint16) hwc_hash_to_spill(batch->hashes[i], HASH_DEPTH, npartitions);

	hwc_partitioner_feed(exchange->partitioner, batch, hwc_all_rows, batch->nrows);
	while ((partition = hwc_partitioner_absorb(exchange->partitioner, &rows)) >= 0)
		transport->methods->send(transport, partition, rows);
}

void
hwc_exchange_end_sending(HwcExchange *exchange)
{
	HwcTransport *transport = exchange->transport;
	int partition;
	HwcRun rows;

	while ((partition = hwc_partitioner_drain(exchange->partitioner, &rows)) >= 0)
		transport->methods->send(transport, partition, rows);
	hwc_partitioner_free(exchange->partitioner);
	exchange->partitioner = NULL;
	hwc_buffer_release(exchange->buffers);
	transport->methods->finish(transport);
}

void
hwc_exchange_open(HwcExchange *exchange, int partition)
{
	exchange->unread = (HwcRun){0};
	exchange->transport->methods->open(exchange->transport, partition);
}

HwcHashedBatch *
hwc_exchange_receive(HwcExchange *exchange)
{
	HwcTransport *transport = exchange->transport;

	if (exchange->unread.start == exchange->unread.end &&
		!transport->methods->receive(transport, &exchange->unread))
		return NULL;
	return hwc_hashed_decode(exchange->layout, &exchange->unread, &exchange->scratch);
}
