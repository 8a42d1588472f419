/*
 * shared.c
 *	  Carries partitions through dynamic shared memory, and through shared files once that is full.
 *
 * Each sender has an outbox, with a list of blocks and a stream on disk for each partition.  Only
 * the sender writes to it, and only before the barrier, so it needs no lock.  A reader goes through
 * its partition in every outbox.  Blocks are cut from slabs of a pool, which keeps them after their
 * sender has exited.
 *
 * The barrier has two phases, SENDING and READING.  A process is attached only while it sends, so
 * it does not matter how many workers start, or when.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "storage/barrier.h"
#include "storage/sharedfileset.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "exchange/shared.h"
#include "machine/buffer.h"
#include "store/spill/stream.h"

#define SENDING 0

/* A sender's slabs double in size, so that a small exchange stays small.  Then they are huge. */
#define MIN_SLAB_BYTES ((Size) 16 << 10)
#define MAX_SMALL_SLAB_BYTES ((Size) 64 << 10)

/* Its rows follow. */
typedef struct BlockHeader
{
	HwcPoolRef next;
	Size size;
} BlockHeader;

typedef struct Sent
{
	HwcPoolRef blocks;
	HwcStream stream;
} Sent;

struct HwcSharedPartitions
{
	int nprocesses;
	int npartitions;
	HwcSharedPool own_pool;
	ptrdiff_t pool_offset; /* from here to that one, or to the one that is used instead */
	dsm_handle segment;
	SharedFileSet files;
	Barrier barrier;
	pg_atomic_uint32 next_partition;

	/* By process, the leader first: a Sent for each partition.  Invalid unless it has joined. */
	dsa_pointer outboxes[FLEXIBLE_ARRAY_MEMBER];
};

typedef struct SharedTransport
{
	HwcTransport transport;
	HwcSharedPartitions *shared;
	dsa_area *area;
	HwcPool *pool;
	int nprocesses;
	HwcSpillFile **files; /* by process; NULL until needed */

	/* Sending */
	Sent *sent;
	HwcPoolRef unused; /* the rest of the latest slab */
	Size unused_bytes;
	Size slab_bytes;
	bool memory_is_full;

	/* Reading */
	int partition;
	int next_sender;
	HwcPoolRef next_block;
	HwcStreamReader stream; /* without a file if the sender has spilled none of the partition */
	HwcBuffer *extent;
} SharedTransport;

Size
hwc_shared_partitions_size(int nworkers)
{
	return offsetof(HwcSharedPartitions, outboxes) + sizeof(dsa_pointer) * (nworkers + 1);
}

static void
start_over(HwcSharedPartitions *shared)
{
	BarrierInit(&shared->barrier, 0);
	pg_atomic_init_u32(&shared->next_partition, 0);
	memset(shared->outboxes, 0, sizeof(dsa_pointer) * shared->nprocesses);
}

static HwcSharedPool *
pool_of(HwcSharedPartitions *shared)
{
	return (HwcSharedPool *) ((char *) shared + shared->pool_offset);
}

void
hwc_shared_partitions_init_in(HwcSharedPartitions *shared, dsm_segment *segment, int nworkers,
							  int npartitions, HwcSharedPool *pool)
{
	shared->nprocesses = nworkers + 1;
	shared->npartitions = npartitions;
	shared->pool_offset = (char *) pool - (char *) shared;
	shared->segment = dsm_segment_handle(segment);
	SharedFileSetInit(&shared->files, segment);
	start_over(shared);
}

void
hwc_shared_partitions_init(HwcSharedPartitions *shared, dsm_segment *segment, int nworkers,
						   int npartitions, Size memory)
{
	hwc_pool_init(&shared->own_pool, (uint64) memory * (nworkers + 1), segment);
	hwc_shared_partitions_init_in(shared, segment, nworkers, npartitions, &shared->own_pool);
}

void
hwc_shared_partitions_attach(HwcSharedPartitions *shared)
{
	SharedFileSetAttach(&shared->files, dsm_find_mapping(shared->segment));
}

void
hwc_shared_partitions_reset(HwcSharedPartitions *shared, dsa_area *area)
{
	for (int process = 0; process < shared->nprocesses; process++)
		if (DsaPointerIsValid(shared->outboxes[process]))
			dsa_free(area, shared->outboxes[process]);
	if (pool_of(shared) == &shared->own_pool)
		hwc_pool_reset(&shared->own_pool);
	SharedFileSetDeleteAll(&shared->files);
	start_over(shared);
}

static int
own_number(void)
{
	return ParallelWorkerNumber + 1;
}

/* A sender creates its own file, and reads it later through the same handle. */
static HwcSpillFile *
file_of(SharedTransport *self, int process)
{
	FileSet *files = &self->shared->files.fs;
	MemoryContext caller;
	char name[NAMEDATALEN];

	if (self->files[process] != NULL)
		return self->files[process];
	snprintf(name, sizeof(name), "%d", process);
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(self));
	self->files[process] = process == own_number() ? hwc_spill_file_create_shared(files, name)
												   : hwc_spill_file_open(files, name);
	MemoryContextSwitchTo(caller);
	return self->files[process];
}

static bool
join(HwcTransport *transport)
{
	SharedTransport *self = (SharedTransport *) transport;
	dsa_pointer *outbox = &self->shared->outboxes[own_number()];

	if (BarrierAttach(&self->shared->barrier) != SENDING)
	{
		BarrierDetach(&self->shared->barrier);
		return false;
	}
	*outbox = dsa_allocate0(self->area, sizeof(Sent) * transport->npartitions);
	self->sent = dsa_get_address(self->area, *outbox);
	return true;
}

