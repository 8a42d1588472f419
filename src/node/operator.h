/*
 * operator.h
 *	  The descriptor of an operator: all that the rest of hwc knows about it.
 *
 * Each operator defines its descriptor in its plan.c, and ops/operators.c registers them all.  The
 * planner's walk, the model, hwc_stats() and the reports reach operators only through these.
 */
#ifndef HWC_NODE_OPERATOR_H
#define HWC_NODE_OPERATOR_H

#include "nodes/extensible.h"

#include "node/fields.h"

struct HwcActual;
struct HwcDivision;
struct HwcNodeStats;
struct HwcPlace;
struct HwcSplit;
struct HwcWork;

/* What an operator is asked about one of core's nodes.  "No" is always the cautious answer. */
typedef enum HwcTrait
{
	HWC_MAY_GIVE_BATCHES,	 /* the operator is likely to take it, so its parent may get batches */
	HWC_READS_ALL_INPUT,	 /* before it returns a row */
	HWC_IGNORES_INPUT_ORDER, /* its result does not depend on that, apart from ties */
	HWC_MAY_STOP_EARLY,		 /* it may leave input unread, although all its own rows are read */
	HWC_WORKS_HARMLESSLY,	 /* apart from its expressions it raises no error; see inspect/harm.h */
	HWC_LEAVES_ROWS_PACKED,	 /* it copies or drops its children's rows without taking them apart */
	HWC_RESTARTS_SLOWLY,	 /* the operator's node would take longer to start over */
	HWC_GUESSES_ROWS /* it may return far fewer rows than estimated, even without a filter */
} HwcTrait;

typedef struct HwcOperator
{
	CustomScanMethods custom_scan; /* {the name in EXPLAIN, hwc_node_create} */
	const char *totals;			   /* the row of hwc_stats() that counts its nodes */
	const struct HwcNodeMethods *methods;

	/* Its plan data, if it has any; see plan_data.h. */
	const HwcPlanField *fields;
	Size data_size;

	/*
	 * The kinds of core's nodes that it takes over.  replace() returns the new node, whose
	 * children are still core's, or else what hwc_refuse() returns.
	 */
	NodeTag replaces[2];
	Plan *(*replace)(Plan *plan, const struct HwcPlace *place);

	/*
	 * All that follows is optional.  These describe core's nodes of those kinds, whether they
	 * are replaced or not.
	 */
	bool (*has_trait)(const Plan *plan, HwcTrait trait);
	void (*predict_core)(struct HwcWork *work);

	/* Improves on "place", which says that the node reads all columns of perhaps a few rows. */
	void (*place_child)(Plan *parent, const Plan *child, const struct HwcPlace *above,
						struct HwcPlace *place);

	/* A reason to leave the node to core that also rules out prepare(), or NULL. */
	const char *(*objection)(Plan *plan);

	/* Rearranges core's nodes before the walk.  Returns whether the model has to look again. */
	bool (*prepare_statement)(const struct HwcPlace *root);

	/*
	 * Sees a node of any kind first of all, and returns one of its own nodes or NULL.  It answers
	 * for volatile calls itself.  place_child() then gets that node as the parent.
	 */
	Plan *(*take_over)(Plan *plan, const struct HwcPlace *place);

	/* Sees a node of any kind before it is replaced, and returns it or an equivalent plan. */
	Plan *(*prepare)(Plan *plan, const struct HwcPlace *place);

	/*
	 * Chooses, before the walk, the subplans that its nodes will read as batches.  That settles
	 * which nodes it replaces, so the walk does not refuse those for reasons of its own.
	 */
	Bitmapset *(*claim_subplans)(const struct HwcPlace *root);

	/* Is this an Aggref or a WindowFunc that it runs itself, and knows to raise no error? */
	bool (*vouches_for)(const Node *call);

	/*
	 * For its own nodes and for core's of its kinds, after the walk; see ops/divide.h.  divide()
	 * returns a part that does the node's work, or NULL.  The split has columns only if it is
	 * "in_order".  gather() lists Plans that could take the node's place, and have a gather
	 * somewhere inside.  Some may be NULL.
	 */
	Plan *(*divide)(Plan *plan, const struct HwcSplit *split, struct HwcDivision *division);
	List *(*gather)(Plan *plan, struct HwcDivision *division);

	/* The rest describes its own nodes.  Without predict(), one is priced as a projection. */
	void (*predict)(struct HwcWork *work);
	Oid (*ordering_index)(const Plan *plan);  /* in whose order a scan returns its rows */
	int (*planned_workers)(const Plan *plan); /* of a node that starts workers */
	bool makes_inner_child; /* does replace() make that too, so that the walk must skip it? */
	bool takes_key_filter;	/* does a join's key filter spare it most of its work on a row? */

	/* For reports: what the model needs beyond row counts, and whether workers could help. */
	void (*add_actuals)(const struct HwcNodeStats *stats, struct HwcActual *actual);
	bool is_indivisible;
} HwcOperator;

/* All registered descriptors, in order. */
extern List *hwc_operators;

extern void hwc_register_operator(const HwcOperator *op);

/* The descriptor of one of hwc's nodes, or NULL for any other. */
extern const HwcOperator *hwc_operator_of(const Plan *plan);

/* The first operator that replaces this kind of core's node, which describes it; or NULL. */
extern const HwcOperator *hwc_operator_for(const Plan *plan);

/* Whichever of those two applies. */
static inline const HwcOperator *
hwc_operator_in_charge(const Plan *plan)
{
	return hwc_operator_of(plan) ? hwc_operator_of(plan) : hwc_operator_for(plan);
}

/* The kind of core's node, or the first kind that one of hwc's stands for; T_Invalid if none. */
static inline NodeTag
hwc_kind_of(const Plan *plan)
{
	return hwc_operator_of(plan) ? hwc_operator_of(plan)->replaces[0] : nodeTag(plan);
}

/* How many workers the node is to start, whether it is core's or hwc's.  0 for most. */
extern int hwc_planned_workers(const Plan *plan);

static inline bool
hwc_operator_replaces(const HwcOperator *op, const Plan *plan)
{
	return op->replaces[0] == nodeTag(plan) || op->replaces[1] == nodeTag(plan);
}

static inline bool
hwc_is_batched(const Plan *plan)
{
	return hwc_operator_of(plan) != NULL;
}

/* False for a node that no operator describes. */
extern bool hwc_has_trait(const Plan *plan, HwcTrait trait);

#endif
