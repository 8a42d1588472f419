/*
 * spill.c
 *	  Writes and reads partitions of hashed rows.
 *
 * The files never outlive their query, so their format needs no version.
 */
#include "postgres.h"

#include "kernel/hash.h"
#include "store/spill/spill.h"
#include "store/spill/tempfile.h"

#define MIN_FANOUT 8
#define MAX_FANOUT 1024

/* Smaller chunks spend their time in system calls, and larger ones leave the cache. */
#define MIN_CHUNK ((Size) 4 << 10)
#define GOOD_CHUNK ((Size) 16 << 10)
#define MAX_CHUNK ((Size) 128 << 10)

StaticAssertDecl(sizeof(HwcChunkLink) <= HWC_RUN_LEAD, "a chunk's header must fit before a run");

typedef struct ReaderChain
{
	File file;
	HwcChunkLink first;
} ReaderChain;

Size
hwc_spill_memory(Size limit)
{
	return Max(Min(limit / 8, MAX_FANOUT * GOOD_CHUNK), MIN_FANOUT * MIN_CHUNK);
}

int
hwc_spill_fanout(double bytes, Size limit)
{
	/* Aim at a quarter of the limit: estimates are often low, and small tables are faster. */
	double wanted = 4 * bytes / limit;
	double affordable = (double) hwc_spill_memory(limit) / GOOD_CHUNK;

	/* Small chunks are still better than a second pass. */
	if (wanted > 2 * affordable)
		affordable = Min(wanted / 2, (double) hwc_spill_memory(limit) / MIN_CHUNK);
	return (int) Max(MIN_FANOUT, Min(Min(wanted, affordable), MAX_FANOUT));
}

HwcSpill *
hwc_spill_create(const HwcRowLayout *layout, int npartitions, int depth, HwcBuffer *memory,
				 Size limit)
{
	HwcSpill *spill = palloc(sizeof(HwcSpill));

	*spill = (HwcSpill){.npartitions = npartitions, .depth = depth, .file = -1, .memory = memory};
	spill->chains = palloc0(sizeof(HwcChain) * npartitions);
	spill->partitioner = hwc_partitioner_create(
		layout, npartitions, memory, Min(hwc_spill_memory(limit), npartitions * MAX_CHUNK));
	return spill;
}

static void
write_chunk(HwcSpill *spill, int partition, HwcRun run)
{
	HwcChain *chain = &spill->chains[partition];
	char *header = run.start - sizeof(HwcChunkLink);
	HwcChunkLink link = {spill->file_size, run.end - header};

	if (spill->file < 0)
		spill->file =
			spill->fileset ? FileSetCreate(spill->fileset, spill->name) : hwc_tempfile_create();

	memset(header, 0, sizeof(HwcChunkLink));
	hwc_tempfile_write(spill->file, header, link.size, link.offset);
	if (chain->first.size == 0)
		chain->first = link;
	else
		hwc_tempfile_write(spill->file, &link, sizeof(link), chain->last_offset);
	chain->last_offset = link.offset;
	chain->size.bytes += run.end - run.start;
	spill->file_size += link.size;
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
		spill->chains[partitioner->targets[i]].size.rows++;

	hwc_partitioner_feed(partitioner, batch, written, nwritten);
	while ((partition = hwc_partitioner_absorb(partitioner, &run)) >= 0)
		write_chunk(spill, partition, run);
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
		write_chunk(spill, partition, run);
	stop_writing(spill);
}

void
hwc_spill_free(HwcSpill *spill)
{
	stop_writing(spill);
	if (spill->file >= 0)
		FileClose(spill->file);
	pfree(spill->chains);
	pfree(spill);
}

void
hwc_spill_reader_init(HwcSpillReader *reader, const HwcRowLayout *layout)
{
	*reader = (HwcSpillReader){.layout = layout, .chunk = hwc_buffer_create()};
	hwc_scratch_init(&reader->scratch);
}

void
hwc_spill_reader_rewind(HwcSpillReader *reader)
{
	reader->next_chain = 0;
	reader->next_chunk = (HwcChunkLink){0};
	reader->run = (HwcRun){0};
}

void
hwc_spill_reader_clear(HwcSpillReader *reader)
{
	if (reader->chains == NIL)
		return;
	list_free_deep(reader->chains);
	reader->chains = NIL;
	reader->size = (HwcPartitionSize){0};
	hwc_spill_reader_rewind(reader);
	hwc_buffer_release(reader->chunk);
	hwc_scratch_release(&reader->scratch);
}

void
hwc_spill_reader_add(HwcSpillReader *reader, File file, const HwcChain *chain)
{
	ReaderChain *added = palloc(sizeof(ReaderChain));

	*added = (ReaderChain){file, chain->first};
	reader->chains = lappend(reader->chains, added);
	reader->size.rows += chain->size.rows;
	reader->size.bytes += chain->size.bytes;
}

static bool
read_chunk(HwcSpillReader *reader)
{
	HwcChunkLink link;

	while (reader->next_chunk.size == 0)
	{
		const ReaderChain *chain;

		if (reader->next_chain == list_length(reader->chains))
			return false;
		chain = list_nth(reader->chains, reader->next_chain++);
		reader->file = chain->file;
		reader->next_chunk = chain->first;
	}
	link = reader->next_chunk;
	hwc_buffer_reserve(reader->chunk, link.size);
	hwc_tempfile_read(reader->file, reader->chunk->data, link.size, link.offset);
	memcpy(&reader->next_chunk, reader->chunk->data, sizeof(HwcChunkLink));
	reader->run =
		(HwcRun){reader->chunk->data + sizeof(HwcChunkLink), reader->chunk->data + link.size};
	return true;
}

HwcHashedBatch *
hwc_spill_read(HwcSpillReader *reader)
{
	if (reader->run.start == reader->run.end && !read_chunk(reader))
		return NULL;
	return hwc_hashed_decode(reader->layout, &reader->run, &reader->scratch);
}
