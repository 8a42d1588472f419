/*
 * input.h
 *	  Reads batches from a child node, whether it is hwc's or core's.
 */
#ifndef HWC_NODE_INPUT_H
#define HWC_NODE_INPUT_H

#include "node/node.h"

/*
 * A ForeignScan that can hand over its result as batches.  This starts its fdw_state.
 * The input calls produce() from within ExecProcNode(), which rescans and instruments.
 */
typedef struct HwcSource
{
	bool (*accept_filter)(struct HwcSource *source, struct HwcKeyFilter *filter, List *keys);
	HwcBatch *(*produce)(struct HwcSource *source, bool eager);
	struct HwcParcel *parcel; /* the input's */
} HwcSource;

/* Returns NULL if the child is no such node. */
extern HwcSource *(*hwc_source_hook)(PlanState *child, bool hoist_stable);

/* For the planner: is this the kind of node that can be one? */
extern bool (*hwc_plan_is_source)(const Plan *plan);

typedef struct HwcInput
{
	PlanState *child;
	HwcNode *node; /* the child, if it is hwc's */
	HwcStage stage;
	bool finished;

	/* For one of core's nodes, whose rows are collected into batches */
	bool harmless;	   /* may rows be read that stock would not have asked for? */
	int lazy_rows;	   /* how many to read ahead; doubles with each batch */
	int ncolumns;	   /* that the stage reads */
	int *columns;	   /* their numbers, ascending */
	HwcStorage *types; /* and types */
	HwcScratch scratch;
	HwcBatch batch;

	/* The child, or an Append's members, where they have batches */
	List *sources;
	bool members_eager;	 /* the kind of request, which an Append cannot pass on */
	HwcBatch *delivered; /* a member's batch, which waits until the rows before it are read */
} HwcInput;

/* Initialises a child plan, without the flags that only the parent has to honour. */
extern PlanState *hwc_input_init_child(HwcNode *parent, Plan *plan, int eflags);

/*
 * The batches will hold the values of "outputs" for the child's rows that pass
 * "conditions".  Both refer to the child with OUTER_VAR, or with INNER_VAR if it
 * is the parent's inner child.
 */
extern void hwc_input_init(HwcInput *input, HwcNode *parent, PlanState *child, List *conditions,
						   List *outputs);

/* The same for the outer child's columns as they are.  Only the used ones have values. */
extern void hwc_input_init_columns(HwcInput *input, HwcNode *parent, const Bitmapset *used);

/* The next batch, or NULL at the end.  See expr/stage.h for "eager". */
extern HwcBatch *hwc_input_next(HwcInput *input, bool eager);

/* Does the child have any row?  Fetches at most one lazily, and evaluates nothing on it. */
extern bool hwc_input_has_rows(HwcInput *input);

/* Starts again, rescanning the child. */
extern void hwc_input_rescan(HwcInput *input);

/* The same for a child that somebody else rescans. */
extern void hwc_input_forget(HwcInput *input);

/*
 * push_filter.c.  In all of these, "keys" are Vars of the child's result.
 *
 * For a filter's owner: asks the nodes below to apply it.  Will any?
 */
extern bool hwc_input_push_filter(HwcInput *input, struct HwcKeyFilter *filter, List *keys);

/* For pass_filter_on().  If no node below takes the filter, the input applies it itself. */
extern void hwc_input_pass_filter(HwcInput *input, struct HwcKeyFilter *filter, List *keys);

/* The same if the rows, or what is made of them, outlast a rescan.  That rules out some filters. */
extern bool hwc_input_pass_filter_to_store(HwcInput *input, struct HwcKeyFilter *filter,
										   List *keys);
extern bool hwc_filter_may_reach_store(const struct HwcKeyFilter *filter);

/* Does the filter keep or drop whole groups, of rows that are equal in these Vars? */
extern bool hwc_filter_keeps_groups_whole(const struct HwcKeyFilter *filter, List *keys,
										  List *group_keys, List *operators, List *collations);

/* For a child that is read without an input.  Will it, or a node below it, apply the filter? */
extern bool hwc_node_offer_filter(HwcNode *node, struct HwcKeyFilter *filter, List *keys);

/* Do all these Vars come from that side of a join? */
extern bool hwc_keys_are_outer(List *keys);
extern bool hwc_keys_are_inner(List *keys);

#endif
