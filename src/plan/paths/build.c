/*
 * build.c
 *	  Makes core's relations and paths for a tree of joins.
 *
 * make_join_rel() checks that each join is legal and works out its conditions, which it passes to
 * the hook for join paths.  There the tree's path is made, and it then replaces those that core has
 * made.  Where the hook is not called, or another extension offers a path, core's choice stands.
 *
 * Each join also gets a path for several processes, where there is one.  Core decides further up
 * whether to use it.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "plan/paths/paths.h"

/* With fewer rows, each process builds a hash table of its own. */
#define MIN_SHARED_ROWS 50000

/* A tree, or one of its inputs, as core's. */
typedef struct Side
{
	RelOptInfo *rel;
	Path *path;
	Path *partial; /* optional */
} Side;

/* The join that make_join_rel() is working on. */
typedef struct Step
{
	PlannerInfo *root;
	const HwcJoinTree *tree;
	Side outer;
	Side inner;
	Side result;
} Step;

static Step *step_at_hand;

static bool
belongs_to(Relids relids, const Side *side)
{
	return bms_is_subset(relids, side->rel->relids);
}

static List *
hash_clauses(const Step *step, JoinType type, const JoinPathExtraData *extra)
{
	List *clauses = NIL;
	ListCell *cell;

	foreach(cell, extra->restrictlist)
	{
		RestrictInfo *clause = lfirst(cell);

		if (!clause->can_join || !OidIsValid(clause->hashjoinoperator) ||
			(IS_OUTER_JOIN(type) && RINFO_IS_PUSHED_DOWN(clause, step->result.rel->relids)))
			continue;
		if ((belongs_to(clause->left_relids, &step->outer) &&
			 belongs_to(clause->right_relids, &step->inner)) ||
			(belongs_to(clause->left_relids, &step->inner) &&
			 belongs_to(clause->right_relids, &step->outer) &&
			 OidIsValid(get_commutator(castNode(OpExpr, clause->clause)->opno))))
			clauses = lappend(clauses, clause);
	}
	return clauses;
}

static Path *
make_join(const Step *step, JoinType type, JoinPathExtraData *extra, Path *outer, Path *inner)
{
	bool is_shared = inner == step->inner.partial;
	JoinCostWorkspace workspace;
	List *clauses;

	if (!step->tree->hashes)
	{
		if (inner->param_info == NULL && enable_material &&
			!ExecMaterializesOutput(inner->pathtype))
			inner = (Path *) hwc_material_path(step->inner.rel, inner);
		hwc_initial_cost_nestloop(step->root, &workspace, type, outer, inner, extra);
		return (Path *) create_nestloop_path(step->root, step->result.rel, type, &workspace, extra,
											 outer, inner, extra->restrictlist, NIL, NULL);
	}
	if ((clauses = hash_clauses(step, type, extra)) == NIL)
		return NULL;
	initial_cost_hashjoin(step->root, &workspace, type, clauses, outer, inner, extra, is_shared);
	return (Path *) create_hashjoin_path(step->root, step->result.rel, type, &workspace, extra,
										 outer, inner, is_shared, extra->restrictlist, NULL,
										 clauses);
}

/* The inner side for a join in several processes, or NULL if there can be no such join. */
static Path *
parallel_inner(const Step *step, JoinType type)
{
	const Side *inner = &step->inner;
	bool fills_inner = type == JOIN_RIGHT || type == JOIN_FULL || HWC_IS_RIGHT_ANTI(type);

	if (!step->result.rel->consider_parallel || step->outer.partial == NULL ||
		type == JOIN_UNIQUE_OUTER || HWC_IS_RIGHT_SEMI(type) ||
		(fills_inner && !HWC_HAS_PARALLEL_RIGHT_JOINS))
		return NULL;
	if (step->tree->hashes && inner->partial != NULL && enable_parallel_hash &&
		(fills_inner || inner->path->rows >= MIN_SHARED_ROWS ||
		 inner->path->total_cost > parallel_setup_cost))
		return inner->partial;
	return !fills_inner && inner->path->parallel_safe ? inner->path : NULL;
}

/* A side of a join that runs in one process, with workers of its own if core expects a gain. */
static Path *
serial_side(PlannerInfo *root, const Side *side)
{
	Path *gather;

	if (side->partial == NULL)
		return side->path;
	gather = (Path *) create_gather_path(root, side->rel, side->partial, side->rel->reltarget, NULL,
										 &side->path->rows);
	return gather->total_cost < side->path->total_cost ? gather : side->path;
}

