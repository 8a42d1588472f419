/*
 * partitioner.c
 *	  Partitioning of hashed rows.
 *
 * A batch is absorbed in two steps.  The first gives each row its address and
 * prefetches ahead of it; the second writes one column at a time, by when the
 * lines have arrived.  The buffers' memory is the caller's.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "kernel/cpu.h"
#include "machine/phase.h"
#include "store/rows/partitioner.h"

#define BYTES_BETWEEN_CHECKS ((Size) 1 << 20)

/* A row of so few fixed-length fields is packed as fast as it is copied. */
#define FEW_FIELDS 4

void
hwc_hashed_measure(const HwcRowLayout *layout, const HwcHashedBatch *batch,
				   const HwcRowNumber *selection, int n, uint32 *sizes)
{
	if (batch->packed == NULL)
		hwc_rows_measure(layout, batch->columns, selection, n, sizes);
	else
		for (int i = 0; i < n; i++)
			sizes[i] = hwc_row_size(layout, batch->packed[selection[i]]);
}

void
hwc_hashed_encode(const HwcRowLayout *layout, const HwcHashedBatch *batch,
				  const HwcRowNumber *selection, int n, char *const *rows)
{
	const uint32 *hashes = batch->hashes;

	if (batch->packed)
	{
		for (int i = 0; i < n; i++)
		{
			const char *row = batch->packed[selection[i]];

			hwc_copy_bytes(rows[i], row, hwc_row_size(layout, row));
		}
		return;
	}
	for (int i = 0; i < n; i++)
		*(uint32 *) rows[i] = hashes[selection[i]];
	hwc_rows_encode(layout, batch->columns, selection, n, rows);
}

static HwcHashedBatch *
new_batch(int ncolumns, int nrows, HwcScratch *scratch)
{
	HwcHashedBatch *batch = hwc_scratch_array(scratch, HwcHashedBatch, 1);

	*batch = (HwcHashedBatch){.nrows = nrows,
							  .columns = hwc_scratch_array(scratch, HwcColumn, ncolumns),
							  .hashes = hwc_scratch_array(scratch, uint32, nrows)};
	return batch;
}

HwcHashedBatch *
hwc_hashed_decode(const HwcRowLayout *layout, HwcRun *run, HwcScratch *scratch)
{
	char *rows[HWC_BATCH_ROWS];
	int n = hwc_run_take(layout, run, rows);
	HwcHashedBatch *batch;
	uint32 *hashes;

	if (n == 0)
		return NULL;
	hwc_scratch_reset(scratch);
	batch = new_batch(layout->nfields, n, scratch);
	hashes = batch->hashes;
	for (int i = 0; i < n; i++)
		hashes[i] = *(uint32 *) rows[i];
	for (int f = 0; f < layout->nfields; f++)
		batch->columns[f] = hwc_rows_decode(layout, f, rows, n, scratch);
	if (layout->variable || layout->nfields > FEW_FIELDS)
		batch->packed = memcpy(hwc_scratch_array(scratch, char *, n), rows, sizeof(char *) * n);
	return batch;
}

HwcHashedBatch *
hwc_hashed_gather(const HwcHashedBatch *batch, int ncolumns, const HwcRowNumber *selection, int n,
				  HwcScratch *scratch)
{
	HwcHashedBatch *result = new_batch(ncolumns, n, scratch);

	for (int i = 0; i < n; i++)
		result->hashes[i] = batch->hashes[selection[i]];
	for (int c = 0; c < ncolumns; c++)
		result->columns[c] = hwc_column_gather(&batch->columns[c], selection, n, scratch);
	return result;
}

HwcRadix
hwc_radix(const HwcRowLayout *layout, int skip, int bits)
{
	return (HwcRadix){bits > 0 ? 32 - skip - bits : 0, (1U << bits) - 1,
					  layout->variable ? 0 : layout->fixed_size, layout->size_offset};
}

/* Checks for interrupts, and returns how far into the run to go before the next check. */
static const char *
next_check(HwcRun run)
{
	CHECK_FOR_INTERRUPTS();
	return run.start + Min((Size) (run.end - run.start), BYTES_BETWEEN_CHECKS);
}

void
hwc_run_histogram(HwcRadix radix, HwcRun run, HwcPartitionSize *sizes)
{
	hwc_mark_phase(HWC_PHASE_HISTOGRAM);
	while (run.start < run.end)
		run.start = hwc_histogram(radix, run.start, next_check(run), sizes);
}

void
hwc_run_scatter(HwcRadix radix, HwcRun run, char **cursors)
{
	hwc_mark_phase(HWC_PHASE_PARTITION);
	while (run.start < run.end)
		run.start = hwc_scatter(radix, run.start, next_check(run), cursors);
}

