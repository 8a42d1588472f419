/*
 * choice.h
 *	  Chooses, as the outer rows arrive, between looking each of them up and a pass.
 */
#ifndef HWC_OPS_INDEX_JOIN_CHOICE_H
#define HWC_OPS_INDEX_JOIN_CHOICE_H

#include "node/input.h"
#include "ops/index_join/sweep.h"
#include "ops/scan/pass_price.h"

/* Which inner rows the pass has kept */
typedef enum HwcKeptInner
{
	HWC_KEPT_NONE,
	HWC_KEPT_FOR_BACKLOG,
	HWC_KEPT_ALL
} HwcKeptInner;

typedef struct HwcJoinChoice
{
	HwcNode *join;
	HwcInput *input;
	Bitmapset *outer_columns; /* that the join reads */
	Oid role;				  /* that started the executor */

	HwcPassPrice pass_price; /* without a table until it is needed */
	double passes_ns;		 /* spent on sweeps, and on passes for backlogs */
	double spent_ns;		 /* on those and on look-ups, beyond what probing would have taken */
	double row_ns;			 /* the same for each look-up */
	double due_ns;			 /* the choice stands until so much has been spent */
	double read_ahead_ns;	 /* likewise for starting a backlog */
	bool is_too_large;		 /* has keeping all inner rows failed? */
	bool was_rescanned;

	/* Outer rows that have been read ahead, of which those from "next" on are still to be joined */
	HwcSideStore *backlog;
	uint32 next;

	HwcInnerPass *pass; /* made on demand */
	HwcKeptInner kept;
	HwcInnerSweep *sweep; /* likewise */
} HwcJoinChoice;

extern void hwc_join_choice_init(HwcJoinChoice *choice, HwcNode *join, HwcInput *input,
								 Bitmapset *outer_columns);

/* The next outer rows: those that have been read ahead, and then the input's. */
extern const HwcBatch *hwc_join_choice_next_outer(HwcJoinChoice *choice, bool eager);

/* Starts a sweep for the rows of that batch from "first" on if that pays, or returns NULL. */
extern HwcInnerSweep *hwc_join_choice_sweep(HwcJoinChoice *choice, const HwcBatch *outer, int first,
											bool eager);

/*
 * Otherwise to be called before the rows of that batch from "first" on are joined.  Returns true if
 * it has put them back, so that they come again with the next batch.
 */
extern bool hwc_join_choice_revise(HwcJoinChoice *choice, const HwcBatch *outer, int first,
								   bool eager);

/* The pass that has the matches of those rows, or NULL if they are to be looked up. */
extern HwcInnerPass *hwc_join_choice_pass(const HwcJoinChoice *choice, bool eager);

/* How many rows may be looked up before the choice is revised. */
extern int hwc_join_choice_step(const HwcJoinChoice *choice);

extern void hwc_join_choice_rescan(HwcJoinChoice *choice);
extern void hwc_join_choice_end(HwcJoinChoice *choice);
extern void hwc_join_choice_explain(const HwcNodeStats *stats, struct ExplainState *es);

#endif
