/*
 * state.h
 *	  The state of an HwcAgg, shared by the files that set it up and run it.
 */
#ifndef HWC_OPS_AGG_STATE_H
#define HWC_OPS_AGG_STATE_H

#include "node/input.h"
#include "ops/agg/agg.h"
#include "ops/agg/grouper.h"
#include "ops/agg/ordered.h"

/* Indexes into HwcNodeStats.sums */
enum
{
	HWC_AGG_STAT_PASSED_ROWS,
	HWC_AGG_STAT_GROUPED_ROWS,
	HWC_AGG_STAT_EARLY_GROUPS
};

/* An aggregate with DISTINCT, which sees each pair of group and value once. */
typedef struct HwcDistinct
{
	struct HwcAgg *agg;
	HwcTransition *transition; /* reads column 0 */
	int column;				   /* of the node's input */
	HwcGrouper grouper;		   /* on the value, and the group if there are several */
} HwcDistinct;

/* Some groups as a batch: the child's columns, then the aggregates' results. */
typedef struct HwcGroupBatch
{
	HwcBatch batch;
	struct HwcAgg *agg;
	uint32 first;
	HwcScratch scratch;
} HwcGroupBatch;

/* For a node whose input has the columns that the arguments are computed from, all as Vars. */
typedef struct HwcDeferredArguments
{
	HwcBatch source; /* those columns, numbered as the child's */
	HwcStage stage;	 /* yields what the input otherwise would */
} HwcDeferredArguments;

/* For an early grouping; see early_exec.c. */
typedef struct HwcEarlyPace
{
	int64 rows_to_pass; /* before the next pass */
	double patience;	/* the groups from which on a pass has to show that it pays */
} HwcEarlyPace;

typedef struct HwcAgg
{
	HwcNode node;
	HwcInput input; /* keys, carried columns, arguments */
	List *input_exprs;
	HwcDeferredArguments *deferred; /* optional */
	int ncolumns;					/* of the input, with the arguments evaluated */
	int child_columns;
	int *input_of; /* for each of those that is a key or is carried */
	int nkeys;	   /* with grouping sets, the last is the set's number */
	List *sets;
	List *groupings;
	bool only_adds_groups; /* while set, rows create groups but change no state */

	List *aggrefs;		   /* one per result */
	HwcAggResult *results; /* without a transition for an ordered aggregate */
	List *transitions;	   /* those that take rows as they come */
	List *distincts;
	List *ordereds;
	Size state_size;
	AggState *context;
	bool finals_are_harmless;
	List *unsized;	  /* IntList: the results that can be of any size, apart from ordered ones */
	int batch_groups; /* the most that are returned at once */

	HwcGroupConsumer consume;		   /* for the grouper below */
	HwcGroupConsumer consume_distinct; /* for those of the HwcDistincts */
	HwcGrouper grouper;				   /* if there are keys */
	char *only_state;				   /* if there are none */
	HwcColumn *slice;				   /* room for the input's columns */
	HwcScratch scratch;

	/* For sorted input, where a pass ends before the last group that starts in a slice */
	HwcChanges *key_changes; /* NULL for other input */
	HwcBatch *held;			 /* its rows from "first_held" on start the next pass */
	int first_held;
	bool *group_starts; /* for each of its rows */

	bool is_early;
	HwcEarlyPace early;

	bool filled;   /* has the input been read since the last restart? */
	bool reusable; /* are all groups in memory, for a rescan to return again? */
	uint32 next_group;
	HwcGroupBatch output;
} HwcAgg;

/* setup.c.  Fills in all else, once the consumers are set. */
extern void hwc_agg_set_up(HwcAgg *agg, int eflags);

/* early_exec.c.  Sets the pace for the start of the input. */
extern void hwc_early_start(HwcAgg *agg);

/* The next rows of the input, each as a group; NULL at its end. */
extern HwcBatch *hwc_early_pass_on(HwcAgg *agg, bool eager);

/* Adds the rows of one pass to the grouper, which has to be empty. */
extern void hwc_early_fill(HwcAgg *agg);
extern void hwc_early_explain(const HwcNodeStats *stats, struct ExplainState *es);

/* sets.c.  Adds each row once for every set, with the other keys NULL. */
extern void hwc_agg_add_to_sets(HwcAgg *agg, const HwcBatch *batch);

/* The empty set has a group even if there is no row. */
extern void hwc_agg_add_empty_sets(HwcAgg *agg);
extern HwcColumn hwc_agg_grouping(const HwcAgg *agg, const GroupingFunc *call,
								  HwcGroupBatch *groups);

#endif
