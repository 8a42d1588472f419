/*
 * spill.c
 *	  Writes and reads partitions of hashed rows.
 *
 * A partitioner gives each partition a buffer, in memory that the operator lends.  A buffer
 * that fills is appended to its partition's stream.
 */
#include "postgres.h"

#include "kernel/hash.h"
#include "store/spill/spill.h"

#define MIN_FANOUT 8
#define MAX_FANOUT 1024

/* Smaller buffers spend their time in system calls, and larger ones leave the cache. */
#define MIN_BUFFER ((Size) 4 << 10)
#define GOOD_BUFFER ((Size) 16 << 10)
#define MAX_BUFFER ((Size) 128 << 10)

typedef struct ReaderPartition
{
	HwcSpillFile *file;
	HwcStream stream;
} ReaderPartition;

Size
hwc_spill_memory(Size limit)
{
	return Max(Min(limit / 8, MAX_FANOUT * GOOD_BUFFER), MIN_FANOUT * MIN_BUFFER);
}

int
hwc_spill_fanout(double bytes, Size limit)
{
	/* Aim at a quarter of the limit: estimates are often low, and small tables are faster. */
	double wanted = 4 * bytes / limit;
	double affordable = (double) hwc_spill_memory(limit) / GOOD_BUFFER;

	/* Small buffers are still better than a second pass. */
	if (wanted > 2 * affordable)
		affordable = Min(wanted / 2, (double) hwc_spill_memory(limit) / MIN_BUFFER);
	return (int) Max(MIN_FANOUT, Min(Min(wanted, affordable), MAX_FANOUT));
}

HwcSpill *
hwc_spill_create(const HwcRowLayout *layout, int npartitions, int depth, HwcBuffer *memory,
				 Size limit)
{
	HwcSpill *spill = palloc(sizeof(HwcSpill));

	*spill = (HwcSpill){.npartitions = npartitions,
						.depth = depth,
						.file = hwc_spill_file_create(),
						.memory = memory};
	spill->partitions = palloc0(sizeof(HwcSpilledPartition) * npartitions);
	spill->partitioner = hwc_partitioner_create(
		layout, npartitions, memory, Min(hwc_spill_memory(limit), npartitions * MAX_BUFFER));
	return spill;
}

static void
write_run(HwcSpill *spill, int partition, HwcRun run)
{
	hwc_stream_append(spill->file, &spill->partitions[partition].stream, run.start,
					  run.end - run.start);
	spill->partitions[partition].size.bytes += run.end - run.start;
}

int
hwc_spill_write(HwcSpill *spill, const HwcHashedBatch *batch, const HwcRowNumber *selection, int n,
				int resident, HwcRowNumber *kept)
{
	HwcPartitioner *partitioner = spill->partitioner;
	HwcRowNumber written[HWC_BATCH_ROWS];
	int nwritten = 0;
	int depth = spill->depth;
	uint32 npartitions = spill->npartitions;
	int partition;
	HwcRun run;

	/* Each row is stored in both lists but counted in one, which avoids a branch on its hash. */
	for (int i = 0; i < n; i++)
	{
		partition = (int) hwc_hash_to_spill(batch->hashes[selection[i]], depth, npartitions);
		if (resident > 0)
			kept[i - nwritten] = selection[i];
		written[nwritten] = selection[i];
		partitioner->targets[nwritten] = partition;
		nwritten += partition >= resident;
	}
	for (int i = 0; i < nwritten; i++)
		spill->partitions[partitioner->targets[i]].size.rows++;

	hwc_partitioner_feed(partitioner, batch, written, nwritten);
	while ((partition = hwc_partitioner_absorb(partitioner, &run)) >= 0)
		write_run(spill, partition, run);
	return n - nwritten;
}

static void
stop_writing(HwcSpill *spill)
{
	if (spill->partitioner == NULL)
		return;
	hwc_partitioner_free(spill->partitioner);
	hwc_buffer_release(spill->memory);
	spill->partitioner = NULL;
}

void
hwc_spill_finish(HwcSpill *spill)
{
	int partition;
	HwcRun run;

	while ((partition = hwc_partitioner_drain(spill->partitioner, &run)) >= 0)
		write_run(spill, partition, run);
	stop_writing(spill);
}

void
hwc_spill_free(HwcSpill *spill)
{
	stop_writing(spill);
	hwc_spill_file_close(spill->file);
	pfree(spill->partitions);
	pfree(spill);
}

void
hwc_spill_reader_init(HwcSpillReader *reader, const HwcRowLayout *layout)
{
	*reader = (HwcSpillReader){.layout = layout, .buffer = hwc_buffer_create()};
	hwc_scratch_init(&reader->scratch);
}

void
hwc_spill_reader_rewind(HwcSpillReader *reader)
{
	reader->next_partition = 0;
	reader->input = (HwcStreamReader){0};
	reader->run = (HwcRun){0};
}

void
hwc_spill_reader_clear(HwcSpillReader *reader)
{
	if (reader->partitions == NIL)
		return;
	list_free_deep(reader->partitions);
	reader->partitions = NIL;
	reader->size = (HwcPartitionSize){0};
	hwc_spill_reader_rewind(reader);
	hwc_buffer_release(reader->buffer);
	hwc_scratch_release(&reader->scratch);
}

void
hwc_spill_reader_add(HwcSpillReader *reader, HwcSpillFile *file,
					 const HwcSpilledPartition *partition)
{
	ReaderPartition *added = palloc(sizeof(ReaderPartition));

	*added = (ReaderPartition){.file = file, .stream = partition->stream};
	reader->partitions = lappend(reader->partitions, added);
	reader->size.rows += partition->size.rows;
	reader->size.bytes += partition->size.bytes;
}

/* False at the end of the last partition. */
static bool
read_run(HwcSpillReader *reader)
{
	HwcBuffer *buffer = reader->buffer;
	Size size;

	while (reader->input.stream == NULL || (size = hwc_stream_contiguous(&reader->input)) == 0)
	{
		const ReaderPartition *next;

		if (reader->next_partition == list_length(reader->partitions))
			return false;
		next = list_nth(reader->partitions, reader->next_partition++);
		reader->input = (HwcStreamReader){.file = next->file, .stream = &next->stream};
	}
	hwc_buffer_reserve(buffer, size + HWC_STREAM_SLACK);
	hwc_stream_read(&reader->input, buffer->data, size, buffer->size);
	reader->run = (HwcRun){.start = buffer->data, .end = buffer->data + size};
	return true;
}

HwcHashedBatch *
hwc_spill_read(HwcSpillReader *reader)
{
	if (reader->run.start == reader->run.end && !read_run(reader))
		return NULL;
	return hwc_hashed_decode(reader->layout, &reader->run, &reader->scratch);
}
