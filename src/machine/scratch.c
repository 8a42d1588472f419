/*
 * scratch.c
 *	  Memory that lives for one batch.  It belongs to the context that is current
 *	  at initialisation.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "machine/scratch.h"

/* One batch of huge values must not leave a huge block behind. */
#define MAX_BLOCK ((Size) 4 << 20)

#define RELEASES_TO_KEEP 4
#define MAX_KEPT_BLOCK ((Size) 32 << 10)

void
hwc_scratch_init(HwcScratch *scratch)
{
	*scratch = (HwcScratch){.owner = CurrentMemoryContext};
	scratch->context =
		AllocSetContextCreate(CurrentMemoryContext, "hwc batch", ALLOCSET_START_SMALL_SIZES);
}

static void
replace_block(HwcScratch *scratch, Size size)
{
	if (scratch->block)
		pfree(scratch->block);
	scratch->block = NULL;
	scratch->block_size = 0;
	if (size > 0)
		scratch->block = MemoryContextAlloc(scratch->owner, size);
	scratch->block_size = size;
}

/* If the last batch overflowed the block, a larger block is made for the next. */
void
hwc_scratch_reset(HwcScratch *scratch)
{
	Size wanted = scratch->used + HWC_SCRATCH_ALIGN;

	if (!scratch->context->isReset || scratch->context->firstchild)
		MemoryContextReset(scratch->context);
	if (scratch->used > 0 && wanted > scratch->block_size && scratch->block_size < MAX_BLOCK)
		replace_block(scratch, Min(wanted + wanted / 4, MAX_BLOCK));
	scratch->used = 0;
}

void
hwc_scratch_release(HwcScratch *scratch)
{
	/* An operator that finishes time and again is being rescanned, and will want its block back. */
	if (scratch->used > 0)
		scratch->releases++;
	if (scratch->releases < RELEASES_TO_KEEP ||
		Max(scratch->used, scratch->block_size) > MAX_KEPT_BLOCK)
	{
		replace_block(scratch, 0);
		scratch->used = 0;
	}
	hwc_scratch_reset(scratch);
}
