/*
 * queue.c
 *	  Turns a batch into a message, and back.
 *
 * A message is a Header and then each column, as store/spill/serialize.h writes it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "exchange/queue.h"
#include "store/spill/serialize.h"

/* Core refuses a message of a gigabyte.  A batch that is this large is sent in halves. */
#define MAX_MESSAGE_BYTES ((Size) 4 << 20)

typedef struct Header
{
	uint32 nrows;
	uint32 offsets[FLEXIBLE_ARRAY_MEMBER]; /* of the columns in the message */
} Header;

void
hwc_queue_init(HwcBatchQueue *queue, int ncolumns, const HwcStorage *types)
{
	*queue = (HwcBatchQueue){.ncolumns = ncolumns,
							 .types = types,
							 .batch.columns = palloc0(sizeof(HwcColumn) * ncolumns)};
	hwc_scratch_init(&queue->scratch);
}

static bool
send_rows(HwcBatchQueue *queue, const HwcBatch *batch, int first, int n, bool flush)
{
	HwcScratch *scratch = &queue->scratch;
	Size header_size = MAXALIGN(offsetof(Header, offsets) + sizeof(uint32) * queue->ncolumns);
	Size size = header_size;
	HwcSerializer **serializers;
	Header *header;
	char *message;

	hwc_scratch_reset(scratch);
	serializers = hwc_scratch_array(scratch, HwcSerializer *, queue->ncolumns);
	header = hwc_scratch_alloc(scratch, header_size);
	header->nrows = n;
	for (int c = 0; c < queue->ncolumns; c++)
	{
		HwcColumn column = batch->columns[c];
		Size column_size;

		if (n < batch->nrows)
			column = hwc_column_gather(&column, hwc_all_rows + first, n, scratch);
		serializers[c] = hwc_serializer_create(column, queue->types[c], n, &column_size, scratch);
		header->offsets[c] = (uint32) size;
		size += column_size;
	}
	if (size > MAX_MESSAGE_BYTES && n > 1)
		return send_rows(queue, batch, first, n / 2, flush) &&
			   send_rows(queue, batch, first + n / 2, n - n / 2, flush);

	message = memcpy(hwc_scratch_alloc(scratch, size), header, header_size);
	for (int c = 0; c < queue->ncolumns; c++)
		hwc_serialize_column(serializers[c], message + header->offsets[c]);
	return shm_mq_send(queue->handle, size, message, false, flush) == SHM_MQ_SUCCESS;
}

bool
hwc_queue_send(HwcBatchQueue *queue, const HwcBatch *batch, bool flush)
{
	return send_rows(queue, batch, 0, batch->nrows, flush);
}

HwcBatch *
hwc_queue_receive(HwcBatchQueue *queue, bool wait)
{
	HwcBatch *batch = &queue->batch;
	Size size;
	void *message;
	shm_mq_result result = shm_mq_receive(queue->handle, &size, &message, !wait);
	const Header *header;

	if (result == SHM_MQ_DETACHED)
		hwc_queue_detach(queue);
	if (result != SHM_MQ_SUCCESS)
		return NULL;

	header = message;
	hwc_scratch_reset(&queue->scratch);
	batch->nrows = (int) header->nrows;
	for (int c = 0; c < queue->ncolumns; c++)
		batch->columns[c] = hwc_deserialize_column((char *) message + header->offsets[c],
												   queue->types[c], batch->nrows, &queue->scratch);
	return batch;
}

void
hwc_queue_detach(HwcBatchQueue *queue)
{
	if (queue->handle != NULL)
		shm_mq_detach(queue->handle);
	queue->handle = NULL;
}
