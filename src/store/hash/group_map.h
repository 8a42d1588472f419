/*
 * group_map.h
 *	  Remembers the groups of keys that come as codes or as integers of a small range.
 *
 * The map stands in front of a group table, which then sees only the first row with each
 * combination of such keys.  It never looks at a dictionary's entries, so one that no row refers to
 * is neither hashed nor compared.  Its memory goes with the context that it was created in.
 */
#ifndef HWC_STORE_HASH_GROUP_MAP_H
#define HWC_STORE_HASH_GROUP_MAP_H

#include "store/hash/group_table.h"

typedef struct HwcGroupMap HwcGroupMap;

/* A batch on its way through the map. */
typedef struct HwcMappedRows
{
	uint32 groups[HWC_BATCH_ROWS]; /* complete if there are no strangers, or once they are learnt */
	int nstrangers;
	HwcRowNumber strangers[HWC_BATCH_ROWS]; /* for the table to look up; two may have equal keys */

	/* Private */
	uint64 numbers[HWC_BATCH_ROWS];
	int nmissed;
	HwcRowNumber missed[HWC_BATCH_ROWS];
} HwcMappedRows;

/* For a table whose keys have these types. */
extern HwcGroupMap *hwc_group_map_create(const HwcGroupTable *table, const HwcStorage *types);

/*
 * Looks up the rows, taking up to "most_bytes" of memory.  False if their keys do not suit the map,
 * or it has not paid lately.  If there are strangers, one of the next two calls must follow.
 */
extern bool hwc_group_map_find(HwcGroupMap *map, const HwcColumn *columns, int n, Size most_bytes,
							   HwcMappedRows *rows);

/* Takes the groups of the strangers, which may be HWC_NO_GROUP, and gives all rows theirs. */
extern void hwc_group_map_learn(HwcGroupMap *map, HwcMappedRows *rows, const uint32 *groups);

/* Forgets all groups, and gives the memory back. */
extern void hwc_group_map_reset(HwcGroupMap *map);

extern Size hwc_group_map_memory(const HwcGroupMap *map);

#endif