void
hwc_run_partition(HwcRadix radix, HwcRun run, HwcPartitionSize *sizes, HwcBuffer *temporary)
{
	Size bytes = run.end - run.start;
	char **cursors = palloc(sizeof(char *) * (radix.mask + 1));
	char *next = run.start;

	memset(sizes, 0, sizeof(HwcPartitionSize) * (radix.mask + 1));
	hwc_run_histogram(radix, run, sizes);
	for (uint32 p = 0; p <= radix.mask; next += sizes[p++].bytes)
		cursors[p] = next;
	if (bytes > 0)
	{
		hwc_buffer_reserve(temporary, bytes);
		memcpy(temporary->data, run.start, bytes);
		hwc_run_scatter(radix, (HwcRun){temporary->data, temporary->data + bytes}, cursors);
	}
	pfree(cursors);
}

HwcPartitioner *
hwc_partitioner_create(const HwcRowLayout *layout, int npartitions, HwcBuffer *memory, Size bytes)
{
	HwcPartitioner *partitioner = palloc0(sizeof(HwcPartitioner));

	/* An odd number of lines keeps the buffers from competing for the same cache sets. */
	Size lines = Min(bytes / npartitions, MaxAllocSize) / HWC_CACHE_LINE;

	partitioner->layout = layout;
	partitioner->npartitions = npartitions;
	partitioner->stride = ((Max(lines, 2) - 1) | 1) * HWC_CACHE_LINE;
	partitioner->used = palloc0(sizeof(uint32) * npartitions);
	partitioner->context = CurrentMemoryContext;
	hwc_buffer_reserve(memory, partitioner->stride * npartitions);
	hwc_buffer_touch(memory, partitioner->stride * npartitions, partitioner->stride);
	partitioner->base = memory->data;
	return partitioner;
}

static void
free_oversized(HwcPartitioner *partitioner)
{
	if (partitioner->oversized)
		pfree(partitioner->oversized);
	partitioner->oversized = NULL;
}

void
hwc_partitioner_free(HwcPartitioner *partitioner)
{
	free_oversized(partitioner);
	pfree(partitioner->used);
	pfree(partitioner);
}

void
hwc_partitioner_feed(HwcPartitioner *partitioner, const HwcHashedBatch *batch,
					 const HwcRowNumber *selection, int n)
{
	hwc_mark_phase(HWC_PHASE_PARTITION);
	partitioner->batch = batch;
	partitioner->selection = selection;
	partitioner->count = n;
	partitioner->position = partitioner->next_to_drain = 0;
	hwc_hashed_measure(partitioner->layout, batch, selection, n, partitioner->sizes);
}

static HwcRun
take_buffer(HwcPartitioner *partitioner, int partition)
{
	char *start = partitioner->base + partition * partitioner->stride;
	HwcRun run = {start, start + partitioner->used[partition]};

	partitioner->used[partition] = 0;
	return run;
}

static HwcRun
take_oversized(HwcPartitioner *partitioner)
{
	int i = partitioner->position++;
	char *row;

	partitioner->oversized = MemoryContextAllocHuge(partitioner->context, partitioner->sizes[i]);
	row = partitioner->oversized;
	hwc_hashed_encode(partitioner->layout, partitioner->batch, partitioner->selection + i, 1, &row);
	return (HwcRun){row, row + partitioner->sizes[i]};
}

int
hwc_partitioner_absorb(HwcPartitioner *partitioner, HwcRun *run)
{
	char *rows[HWC_BATCH_ROWS];
	int first = partitioner->position;
	int remaining = partitioner->count - first;
	const uint16 *targets = partitioner->targets + first;
	const uint32 *sizes = partitioner->sizes + first;
	uint32 *used = partitioner->used;
	char *base = partitioner->base;
	Size stride = partitioner->stride;
	int n;

	free_oversized(partitioner);
	for (n = 0; n < remaining; n++)
	{
		Size start = used[targets[n]];
		Size end = start + sizes[n];
		char *buffer = base + targets[n] * stride;

		if (unlikely(end > stride))
			break;
		used[targets[n]] = end;
		rows[n] = buffer + start;
		__builtin_prefetch(buffer + end + HWC_CACHE_LINE, 1);
	}
	if (n > 0)
		hwc_hashed_encode(partitioner->layout, partitioner->batch, partitioner->selection + first,
						  n, rows);
	partitioner->position += n;
	if (n == remaining)
		return -1;

	*run =
		used[targets[n]] > 0 ? take_buffer(partitioner, targets[n]) : take_oversized(partitioner);
	return targets[n];
}

int
hwc_partitioner_drain(HwcPartitioner *partitioner, HwcRun *run)
{
	while (partitioner->next_to_drain < partitioner->npartitions)
	{
		int partition = partitioner->next_to_drain++;

		if (partitioner->used[partition] > 0)
		{
			*run = take_buffer(partitioner, partition);
			return partition;
		}
	}
	return -1;
}
