/*
 * inner.c
 *	  Spools the inner rows, and remembers which have found a match.
 */
#include "postgres.h"

#include "ops/loop_join/inner.h"

/* The batches that the cursors stand on come on top of the spool's limit. */
#define MAX_BATCH_BYTES ((Size) 128 << 10)

void
hwc_inner_init(HwcInnerRows *inner, HwcLoopSide *side, Size limit, bool drops_retired)
{
	*inner = (HwcInnerRows){.side = side};
	hwc_spool_init(&inner->spool, limit);
	inner->spool.types = side->types;
	inner->spool.ncolumns = side->nfields;
	inner->spool.rewindable = !drops_retired;
	inner->spool.max_batch_bytes = MAX_BATCH_BYTES;
	hwc_spool_add_cursor(&inner->spool, &inner->reader);
	if (drops_retired)
		hwc_spool_add_cursor(&inner->spool, &inner->retired);
}

void
hwc_inner_restart(HwcInnerRows *inner)
{
	hwc_spool_clear(&inner->spool);
	inner->nrows = inner->nretired = inner->first_flag = 0;
	inner->is_complete = inner->discards = false;
	if (inner->flags)
		memset(inner->flags, 0, inner->flag_bytes);
	hwc_input_rescan(&inner->side->input);
}

void
hwc_inner_rewind(HwcInnerRows *inner)
{
	if (inner->retired.end == 0)
		hwc_spool_rewind(&inner->reader);
	else
		hwc_spool_follow(&inner->spool, &inner->reader, &inner->retired);
}

const HwcBatch *
hwc_inner_next(HwcInnerRows *inner, bool eager)
{
	HwcSpoolCursor *reader = &inner->reader;

	if (reader->end == inner->spool.nrows)
	{
		const HwcBatch *fresh =
			inner->is_complete ? NULL : hwc_input_next(&inner->side->input, eager);

		inner->is_complete = fresh == NULL;
		if (fresh == NULL)
			return NULL;
		inner->first = inner->nrows;
		inner->nrows += fresh->nrows;
		inner->batch = *fresh;
		if (inner->discards)
			return &inner->batch;
		hwc_spool_merge_tail(&inner->spool, reader);
		hwc_spool_append(&inner->spool, fresh->columns, fresh->nrows);
	}
	hwc_spool_seek(&inner->spool, reader, reader->end);
	inner->first = reader->first;
	inner->batch =
		(HwcBatch){.nrows = (int) (reader->end - reader->first), .columns = reader->columns};
	return &inner->batch;
}

static void
make_room_for_flags(HwcInnerRows *inner)
{
	Size needless = (inner->nretired - inner->first_flag) / BITS_PER_BYTE;
	Size needed = (inner->nrows - inner->first_flag) / BITS_PER_BYTE + 1;
	uint8 *flags;
	Size size;

	if (needed <= inner->flag_bytes)
		return;
	size = 2 * (needed - needless);
	flags = MemoryContextAllocExtended(inner->spool.owner, size, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	if (needless < inner->flag_bytes)
		memcpy(flags, inner->flags + needless, inner->flag_bytes - needless);
	if (inner->flags)
		pfree(inner->flags);
	inner->flags = flags;
	inner->flag_bytes = size;
	inner->first_flag += (int64) needless * BITS_PER_BYTE;
}

void
hwc_inner_flag(HwcInnerRows *inner, const HwcRowNumber *rows, int n)
{
	make_room_for_flags(inner);
	for (int i = 0; i < n; i++)
	{
		Size bit = inner->first + rows[i] - inner->first_flag;

		inner->flags[bit / BITS_PER_BYTE] |= 1 << bit % BITS_PER_BYTE;
	}
}

int
hwc_inner_unflagged(const HwcInnerRows *inner, HwcRowNumber *rows)
{
	int n = 0;

	for (int row = 0; row < inner->batch.nrows; row++)
	{
		Size bit = inner->first + row - inner->first_flag;

		rows[n] = row;
		n += bit / BITS_PER_BYTE >= inner->flag_bytes ||
			 !(inner->flags[bit / BITS_PER_BYTE] >> bit % BITS_PER_BYTE & 1);
	}
	return n;
}

void
hwc_inner_retire(HwcInnerRows *inner)
{
	inner->nretired = inner->first + inner->batch.nrows;
	if (!inner->spool.rewindable && inner->nretired == inner->reader.end)
		hwc_spool_follow(&inner->spool, &inner->retired, &inner->reader);
}

Size
hwc_inner_memory(const HwcInnerRows *inner)
{
	return inner->spool.end_offset - inner->spool.memory_offset + inner->flag_bytes;
}
