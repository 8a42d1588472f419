/*
 * grouper.h
 *	  Assigns a stream of rows to groups, within a memory limit.
 *
 * Rows reach the consumer with their group numbers, not always at once, but in
 * their order within each group.  Without states or further columns, some after a group's first may
 * not come at all.  The groups come in passes: when one is finished,
 * its groups are complete and no later pass has the same keys.
 */
#ifndef HWC_OPS_AGG_GROUPER_H
#define HWC_OPS_AGG_GROUPER_H

#include "node/node.h"
#include "store/hash/group_map.h"
#include "store/spill/spill.h"

typedef struct HwcGroupedRows
{
	HwcColumn *columns; /* in any form */
	int n;
	const uint32 *groups;
	uint32 first_new; /* the groups from here on have not been seen before */
	int nnew;
	const HwcRowNumber *new_rows; /* the first row of each */
} HwcGroupedRows;

typedef void (*HwcGroupConsumer)(void *arg, HwcGroupedRows *rows);

typedef struct HwcGrouper
{
	HwcGroupTable table;
	HwcRowLayout layout; /* of the input */
	HwcGroupConsumer consumer;
	void *arg;

	/* One for each kind of batch: see hwc_grouper_add_kind() */
	List *maps;
	Size map_bytes;
	HwcStorage *key_types;

	/* Set by the owner */
	Size limit; /* for sorted input, on what one slice adds to the states */
	double expected_rows;
	double expected_groups;
	MemoryContext state_memory; /* counts against the limit; may be NULL */
	int slice_rows;				/* a batch, or 1 if states in that memory could be large */
	bool never_spills;			/* the owner then stops adding rows once it is full */
	bool by_partition;			/* is it reset for each partition of an exchange? */
	HwcNodeStats *stats;

	/* The current pass */
	int depth;
	uint64 rows_seen;
	bool is_crowded; /* have the maps had to give their memory to the table? */
	bool is_closed;	 /* see hwc_grouper_close() */
	bool considered_partitioning;
	HwcPartitioner *partitioner;
	HwcSpill *spill; /* once this exists, no group is added */

	List *pending; /* a stack of finished spills, and of how far each has been read */
	HwcSpillReader reader;
	HwcBuffer *partition_memory;
	HwcBuffer *spill_memory;
	HwcScratch scratch;
	HwcScratch run_scratch;
	int radix_bits; /* the most that were used */
	Size peak_memory;
} HwcGrouper;

/* The input has ncolumns columns, which start with those of the group table. */
extern void hwc_grouper_init(HwcGrouper *grouper, HwcKey *keys, int nkeys, int nkept,
							 const HwcStorage *types, int ncolumns, Size state_size,
							 HwcGroupConsumer consumer, void *arg);

extern void hwc_grouper_add(HwcGrouper *grouper, const HwcColumn *columns, int n);

/*
 * The same where several kinds of batches take turns, each with keys of its own, as grouping sets
 * do.  Kinds are numbered from 0.
 */
extern void hwc_grouper_add_kind(HwcGrouper *grouper, int kind, const HwcColumn *columns, int n);

/*
 * For input that comes group by group, instead of the above and of passes: see
 * hwc_groups_append().  Takes up to slice_rows rows.  Nothing is hashed or spilled.
 */
extern void hwc_grouper_append(HwcGrouper *grouper, HwcColumn *columns, int n, const bool *starts);

/* Might another batch exceed the limit? */
extern bool hwc_grouper_is_full(const HwcGrouper *grouper);

/*
 * For the rest of the first pass, rows only look for their groups.  One that has none comes to the
 * consumer with HWC_NO_GROUP.  If rows have been spilled it follows them instead, and may then form
 * a group in a later pass.
 */
extern void hwc_grouper_close(HwcGrouper *grouper);

/* Ends the first pass. */
extern void hwc_grouper_finish(HwcGrouper *grouper);

/* Drops the groups and runs a whole further pass.  False if none is needed. */
extern bool hwc_grouper_next_pass(HwcGrouper *grouper);

extern void hwc_grouper_reset(HwcGrouper *grouper);

#endif
