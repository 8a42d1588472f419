/*
 * table.h
 *	  The build side of a join in memory: packed rows, and an index of them.
 *
 * Rows are first collected as they come.  Only then is the table's shape chosen,
 * from what is really there.  The rows and the index hold no pointers, so the
 * processes of a parallel join can build and probe one table in shared memory.
 */
#ifndef HWC_OPS_JOIN_TABLE_H
#define HWC_OPS_JOIN_TABLE_H

#include "kernel/hash_index.h"
#include "ops/join/side.h"
#include "settings.h"

/* The most partitions that one pass makes. */
#define HWC_MAX_PASS_BITS 10

/* References to rows count in units of 4 bytes, which sets this limit. */
#define HWC_MAX_TABLE_BYTES ((Size) 15 << 30)

typedef struct HwcTableContents
{
	HwcPartitionSize size;
	bool null_keys;
	int64 min; /* of a lone integer key */
	int64 max;
} HwcTableContents;

#define HWC_EMPTY_TABLE ((HwcTableContents){.min = PG_INT64_MAX, .max = PG_INT64_MIN})

typedef struct HwcTableShape
{
	HwcJoinStrategy strategy;
	int bucket_bits;
	int first_bits; /* partitioning, by pass */
	int second_bits;
	bool move_rows; /* is there room to partition the rows, and not just the probes? */
	bool unique;	/* set once a direct index is built */
	bool in_order; /* likewise: rows are of one size and lie by their entries, so need no references
					*/
	Size nwords;
	Size index_bytes;
} HwcTableShape;

typedef struct HwcJoinTable
{
	HwcJoinSide *side;
	bool tracks_matches;
	HwcTableContents contents;
	HwcTableShape shape;

	char *rows;
	HwcHashIndex index;
	uint8 *matched; /* per entry, if tracks_matches */

	/* This process's memory */
	HwcBuffer *collected;
	HwcBuffer *partitioned;
	HwcBuffer *index_memory;
	HwcBuffer *second_pass;
	HwcScratch scratch;
} HwcJoinTable;

extern void hwc_table_init(HwcJoinTable *table, HwcJoinSide *side, bool tracks_matches);

/* Forgets the rows.  The memory is kept for the next rows unless "release". */
extern void hwc_table_clear(HwcJoinTable *table, bool release);

/* The memory that a table of these rows needs at most, unpartitioned. */
extern Size hwc_table_cost(HwcPartitionSize size);

/* The memory that this process has touched. */
extern Size hwc_table_memory(const HwcJoinTable *table);

/*
 * Collects rows from "first" on while the cost stays within "limit", and returns
 * the row at which it stopped.  An empty table always takes one.
 */
extern int hwc_table_add(HwcJoinTable *table, const HwcHashedBatch *batch, int first, Size limit);

/* The rows and the index, once the shape is chosen. */
static inline Size
hwc_table_bytes(const HwcJoinTable *table)
{
	return table->contents.size.bytes + table->shape.index_bytes;
}

static inline HwcRun
hwc_table_collected(const HwcJoinTable *table)
{
	char *start = table->collected->data;

	return (HwcRun){start, start ? start + table->contents.size.bytes : NULL};
}

extern void hwc_table_merge_contents(HwcTableContents *into, const HwcTableContents *from);

/* Chooses the shape for the contents.  "probes" estimates the rows that will be looked up. */
extern void hwc_table_plan(HwcJoinTable *table, Size limit, double probes, bool shared);

/* Starts to fetch all that the probes of one first-pass partition will read. */
extern void hwc_table_prefetch(const HwcJoinTable *table, int partition);

/* Builds a private table from the collected rows. */
extern void hwc_table_build(HwcJoinTable *table);

/* The steps of that, for a shared table: use this memory, then index each first-pass partition. */
extern void hwc_table_attach(HwcJoinTable *table, char *rows, char *memory);
extern void hwc_table_index(HwcJoinTable *table, int partition, HwcPartitionSize before,
							HwcPartitionSize size);

/*
 * A direct table has no partitions, and needs zeroed memory.  Each process marks the keys of some
 * rows, then one ranks them all, and then each inserts its rows.
 */
extern void hwc_table_mark_share(HwcJoinTable *table, HwcRun share);
extern void hwc_table_rank_shares(HwcJoinTable *table);
extern void hwc_table_insert_share(HwcJoinTable *table, HwcRun share);

#endif