void
hwc_see_join(RelOptInfo *joined, const RelOptInfo *outer, JoinType type, JoinPathExtraData *extra)
{
	Step *step = step_at_hand;
	Path *shared;
	Path *outer_path;
	Path *inner_path;

	if (step == NULL || type != step->tree->type || HWC_IS_GROUPED_REL(joined) ||
		outer !=
			(type == JOIN_UNIQUE_OUTER ? HWC_DEDUPLICATED_REL(step->outer.rel) : step->outer.rel))
		return;
	step->result.rel = joined;
	joined->rows = clamp_row_est(step->tree->rows);

	shared = parallel_inner(step, type);
	outer_path = shared ? step->outer.path : serial_side(step->root, &step->outer);
	inner_path = shared ? step->inner.path : serial_side(step->root, &step->inner);
	if (type == JOIN_UNIQUE_OUTER)
	{
		outer_path = hwc_deduplicated_path(step->root, step->outer.rel, outer_path, extra->sjinfo);
		type = JOIN_INNER;
	}
	if (outer_path != NULL && inner_path != NULL)
		step->result.path = make_join(step, type, extra, outer_path, inner_path);
	if (shared != NULL)
		step->result.partial = make_join(step, type, extra, step->outer.partial, shared);
}

static Side
scanned_side(PlannerInfo *root, RelOptInfo *rel, Path *scan)
{
	Path *partial = rel->partial_pathlist ? linitial(rel->partial_pathlist) : NULL;

	if (scan->pathtype == T_SeqScan)
		partial = hwc_partial_scan(root, rel);
	if (scan->param_info != NULL || (partial != NULL && partial->pathtype != scan->pathtype))
		partial = NULL;
	return (Side){.rel = rel, .path = scan, .partial = partial};
}

static bool
has_custom_path(const RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, rel->pathlist)
		if (IsA(lfirst(cell), CustomPath))
			return true;
	return false;
}

static RelOptInfo *
make_rel(Step *step)
{
	Step *enclosing = step_at_hand;
	RelOptInfo *rel;

	step_at_hand = step;
	PG_TRY();
	{
		rel = make_join_rel(step->root, step->outer.rel, step->inner.rel);
	}
	PG_FINALLY();
	{
		step_at_hand = enclosing;
	}
	PG_END_TRY();
	return rel;
}

/* The result has no relation if core does not allow the tree. */
static Side
build_side(PlannerInfo *root, const HwcJoinTree *tree, Path *scan)
{
	Step step = {.root = root, .tree = tree};
	RelOptInfo *rel;

	if (tree->input != NULL)
		return scanned_side(root, tree->input->rel, scan);
	if ((step.outer = build_side(root, tree->outer, tree->outer_scan)).rel == NULL ||
		(step.inner = build_side(root, tree->inner, tree->inner_scan)).rel == NULL ||
		(rel = make_rel(&step)) == NULL || rel->pathlist == NIL)
		return (Side){0};

	/* Only core's own search finishes such a twin.  hwc groups early in the finished plan. */
	hwc_forget_grouped_rel(rel);
	if (step.result.path != NULL && !IS_DUMMY_REL(rel) && !has_custom_path(rel))
	{
		rel->pathlist = list_make1(step.result.path);
		rel->partial_pathlist = step.result.partial ? list_make1(step.result.partial) : NIL;
	}
	set_cheapest(rel);
	if (rel->cheapest_total_path->param_info != NULL)
		return (Side){0};
	return (Side){.rel = rel,
				  .path = rel->cheapest_total_path,
				  .partial = rel->partial_pathlist ? linitial(rel->partial_pathlist) : NULL};
}

RelOptInfo *
hwc_build_joins(PlannerInfo *root, const HwcJoinTree *tree)
{
	int earlier_rels = list_length(root->join_rel_list);
	RelOptInfo *rel = build_side(root, tree, NULL).rel;

	if (rel == NULL)
	{
		/* Core makes its hash table of the list again if it needs one. */
		root->join_rel_list = list_truncate(root->join_rel_list, earlier_rels);
		root->join_rel_hash = NULL;
	}
	else if (!bms_is_subset(root->all_baserels, rel->relids))
	{
		generate_useful_gather_paths(root, rel, false);
		set_cheapest(rel);
	}
	return rel;
}
