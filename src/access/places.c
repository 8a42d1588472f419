/*
 * places.c
 *	  Grows and sorts a list of places.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "access/index_entries.h"
#include "access/places.h"
#include "kernel/sort.h"

void
hwc_places_init(HwcPlaces *places)
{
	*places = (HwcPlaces){.context = CurrentMemoryContext};
}

bool
hwc_places_reserve(HwcPlaces *places, int n)
{
	Size most =
		Max(Min(work_mem * (Size) 1024, MaxAllocSize) / sizeof(uint64), 2 * HWC_MAX_ENTRIES);
	Size needed = places->count + n;

	if (needed > places->capacity && places->capacity < most)
	{
		Size bytes = sizeof(uint64) * (places->capacity = Min(2 * needed, most));

		places->values = places->values ? repalloc(places->values, bytes)
										: MemoryContextAlloc(places->context, bytes);
	}
	return needed <= places->capacity;
}

static void
check_for_interrupts(void)
{
	CHECK_FOR_INTERRUPTS();
}

void
hwc_places_sort(HwcPlaces *places)
{
	uint64 *values = places->values;
	Size ordered = 1;
	Size count = 1;
	void *scratch;

	while (ordered < places->count && values[ordered - 1] < values[ordered])
		ordered++;
	if (ordered >= places->count)
		return;

	scratch = palloc(hwc_sort_scratch_size(places->count, sizeof(uint64)));
	hwc_sort_u64(values, places->count, scratch, check_for_interrupts);
	pfree(scratch);
	for (Size i = 1; i < places->count; i++)
		if (values[i] != values[count - 1])
			values[count++] = values[i];
	places->count = count;
}
