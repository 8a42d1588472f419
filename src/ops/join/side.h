/*
 * side.h
 *	  One input of a join: its child's rows, reduced to keys and payload, and hashed.
 */
#ifndef HWC_OPS_JOIN_SIDE_H
#define HWC_OPS_JOIN_SIDE_H

#include "node/input.h"
#include "store/rows/partitioner.h"
#include "vector/keys.h"

typedef struct HwcJoinSide
{
	HwcInput input;
	HwcJoinKeys keys;
	List *key_exprs;
	bool fills_table;	   /* set by the join while it collects the side's rows */
	bool has_toasted_keys; /* among the rows so far */
	bool drops_null_keys;  /* or does the input's stage, if they are not kept? */
	bool skips_hashes;	   /* set by the join while nothing would read them */
	bool keeps_null_keys;  /* are rows returned even if they match nothing? */

	/*
	 * The columns of a batch are the layout's fields.  A batch straight from the
	 * child has one more if the key is bijective and is not stored.
	 */
	HwcRowLayout layout;
	int ncolumns;			 /* of a batch straight from the child */
	int *field_of;			 /* for each of the child's columns that the join reads */
	Bitmapset *coded_fields; /* strings that are given codes, while the rows are few */
	int coded_rows;
	Bitmapset *repeated_numerics; /* fields that are expected to match many times */

	HwcHashedBatch batch;
	uint32 hashes[HWC_BATCH_ROWS];
	uint32 null_rows;
	HwcScratch scratch;
} HwcJoinSide;

/* "clauses" are the hash clauses, and "payload" the child's columns that are read later. */
extern void hwc_join_side_init(HwcJoinSide *side, HwcNode *join, PlanState *child, List *clauses,
							   const Bitmapset *payload, bool keeps_null_keys);

/* Says that the joined rows will not go to a node that takes scaled numerics. */
extern void hwc_join_side_expect_flat_reads(HwcJoinSide *side);

extern HwcHashedBatch *hwc_join_side_next(HwcJoinSide *side, bool eager);

/* Key k of a batch, or NULL if only its hash is there.  It is then never NULL. */
static inline const HwcColumn *
hwc_join_side_key(const HwcJoinSide *side, const HwcHashedBatch *batch, int k)
{
	int column = side->keys.columns[k];

	return column < side->layout.nfields ? &batch->columns[column] : NULL;
}

/* The values of a lone integer key. */
extern const int64 *hwc_join_side_integers(const HwcJoinSide *side, const HwcHashedBatch *batch,
										   int64 *room);

#endif
