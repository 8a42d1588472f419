/*
 * paths.h
 *	  What the files of this folder share.
 *
 *	 hooks.c   is called by core's planner
 *	 level.c   says which levels of a query are open to hwc's choice
 *	 scans.c   prices the ways to read one relation
 *	 indexes.c prices those that search an index
 *	 first_groups.c says how much of an index is read for the groups below a LIMIT
 *	 graph.c   finds what connects the relations of a join, and estimates its rows
 *	 search.c  finds the fastest tree of joins
 *	 build.c   makes core's paths of that tree
 *
 * Prices are in nanoseconds, and only choose.  The paths that are chosen have core's usual costs,
 * and win by being the only ones.  Everything is in the planner's memory context.
 */
#ifndef HWC_PLAN_PATHS_PATHS_H
#define HWC_PLAN_PATHS_PATHS_H

#include "nodes/pathnodes.h"

#include "plan/planning.h"

/* A plan that needs the cache filled, or another scan than core's, must be this much faster. */
#define HWC_PRICE_MARGIN 1.25

/* A set of the relations that are being joined, which are numbered from 0. */
typedef uint32 HwcInputs;

#define HWC_MAX_INPUTS 32

static inline bool
hwc_includes(HwcInputs set, HwcInputs part)
{
	return (part & ~set) == 0;
}

/* One way to read a whole relation. */
typedef struct HwcScanWay
{
	Path *path;
	double ns;		/* whatever a join's key filter lets through */
	double row_ns;	/* for each row that it does */
	double fill_ns; /* what the next run takes beyond that, to fill the cache */
} HwcScanWay;

/* One way to find its rows for one row of other relations. */
typedef struct HwcLookUp
{
	Path *path;
	HwcInputs needs;
	double ns;
} HwcLookUp;

typedef struct HwcJoinInput
{
	RelOptInfo *rel;
	double rows;
	HwcInputs neighbors; /* those that it has an equality with */
	List *ways;
	List *look_ups;
} HwcJoinInput;

/* Conditions that connect inputs.  For any but equalities, "left" has all of them. */
typedef struct HwcJoinEdge
{
	HwcInputs left;
	HwcInputs right;
	Bitmapset *classes; /* core's equivalence classes that it stands for, by their position */
	double share;		/* of the pairs that pass */
	double test_ns;

	/* The share grows up to this as joins leave the side with more distinct keys fewer rows. */
	double max_share;
	HwcInputs wider;
} HwcJoinEdge;

/* An outer, semi or anti join */
typedef struct HwcSpecialJoin
{
	JoinType type;
	HwcInputs left;
	HwcInputs right;
	bool may_deduplicate; /* is it a semi join that can be an inner one with distinct rows? */
} HwcSpecialJoin;

typedef struct HwcJoinGraph
{
	PlannerInfo *root;
	int ninputs;
	HwcJoinInput inputs[HWC_MAX_INPUTS];
	List *equalities; /* HwcJoinEdges, in the order in which they count for an estimate */
	List *conditions; /* the other HwcJoinEdges */
	List *special_joins;
} HwcJoinGraph;

/* A tree of joins, or one of the inputs. */
typedef struct HwcJoinTree
{
	HwcInputs inputs;
	HwcInputs neighbors;
	double rows;
	double width;
	double ns; /* 0 for an input, since its parent chooses how to read it */
	double fill_ns;
	bool needs_core; /* has it a join that only core's search can make? */

	const HwcJoinInput *input; /* NULL for a join, which has the rest */
	JoinType type;			   /* as core's path hook is told it */
	bool hashes;			   /* or else it is a nested loop */
	const struct HwcJoinTree *outer;
	const struct HwcJoinTree *inner;
	Path *outer_scan; /* where a side is an input */
	Path *inner_scan;
} HwcJoinTree;

/* level.c.  Why core has to choose how this level reads and joins these relations, or NULL. */
extern const char *hwc_level_refusal(const HwcPlanning *planning, PlannerInfo *root, List *rels);

/* Would core find a plan for them that ends within about a millisecond? */
extern bool hwc_level_is_cheap(const HwcPlanning *planning, const PlannerInfo *root, List *rels);

/* scans.c.  HwcScanWays; NIL if the relation has a path that hwc cannot price. */
extern List *hwc_price_scans(PlannerInfo *root, RelOptInfo *rel, HwcCacheView cache);

extern double hwc_price_condition(PlannerInfo *root, Node *condition);

/* The way that is fastest if so many rows are used.  Its time goes to *ns. */
extern const HwcScanWay *hwc_fastest_way(List *ways, double rows, double *ns);

/* A table's sequential scan for several processes, or NULL. */
extern Path *hwc_partial_scan(PlannerInfo *root, RelOptInfo *rel);

/*
 * Is a plan worth the run that fills the cache for it, if the other takes "unfilled_ns"?  Stock is
 * known to take at least "known_ns".
 */
extern bool hwc_filling_pays(double ns, double fill_ns, double unfilled_ns, double known_ns);

/* indexes.c.  One execution of a parameterized path, or -1 if it is of no use. */
extern double hwc_price_look_up(PlannerInfo *root, const Path *path);

/*
 * first_groups.c.  The share of a table's rows that make the groups which a LIMIT lets through, if
 * they are read in order.  0 if it is not known, or the query is of another kind.
 */
extern double hwc_share_of_first_groups(PlannerInfo *root, const RelOptInfo *rel);

/* graph.c.  The inputs' ways are left for the caller to price. */
extern HwcJoinGraph *hwc_make_join_graph(PlannerInfo *root, List *rels);

/* Finds the special join that joining these sets is, if any.  False if they may not be joined. */
extern bool hwc_may_join(const HwcJoinGraph *graph, HwcInputs one, HwcInputs other,
						 const HwcSpecialJoin **special);

/* The share of all pairs that pass the equalities between two trees. */
extern double hwc_matching_share(const HwcJoinGraph *graph, const HwcJoinTree *one,
								 const HwcJoinTree *other);

/* search.c.  NULL if there is no tree. */
extern const HwcJoinTree *hwc_search_joins(const HwcJoinGraph *graph);

/* build.c.  NULL if core does not allow the tree, and then nothing has changed. */
extern RelOptInfo *hwc_build_joins(PlannerInfo *root, const HwcJoinTree *tree);

/* For core's set_join_pathlist_hook. */
extern void hwc_see_join(RelOptInfo *joined, const RelOptInfo *outer, JoinType type,
						 JoinPathExtraData *extra);

#endif
