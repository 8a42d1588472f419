/*
 * partitionwise.c
 *	  Turns on core's partitionwise planning for a query level that reads shards.
 *
 * Core offers a partition's server a join or a grouping only under enable_partitionwise_join and
 * enable_partitionwise_aggregate, which are off by default.  They are turned on here from when a
 * level is found to have a shard until it is planned, unless somebody has set them.  An error
 * restores them as it does a function's SET clause.
 *
 * That is done only for the shards' sake.  Shards that each have a join or grouping of their own on
 * the coordinator are read one after the other, so such plans are kept out.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "utils/guc.h"

#include "compat.h"
#include "remote/fdw/partitionwise.h"
#include "remote/fdw/plan.h"
#include "remote/fdw/plan_join.h"
#include "remote/fdw/plan_paths.h"

typedef enum Setting
{
	FOR_JOINS,
	FOR_GROUPINGS,
	NSETTINGS
} Setting;

/* A level for which the settings were changed.  It lives in the planner's memory. */
typedef struct Level
{
	dlist_node node;
	MemoryContextCallback on_reset;
	PlannerInfo *root;
	int settings_level;
	bool turned_on[NSETTINGS];
} Level;

static dlist_head levels = DLIST_STATIC_INIT(levels);

static HWC_RELATION_HOOK_TYPE previous_relation_hook;
static set_join_pathlist_hook_type previous_join_hook;
static create_upper_paths_hook_type previous_upper_hook;

static void
forget_level(void *level)
{
	dlist_delete(&((Level *) level)->node);
}

static Level *
level_of(const PlannerInfo *root)
{
	dlist_iter iter;

	dlist_foreach(iter, &levels)
		if (dlist_container(Level, node, iter.cur)->root == root)
			return dlist_container(Level, node, iter.cur);
	return NULL;
}

/* A subquery is planned under the settings that were changed for a level around it. */
static bool
were_turned_on(const PlannerInfo *root, Setting setting)
{
	for (; root != NULL; root = root->parent_root)
	{
		const Level *level = level_of(root);

		if (level && level->turned_on[setting])
			return true;
	}
	return false;
}

static bool
is_shard(const RelOptInfo *rel)
{
	return rel != NULL && IS_OTHER_REL(rel) && hwc_plans_queries(rel->fdwroutine);
}

static bool
joins_or_groups(const PlannerInfo *root)
{
	int tables = 0;

	for (int r = 1; r < root->simple_rel_array_size; r++)
		tables +=
			root->simple_rel_array[r] && root->simple_rel_array[r]->reloptkind == RELOPT_BASEREL;
	return tables > 1 || root->parse->hasAggs || root->parse->groupClause != NIL;
}

/* Returns whether the setting was still at its default. */
static bool
turn_on(const char *name)
{
	if (hwc_setting_source(name) != PGC_S_DEFAULT)
		return false;
	set_config_option(name, "on", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	return true;
}

/* Core meets all partitions that it has not pruned before it first looks at the settings. */
static void
see_relation(HWC_RELATION_HOOK_PARAMS)
{
	Level *level;

	if (previous_relation_hook)
		previous_relation_hook(HWC_RELATION_HOOK_ARGS);
	if (!is_shard(rel) || level_of(root) || !hwc_may_push_down(root) || !joins_or_groups(root))
		return;

	level = MemoryContextAlloc(root->planner_cxt, sizeof(Level));
	*level = (Level){.on_reset = {.func = forget_level, .arg = level},
					 .root = root,
					 .settings_level = NewGUCNestLevel()};
	dlist_push_head(&levels, &level->node);
	MemoryContextRegisterResetCallback(root->planner_cxt, &level->on_reset);
	level->turned_on[FOR_JOINS] = turn_on("enable_partitionwise_join");
	level->turned_on[FOR_GROUPINGS] = turn_on("enable_partitionwise_aggregate");
}

/* Could all shards of the relation, at any depth, take on a join?  Notes whether it has any. */
static bool
shards_can_join(const RelOptInfo *rel, bool *has_shards)
{
	if (is_shard(rel) && !IS_DUMMY_REL((RelOptInfo *) rel) &&
		!IS_PARTITIONED_REL((RelOptInfo *) rel))
	{
		*has_shards = true;
		return rel->fdw_private != NULL;
	}
	for (int p = 0; rel->part_rels != NULL && p < rel->nparts; p++)
		if (rel->part_rels[p] != NULL && !shards_can_join(rel->part_rels[p], has_shards))
			return false;
	return true;
}

/* Tables that are partitioned alike may still keep equal keys on different servers. */
static bool
are_placed_apart(const RelOptInfo *outer, const RelOptInfo *inner)
{
	if (outer->nparts != inner->nparts || outer->part_rels == NULL || inner->part_rels == NULL)
		return false;
	for (int p = 0; p < outer->nparts; p++)
		if (outer->part_rels[p] && inner->part_rels[p] &&
			outer->part_rels[p]->serverid != inner->part_rels[p]->serverid)
			return true;
	return false;
}

/* Core calls this for the whole relations before it joins their partitions. */
static void
see_join(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer, RelOptInfo *inner, JoinType type,
		 JoinPathExtraData *extra)
{
	bool has_shards = false;

	/* This is how core itself marks a join that is not to be made by partitions. */
	if (rel->part_scheme && !IS_OTHER_REL(rel) && were_turned_on(root, FOR_JOINS) &&
		!(shards_can_join(outer, &has_shards) && shards_can_join(inner, &has_shards) &&
		  has_shards && !are_placed_apart(outer, inner) &&
		  hwc_join_may_be_sent(root, rel, extra->restrictlist)))
		rel->nparts = 0;
	if (previous_join_hook)
		previous_join_hook(root, rel, outer, inner, type, extra);
}

/* A shard that is grouped here keeps the next one waiting for about as long as its scan takes. */
void
hwc_charge_local_grouping(PlannerInfo *root, const RelOptInfo *shard, RelOptInfo *rel)
{
	ListCell *cell;

	if (!were_turned_on(root, FOR_GROUPINGS) || shard->cheapest_total_path == NULL)
		return;
	foreach(cell, rel->pathlist)
	{
		((Path *) lfirst(cell))->startup_cost += shard->cheapest_total_path->total_cost;
		((Path *) lfirst(cell))->total_cost += shard->cheapest_total_path->total_cost;
	}
}

static void
see_upper_stage(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *rel,
				void *extra)
{
	Level *level = stage == UPPERREL_FINAL ? level_of(root) : NULL;

	if (previous_upper_hook)
		previous_upper_hook(root, stage, input, rel, extra);
	if (level)
	{
		AtEOXact_GUC(true, level->settings_level);
		level->root = NULL;
	}
}

void
hwc_partitionwise_init(void)
{
	previous_relation_hook = HWC_RELATION_HOOK;
	HWC_RELATION_HOOK = see_relation;
	previous_join_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = see_join;
	previous_upper_hook = create_upper_paths_hook;
	create_upper_paths_hook = see_upper_stage;
}
