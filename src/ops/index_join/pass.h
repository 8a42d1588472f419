/*
 * pass.h
 *	  HwcIndexJoin's other way to the inner rows: one pass over their table, and a search in memory.
 */
#ifndef HWC_OPS_INDEX_JOIN_PASS_H
#define HWC_OPS_INDEX_JOIN_PASS_H

#include "ops/index_join/index_join.h"
#include "ops/index_join/arm_filters.h"
#include "ops/index_join/outer_keys.h"
#include "ops/index_join/side_store.h"
#include "store/search/search.h"

typedef struct HwcInnerPass
{
	HwcNode *join;
	HwcNode *scan;
	bool has_scanned;
	HwcOuterKeys *keys;			/* that can restrict it; or NULL */
	HwcArmFilters *arm_filters; /* in their place; or NULL */
	HwcSideStore store;
	HwcSearch *search;
	HwcStage condition; /* that makes a candidate a match */

	/* For a join that needs one match: the outer rows of this round, and their candidates so far */
	const bool *matched;
	HwcRowNumber waiting[HWC_BATCH_ROWS];
	int nwaiting;
	uint32 tried[HWC_BATCH_ROWS];
	uint32 most_tries;
} HwcInnerPass;

/* For a join whose plan has a pass, and that "role" has started.  It reads nothing yet. */
extern HwcInnerPass *hwc_inner_pass_create(HwcNode *join, Oid role);
extern void hwc_inner_pass_end(HwcInnerPass *pass);

/*
 * A search by the plan's terms among the rows of one side, OUTER_VAR or INNER_VAR.  "field_of" says
 * where its columns are kept, unless they keep their places.
 */
extern HwcSearch *hwc_pass_search(const HwcPassPlan *plan, int kept_side, const int *field_of);

/* Makes the scan start at its first row. */
extern void hwc_inner_pass_rewind(HwcInnerPass *pass);

/* Keeps the rows that the scan returns.  False, with none kept, if they exceed either limit. */
extern bool hwc_inner_pass_run(HwcInnerPass *pass, Size memory, double most_rows);
extern void hwc_inner_pass_clear(HwcInnerPass *pass);
extern Size hwc_inner_pass_memory(const HwcInnerPass *pass);

/*
 * Starts on the rows of a batch from "first" on.  If "matched" is given, a row that is marked in it
 * by then may get no more candidates, and others may get one twice.
 */
extern void hwc_inner_pass_probe(HwcInnerPass *pass, const HwcBatch *outer, int first,
								 const bool *matched);

/* The next candidates, up to a batch.  Without "matched", the owners ascend.  0 at the end. */
extern int hwc_inner_pass_next(HwcInnerPass *pass, HwcRowNumber *owners, uint32 *rows);

#endif
