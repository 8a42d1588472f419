/*
 * places.h
 *	  A list of TIDs as integers, which sort in the table's order, within work_mem.
 *
 * A place has the offset in its low 16 bits and the block above.  The top 16 bits are the owner's.
 */
#ifndef HWC_ACCESS_PLACES_H
#define HWC_ACCESS_PLACES_H

#include "storage/itemptr.h"

#define HWC_PLACE_OFFSET_BITS 16

typedef struct HwcPlaces
{
	MemoryContext context;
	uint64 *values;
	Size count;
	Size capacity;
} HwcPlaces;

static inline uint64
hwc_place_of(const ItemPointerData *tid)
{
	return (uint64) ItemPointerGetBlockNumberNoCheck(tid) << HWC_PLACE_OFFSET_BITS |
		   ItemPointerGetOffsetNumberNoCheck(tid);
}

static inline BlockNumber
hwc_block_at(uint64 place)
{
	return (BlockNumber) (place >> HWC_PLACE_OFFSET_BITS);
}

static inline ItemPointerData
hwc_tid_at(uint64 place)
{
	ItemPointerData tid;

	ItemPointerSet(&tid, hwc_block_at(place), (OffsetNumber) place);
	return tid;
}

/* An empty list, which takes its memory from the current context. */
extern void hwc_places_init(HwcPlaces *places);

/*
 * Makes room for n more, up to HWC_MAX_ENTRIES.  Returns false if the list would outgrow its
 * memory. Dropping half of it then makes the room.
 */
extern bool hwc_places_reserve(HwcPlaces *places, int n);

/* Also drops the duplicates. */
extern void hwc_places_sort(HwcPlaces *places);

#endif
