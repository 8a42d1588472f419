/*
 * probe.h
 *	  Matches batches of outer rows against a join's table.
 */
#ifndef HWC_OPS_JOIN_PROBE_H
#define HWC_OPS_JOIN_PROBE_H

#include "ops/join/table.h"

/* What a join type does with its matches, and with rows that have none. */
typedef struct HwcJoinRules
{
	bool single_match;	  /* an outer row is done after its first match */
	bool emit_matches;	  /* false for the anti joins */
	bool emit_inner_once; /* right semi */
	bool fill_outer;	  /* return outer rows without a match */
	bool fill_inner;	  /* return inner rows without a match */
	bool is_swapped;	  /* is "inner" the plan's outer side, and "outer" its inner? */
} HwcJoinRules;

/* Pairs of rows as a batch, with the outer child's columns and then the inner's. */
typedef struct HwcPairBatch
{
	HwcBatch batch;
	const struct HwcProbe *probe;
	const HwcRowNumber *outer_rows; /* NULL if the outer columns are all NULL */
	char *const *inner_rows;
	HwcScratch scratch;
} HwcPairBatch;

/* A batch of matches may be interleaved with a batch of unmatched rows. */
#define HWC_MAX_JOINED_ROWS (2 * HWC_BATCH_ROWS)

typedef struct HwcProbe
{
	HwcJoinRules rules;
	HwcJoinSide *outer;
	HwcJoinTable *table;
	int first_columns; /* of a pair's, those of the plan's outer side */
	int batch_rows;	   /* the most that are returned at once */
	int ncolumns;
	HwcStage condition; /* the join's conditions other than its keys */
	char *null_row;

	/* The candidates for each entry of a lone key's dictionary */
	HwcEntryMemo entry_ranges;
	bool entries_proved;

	/* The current batch of outer rows */
	const HwcHashedBatch *input;
	bool prefetch;
	bool last_chance; /* will these rows meet no other part of the inner side? */
	bool cautious;	  /* has speculation on the conditions failed? */
	int position;	  /* rows before this have no candidates left */
	bool proved;	  /* does every candidate have the key that was looked up, unless it is NULL? */
	HwcCandidates candidates; /* at the start */
	uint32 begin[HWC_BATCH_ROWS];
	uint32 end[HWC_BATCH_ROWS];
	bool matched[HWC_BATCH_ROWS];
	uint32 first_match[HWC_BATCH_ROWS]; /* for single_match */

	/* Candidates, of which the matches are then kept */
	HwcRowNumber pair_outer[HWC_BATCH_ROWS];
	uint32 pair_entries[HWC_BATCH_ROWS];
	char *pair_inner[HWC_BATCH_ROWS];

	/* Joined rows that are ready to be returned */
	const HwcRowNumber *ready_outer;
	char *const *ready_inner;
	int nready;
	HwcRowNumber merged_outer[HWC_MAX_JOINED_ROWS];
	char *merged_inner[HWC_MAX_JOINED_ROWS];

	HwcPairBatch pairs;
} HwcProbe;

extern void hwc_probe_init(HwcProbe *probe, HwcJoinRules rules, HwcJoinSide *outer,
						   HwcJoinTable *table, HwcProgram *program, List *conditions);

/* For another outer side than before, or other rules. */
extern void hwc_probe_set_outer(HwcProbe *probe, HwcJoinRules rules, HwcJoinSide *outer);
extern void hwc_probe_reset(HwcProbe *probe);

/* To be called whenever the table has been given other rows. */
extern void hwc_probe_forget_table(HwcProbe *probe);

/*
 * Starts on a batch, which must last until hwc_probe_next() returns NULL.  If the
 * table holds just a part of the inner rows, "earlier" says which rows other parts
 * have matched; "matched" afterwards says the same with this part included.
 */
extern void hwc_probe_start(HwcProbe *probe, const HwcHashedBatch *input, const bool *earlier,
							bool last_chance, bool prefetch);
extern HwcBatch *hwc_probe_next(HwcProbe *probe, bool eager);

/* The inner rows without a match, from *entry on.  NULL at the end. */
extern HwcBatch *hwc_probe_unmatched(HwcProbe *probe, uint64 *entry);

#endif
