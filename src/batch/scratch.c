/*
 * scratch.c
 *	  Memory that lives for one batch.  It belongs to the context that is current
 *	  at initialisation.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "batch/scratch.h"

/* One batch of huge values must not leave a huge block behind. */
#define MAX_BLOCK ((Size) 4 << 20)

void
hwc_scratch_init(HwcScratch *scratch)
{
	*scratch = (HwcScratch){.owner = CurrentMemoryContext};
	scratch->context =
		AllocSetContextCreate(CurrentMemoryContext, "hwc batch", ALLOCSET_START_SMALL_SIZES);
}

void
hwc_scratch_reset(HwcScratch *scratch)
{
	Size wanted = scratch->used + HWC_SCRATCH_ALIGN;

	if (scratch->used > 0 && wanted > scratch->block_size && scratch->block_size < MAX_BLOCK)
	{
		wanted = Min(wanted + wanted / 4, MAX_BLOCK);
		hwc_scratch_release(scratch);
		scratch->block = MemoryContextAlloc(scratch->owner, wanted);
		scratch->block_size = wanted;
	}
	scratch->used = 0;
	MemoryContextReset(scratch->context);
}

void
hwc_scratch_release(HwcScratch *scratch)
{
	if (scratch->block)
		pfree(scratch->block);
	scratch->block = NULL;
	scratch->block_size = 0;
	scratch->used = 0;
	MemoryContextReset(scratch->context);
}
