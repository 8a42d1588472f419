/*
 * kept.c
 *	  Packs each appended batch into an allocation of its own, and lists the rows' addresses.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "store/search/kept.h"

#define FIRST_CAPACITY 64

/* Small blocks leave little of the owner's limit unused. */
#define MAX_BLOCK_BYTES ((Size) 32 << 10)

void
hwc_kept_init(HwcKeptRows *kept, const HwcStorage *types, int ncolumns)
{
	*kept = (HwcKeptRows){0};
	hwc_layout_init(&kept->layout, types, ncolumns, 0);
	kept->context = AllocSetContextCreate(CurrentMemoryContext, "hwc kept rows", 0,
										  ALLOCSET_SMALL_INITSIZE, MAX_BLOCK_BYTES);
}

void
hwc_kept_clear(HwcKeptRows *kept)
{
	MemoryContextReset(kept->context);
	kept->rows = NULL;
	kept->count = kept->capacity = 0;
}

static void
reserve_addresses(HwcKeptRows *kept, uint32 needed)
{
	Size size;

	if (needed <= kept->capacity)
		return;
	kept->capacity = Max(Max(needed, FIRST_CAPACITY), kept->capacity + kept->capacity / 4);
	size = sizeof(char *) * kept->capacity;
	kept->rows =
		kept->rows ? repalloc_huge(kept->rows, size) : MemoryContextAllocHuge(kept->context, size);
}

void
hwc_kept_append(HwcKeptRows *kept, const HwcColumn *columns, const HwcRowNumber *selection, int n)
{
	uint32 sizes[HWC_BATCH_ROWS];
	Size total = 0;
	char **rows;
	char *next;

	reserve_addresses(kept, kept->count + n);
	rows = kept->rows + kept->count;
	hwc_rows_measure(&kept->layout, columns, selection, n, sizes);
	for (int i = 0; i < n; i++)
		total += sizes[i];

	next = MemoryContextAllocHuge(kept->context, total);
	for (int i = 0; i < n; next += sizes[i++])
		rows[i] = next;
	hwc_rows_encode(&kept->layout, columns, selection, n, rows);
	kept->count += n;
}

void
hwc_kept_append_nulls(HwcKeptRows *kept)
{
	MemoryContext caller = MemoryContextSwitchTo(kept->context);

	reserve_addresses(kept, kept->count + 1);
	kept->rows[kept->count++] = hwc_row_of_nulls(&kept->layout);
	MemoryContextSwitchTo(caller);
}

Size
hwc_kept_memory(const HwcKeptRows *kept)
{
	return MemoryContextMemAllocated(kept->context, false) + hwc_layout_memory(&kept->layout);
}

HwcColumn
hwc_kept_fetch(const HwcKeptRows *kept, int column, const uint32 *numbers, int n,
			   HwcScratch *scratch)
{
	char *rows[HWC_BATCH_ROWS];

	for (int i = 0; i < n; i++)
		rows[i] = kept->rows[numbers[i]];
	return hwc_rows_decode(&kept->layout, column, rows, n, scratch);
}
