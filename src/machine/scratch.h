/*
 * scratch.h
 *	  Memory that lives for one batch.
 *
 * Arrays come from a bump allocator, so each batch reuses the addresses of the
 * one before and finds them in the cache.  Code that calls palloc runs in the
 * accompanying context.
 */
#ifndef HWC_MACHINE_SCRATCH_H
#define HWC_MACHINE_SCRATCH_H

typedef struct HwcScratch
{
	MemoryContext owner;
	MemoryContext context; /* reset with the arrays */
	char *block;		   /* in owner; kept across resets */
	Size block_size;
	Size used;		/* may exceed block_size: the excess is in context */
	int64 releases; /* calls of hwc_scratch_release() that found it in use */
} HwcScratch;

extern void hwc_scratch_init(HwcScratch *scratch);
extern void hwc_scratch_reset(HwcScratch *scratch);

/*
 * For an operator that has finished: resets the scratch and frees its block.  A small block is kept
 * once this has happened several times, since the operator is then being rescanned.
 */
extern void hwc_scratch_release(HwcScratch *scratch);

/* Aligned for int128. */
#define HWC_SCRATCH_ALIGN 16

static inline void *
hwc_scratch_alloc(HwcScratch *scratch, Size size)
{
	char *start;

	size = TYPEALIGN(HWC_SCRATCH_ALIGN, size);
	if (likely(scratch->used + size + HWC_SCRATCH_ALIGN <= scratch->block_size))
		start = scratch->block + scratch->used;
	else
		start = MemoryContextAllocHuge(scratch->context, size + HWC_SCRATCH_ALIGN);
	scratch->used += size;
	return start + (-(uintptr_t) start & (HWC_SCRATCH_ALIGN - 1));
}

#define hwc_scratch_array(scratch, type, n)                                                        \
	((type *) hwc_scratch_alloc(scratch, sizeof(type) * (n)))

#endif
