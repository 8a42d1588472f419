/*
 * ordered.h
 *	  Aggregates that need each group's values in order: those with ORDER BY or
 *	  DISTINCT, percentiles and mode().
 *
 * The values of all groups of a pass are sorted together, by group first.  They reach
 * the aggregate only as the groups are returned, so that few states exist at a time.
 */
#ifndef HWC_OPS_AGG_ORDERED_H
#define HWC_OPS_AGG_ORDERED_H

#include "utils/fmgroids.h"

#include "expr/aggregates/aggregates.h"
#include "expr/changes.h"
#include "node/node.h"
#include "store/sort/sorter.h"

typedef struct HwcOrderedGroup
{
	int64 count; /* of its rows for an ordered set, else of their bytes */

	/* Only with DISTINCT: a bit for NULL and for each of the first codes that the group has had */
	uint32 seen;
	uint32 epoch; /* of the dictionary that those belong to */
} HwcOrderedGroup;

/* One input, and all aggregates that share it. */
typedef struct HwcOrdered
{
	Aggref *aggref;
	List *results;	 /* HwcAggResults, HwcPercentiles, or NULLs for mode() */
	List *positions; /* IntList: of each among the node's results */

	/* Set by the owner */
	int *args;	 /* input columns, with those that are only sorted by */
	int filter;	 /* input column, or -1 */
	Size offset; /* of an HwcOrderedGroup in a group's state */
	Size limit;
	HwcNodeStats *stats;

	int nargs;
	HwcSorter *sorter; /* of the group's number and the arguments */
	bool sorting;	   /* has it been started in this pass? */
	HwcBatch held;	   /* sorted rows, of which those from "next" on are unread */
	int next;
	HwcColumn *columns;
	HwcScratch scratch;
	Size peak_memory;

	/* For percentiles */
	struct HwcSelection *selection; /* NULL if their type has none */

	/* For DISTINCT and mode() */
	HwcChanges *changes; /* of the group, and of each argument */
	uint64 dictionary;	 /* for DISTINCT: the id of the latest that its argument came with */
	uint32 epoch;		 /* how many of those there have been */
	bool *run_starts;	 /* for mode(): does a held row differ from the one before? */

	HwcTransition transition; /* unless it is an ordered set */
} HwcOrdered;

static inline Size
hwc_ordered_group_size(const Aggref *aggref)
{
	return aggref->aggdistinct ? sizeof(HwcOrderedGroup) : offsetof(HwcOrderedGroup, seen);
}

static inline bool
hwc_is_mode(const Aggref *aggref)
{
	return aggref->aggfnoid == F_MODE;
}

extern HwcOrdered *hwc_ordered_create(Aggref *aggref, EState *estate);
extern bool hwc_ordered_serves(const HwcOrdered *ordered, const Aggref *aggref);
extern void hwc_ordered_add_result(HwcOrdered *ordered, Aggref *aggref, int position);

/* A pass consists of these two, then results for all its groups in order, then a reset. */
extern void hwc_ordered_add(HwcOrdered *ordered, const HwcAggRows *rows);
extern void hwc_ordered_finish(HwcOrdered *ordered, const HwcAggRows *groups);
extern void hwc_ordered_reset(HwcOrdered *ordered);

/* The most that sorting has taken, and what the current states take. */
extern Size hwc_ordered_memory(const HwcOrdered *ordered);

/* "groups" has the states of all groups.  Returns how many from "first" on fit in one batch. */
extern int hwc_ordered_batch_size(const HwcOrdered *ordered, const HwcAggRows *groups, uint32 first,
								  int most);

/* Fills in the columns at this input's positions. */
extern void hwc_ordered_results(HwcOrdered *ordered, const HwcAggRows *groups, uint32 first, int n,
								HwcColumn *results, HwcScratch *scratch);

/* What ordered.c shares with mode.c and percentile.c */

static inline int64 *
hwc_ordered_count(const HwcOrdered *ordered, const HwcAggRows *groups, uint32 group)
{
	return (int64 *) (groups->states + group * groups->stride + ordered->offset);
}

/* ordered_values.c.  Gives rows to the sorter, and starts it if these are the first. */
extern void hwc_ordered_sort(HwcOrdered *ordered, const HwcColumn *columns, int n);

/* Makes sure that there is an unread row in "held".  False at the end. */
extern bool hwc_ordered_hold(HwcOrdered *ordered);

/* mode.c */
extern HwcColumn hwc_mode_results(HwcOrdered *ordered, const HwcAggRows *groups, uint32 first,
								  int n, HwcScratch *scratch);

/* percentile.c.  Is this percentile_cont or percentile_disc, with valid and constant fractions? */
extern bool hwc_percentile_is_supported(const Aggref *aggref);

extern struct HwcPercentile *hwc_percentile_create(const Aggref *aggref);
extern struct HwcSelection *hwc_selection_create(const HwcSortKey *key);

/* Keeps the rows for selection.  False if they, and all before them, are for the sorter. */
extern bool hwc_selection_add(HwcOrdered *ordered, const HwcColumn *columns, int n);
extern void hwc_selection_finish(HwcOrdered *ordered, const HwcAggRows *groups);
extern void hwc_selection_reset(struct HwcSelection *selection);
extern void hwc_percentile_results(HwcOrdered *ordered, const HwcAggRows *groups, uint32 first,
								   int n, HwcColumn *results, HwcScratch *scratch);

#endif
