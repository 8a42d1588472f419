/*
 * group_table.h
 *	  A hash table that numbers distinct keys and keeps a state for each.
 *
 * Its input batches have the keys first, then the "carried" columns, of which each
 * group keeps its first row's values.  NULL keys are equal to each other.
 */
#ifndef HWC_STORE_HASH_GROUP_TABLE_H
#define HWC_STORE_HASH_GROUP_TABLE_H

#include "kernel/group.h"
#include "store/rows/partitioner.h"
#include "vector/keys.h"

#define HWC_MAX_GROUP_KEYS 32
#define HWC_NO_GROUP PG_UINT32_MAX

typedef struct HwcGroupTable
{
	int nkeys;
	HwcKey *keys;
	HwcEntryMemo *memos; /* of each key's codes */
	int ncodes;			 /* one for each key, but two for a uuid */
	int *code_of;		 /* each key's first */
	int nkept;			 /* keys and carried columns */
	int *field_of;		 /* for each of them; -1 for a key that its codes give back */
	HwcRowLayout layout; /* of those that have a field */
	Size record_size;
	Size state_offset; /* in a record */

	uint32 ngroups;
	bool ascending; /* a lone integer key that has never gone down; there are no slots yet */
	int slot_bits;
	int wanted_slot_bits; /* no group is added with fewer */
	Size row_bytes;
	HwcBuffer *slots;
	HwcBuffer *spare_slots; /* empty, except while the slots double */
	HwcBuffer *records;
	HwcBuffer *rows;

	HwcScratch scratch;
} HwcGroupTable;

/* A batch's keys, ready to be looked up.  Valid until the next call on the table. */
typedef struct HwcGroupKeys
{
	const HwcColumn *columns;
	int n;
	const uint64 *codes[2 * HWC_MAX_GROUP_KEYS];
	uint32 *null_masks; /* NULL if no key is */
	bool exact;
	uint32 *hashes;
} HwcGroupKeys;

extern void hwc_groups_init(HwcGroupTable *table, HwcKey *keys, int nkeys, const HwcStorage *types,
							int nkept, Size state_size);
extern void hwc_groups_clear(HwcGroupTable *table);

/* The same for a table that is about to get as many groups again.  It keeps its memory. */
extern void hwc_groups_empty(HwcGroupTable *table);

extern Size hwc_groups_memory(const HwcGroupTable *table);

/* How many groups could be added before the table needs more than "limit" bytes. */
extern uint32 hwc_groups_room(const HwcGroupTable *table, Size limit);

/*
 * Also flattens the kept columns, in "flat".  "hashes" may be NULL, or be what an
 * earlier call computed for these rows.
 */
extern void hwc_groups_prepare(HwcGroupTable *table, HwcColumn *columns, int n, uint32 *hashes,
							   HwcScratch *flat, HwcGroupKeys *keys);

/*
 * Finds each row's group, adding up to "room" new ones with zeroed states.  Rows
 * beyond that get HWC_NO_GROUP; returns how many.  new_rows receives the first row
 * of each new group.
 */
extern int hwc_groups_find(HwcGroupTable *table, const HwcGroupKeys *keys, uint32 room,
						   uint32 *groups, HwcRowNumber *new_rows);

/*
 * The same without hashing, while the table is "ascending".  Returns false, with no group added, if
 * the key goes down or there is too little room.
 */
extern bool hwc_groups_find_ascending(HwcGroupTable *table, const HwcColumn *columns, int n,
									  uint32 room, uint32 *groups, HwcRowNumber *new_rows);

/* Drops most of the listed rows whose keys an earlier one has, and returns how many are left. */
extern int hwc_groups_drop_repeats(HwcGroupTable *table, const HwcGroupKeys *keys,
								   HwcRowNumber *rows, int n);

/*
 * For a table that is never searched, because its rows come group by group.  Adds a
 * group for each row that "starts" one, and for the table's first row.
 */
extern void hwc_groups_append(HwcGroupTable *table, const HwcColumn *columns, int n,
							  const bool *starts, uint32 *groups);

/* A key or a carried column of n groups. */
extern HwcColumn hwc_groups_column(const HwcGroupTable *table, int column, uint32 first, int n,
								   HwcScratch *scratch);

#endif
