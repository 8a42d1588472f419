/*
 * key_filter.h
 *	  A summary of a join's build keys, with which a node below the join drops
 *	  rows that cannot match before it fetches their other columns.
 *
 * It is either a Bloom filter of whole keys, or the range of one integer column, perhaps with a
 * bitmap of its values.  The words of both are the join's.  A top-N sort sends its cutoff down in
 * the same way.
 */
#ifndef HWC_VECTOR_KEY_FILTER_H
#define HWC_VECTOR_KEY_FILTER_H

#include "kernel/key_bitmap.h"
#include "vector/keys.h"

/* How much of the plan's work a filter may make it skip.  See node/push_filter.c. */
typedef enum HwcFilterReach
{
	HWC_REACH_CHILD,   /* only the child's outputs, after its conditions */
	HWC_REACH_STREAMS, /* also what the nodes below do for each row, once they have returned one */
	HWC_REACH_ANYWHERE /* all of it; only for a filter whose owner drops NULL keys too */
} HwcFilterReach;

typedef struct HwcKeyFilter
{
	/* The owner sets these before it pushes the filter. */
	HwcJoinKeys keys;		   /* over a batch of just the key columns */
	struct HwcKeyExprs *exprs; /* compute the keys from the filtered columns; or NULL */
	struct HwcCutoff *cutoff;  /* if set, the filter is a sort's, and tests nothing else */
	HwcFilterReach reach;
	bool is_steady;	  /* does it have the same keys after every rescan? */
	bool stays_local; /* it may get a bitmap, which cannot be sent to another server */

	/* What became of it on its way down */
	double offered_rows;  /* estimated, of the largest node that tests it */
	bool was_passed_on;	  /* by the owner's child */
	bool is_needed_first; /* does a node test all its input before it returns a row? */

	bool active;	   /* set by the owner */
	uint64 generation; /* counts how often it has been cleared */

	HwcKeyBitmap integers; /* unless there is a Bloom filter */
	uint64 *bloom;
	uint32 bloom_words;
	HwcEntryMemo verdicts; /* of the Bloom filter, for a lone key */

	/*
	 * The join sets these while its table holds all inner rows, whether the filter is active or
	 * not, so that a scan can look the keys up in an index.  list_keys() stores the keys of one row
	 * after the other, without the rows that have a NULL, and returns how many rows that makes.  A
	 * filter of integers has one key.  The values last until the join reads on.
	 */
	int (*list_keys)(struct HwcKeyFilter *filter, Datum *values);
	uint64 build_rows;

	int64 removed; /* the join collects and clears this */
} HwcKeyFilter;

/* Makes an inactive filter, which lives in the current memory context. */
extern void hwc_key_filter_init(HwcKeyFilter *filter, HwcJoinKeys keys);

/* Makes it inactive again, and forgets its contents. */
extern void hwc_key_filter_clear(HwcKeyFilter *filter);

/*
 * Do values that are equal by this kind of equality get the same verdict, in the filter's column k?
 * The filter can then pass a grouping on that column, or move to one that is equal to it.
 */
extern bool hwc_key_filter_respects(const HwcKeyFilter *filter, int k, HwcKind equality);

/*
 * Lists the rows that may have a match, and returns how many.  columns[k] is where the batch has
 * key k, which is loaded if need be.  "kept" may be "rows".  "are_final" says that the rows have
 * passed all conditions.
 */
extern int hwc_key_filter_apply(HwcKeyFilter *filter, HwcBatch *batch, const int *columns,
								const HwcRowNumber *rows, int n, bool are_final, HwcRowNumber *kept,
								HwcScratch *scratch);

/* The same for a filter of integers, and the n rows of a batch whose flags are set. */
extern int hwc_key_filter_apply_flagged(HwcKeyFilter *filter, HwcPacked keys, const bool *flags,
										int nrows, int n, HwcRowNumber *kept);

#endif