/* Makes room for a block of this size, if the limits allow. */
static bool
add_slab(SharedTransport *self, Size needed)
{
	Size size = Max(self->slab_bytes, needed);
	HwcPoolRef slab;

	/* What is left of a small limit may have no room for a huge page. */
	while ((slab = hwc_pool_allocate(self->pool, size)) == 0 && size / 2 >= needed)
		size /= 2;
	if (slab == 0)
		return false;

	self->unused = slab;
	self->unused_bytes = size;
	self->slab_bytes = size < MAX_SMALL_SLAB_BYTES ? 2 * size : HWC_HUGE_PAGE;
	self->transport.bytes_in_memory += (int64) size;
	return true;
}

static void
send_rows(HwcTransport *transport, int partition, HwcRun rows)
{
	SharedTransport *self = (SharedTransport *) transport;
	Sent *sent = &self->sent[partition];
	Size size = rows.end - rows.start;
	Size needed = sizeof(BlockHeader) + MAXALIGN(size);
	BlockHeader *block;

	if (needed > self->unused_bytes && (self->memory_is_full || !add_slab(self, needed)))
	{
		self->memory_is_full = true;
		hwc_stream_append(file_of(self, own_number()), &sent->stream, rows.start, size);
		transport->bytes_on_disk += (int64) size;
		return;
	}
	block = hwc_pool_address(self->pool, self->unused);
	*block = (BlockHeader){.next = sent->blocks, .size = size};
	memcpy(block + 1, rows.start, size);
	sent->blocks = self->unused;
	self->unused += needed;
	self->unused_bytes -= needed;
}

static void
finish(HwcTransport *transport)
{
	Barrier *barrier = &((SharedTransport *) transport)->shared->barrier;

	BarrierArriveAndWait(barrier, WAIT_EVENT_HASH_BUILD_HASH_OUTER);
	BarrierDetach(barrier);
}

static int
claim(HwcTransport *transport)
{
	HwcSharedPartitions *shared = ((SharedTransport *) transport)->shared;
	uint32 partition = pg_atomic_fetch_add_u32(&shared->next_partition, 1);

	return partition < (uint32) transport->npartitions ? (int) partition : HWC_NO_PARTITION;
}

static void
open_partition(HwcTransport *transport, int partition)
{
	SharedTransport *self = (SharedTransport *) transport;

	self->partition = partition;
	self->next_sender = 0;
	self->next_block = 0;
	self->stream = (HwcStreamReader){0};
}

static void
turn_to_sender(SharedTransport *self, int process)
{
	dsa_pointer partitions = self->shared->outboxes[process];
	const Sent *sent;

	self->stream = (HwcStreamReader){0};
	if (!DsaPointerIsValid(partitions))
		return;
	sent = (const Sent *) dsa_get_address(self->area, partitions) + self->partition;
	self->next_block = sent->blocks;
	if (hwc_stream_length(&sent->stream) > 0)
		self->stream = (HwcStreamReader){.file = file_of(self, process), .stream = &sent->stream};
}

static HwcRun
take_block(SharedTransport *self)
{
	BlockHeader *block = hwc_pool_address(self->pool, self->next_block);
	char *rows = (char *) (block + 1);

	self->next_block = block->next;
	return (HwcRun){rows, rows + block->size};
}

/* Each extent holds the rows of one send(). */
static HwcRun
read_extent(SharedTransport *self)
{
	HwcBuffer *extent = self->extent;
	Size size = hwc_stream_contiguous(&self->stream);

	hwc_buffer_reserve(extent, size + HWC_STREAM_SLACK);
	hwc_stream_read(&self->stream, extent->data, size, extent->size);
	return (HwcRun){extent->data, extent->data + size};
}

static bool
receive(HwcTransport *transport, HwcRun *rows)
{
	SharedTransport *self = (SharedTransport *) transport;

	while (self->next_block == 0 &&
		   (self->stream.file == NULL || hwc_stream_remaining(&self->stream) == 0))
	{
		if (self->next_sender == self->shared->nprocesses)
			return false;
		turn_to_sender(self, self->next_sender++);
	}
	*rows = self->next_block != 0 ? take_block(self) : read_extent(self);
	return true;
}

static const HwcTransportMethods methods = {
	.join = join,
	.send = send_rows,
	.finish = finish,
	.claim = claim,
	.open = open_partition,
	.receive = receive,
};

HwcTransport *
hwc_shared_transport_create(HwcSharedPartitions *shared, dsa_area *area)
{
	SharedTransport *self = palloc(sizeof(SharedTransport));

	*self =
		(SharedTransport){.transport = {.methods = &methods, .npartitions = shared->npartitions},
						  .shared = shared,
						  .area = area,
						  .pool = hwc_pool_open(pool_of(shared)),
						  .files = palloc0(sizeof(HwcSpillFile *) * shared->nprocesses),
						  .nprocesses = shared->nprocesses,
						  .slab_bytes = MIN_SLAB_BYTES,
						  .extent = hwc_buffer_create()};
	return &self->transport;
}

void
hwc_shared_transport_close(HwcTransport *transport)
{
	SharedTransport *self = (SharedTransport *) transport;

	for (int process = 0; process < self->nprocesses; process++)
		if (self->files[process] != NULL)
			hwc_spill_file_close(self->files[process]);
}
