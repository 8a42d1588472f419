/*
 * members.c
 *	  Makes paths of a placement.
 *
 * The model only says whether such a path is offered.  It then competes at core's prices, since the
 * model does not know of all other plans, such as look-ups in a remote index.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"

#include "compat.h"
#include "remote/spread/members.h"
#include "settings.h"

#define FORCED_COST_SHARE 1e-6

static HwcRemoteRel *
part_of(const HwcPlacement *placement, int position)
{
	double servers = list_length(placement->servers);
	HwcRemoteRel *part = palloc(sizeof(HwcRemoteRel));
	HwcSpreadPlan plan = {.position = position};

	*part = (HwcRemoteRel){.query = placement->query,
						   .visible = placement->relids,
						   .rows = clamp_row_est(placement->rows / servers),
						   .startup = placement->cost / servers,
						   .total = placement->cost / servers};
	part->query.needs = placement->needs;
	part->query.work = (HwcServerWork){.pages = placement->work.pages / servers,
									   .scanned = placement->work.scanned / servers,
									   .joined = placement->work.joined / servers};
	if (position == 0)
	{
		plan.servers = placement->servers;
		plan.inputs = placement->inputs;
		plan.network = placement->network;
		part->query.spread_parameters = placement->parameters;
	}
	part->query.spread = hwc_pack_fields(hwc_spread_plan_fields, &plan, NULL);
	return part;
}

List *
hwc_member_rels(const RelOptInfo *rel, const HwcPlacement *placement)
{
	List *members = NIL;
	ListCell *cell;

	foreach(cell, placement->servers)
	{
		RelOptInfo *member = memcpy(palloc(sizeof(RelOptInfo)), rel, sizeof(RelOptInfo));

		member->pathlist = member->partial_pathlist = NIL;
		member->consider_parallel = false;
		member->serverid = lfirst_oid(cell);
		member->userid = placement->sample->userid;
		member->useridiscurrent = placement->sample->useridiscurrent;
		member->fdwroutine = placement->sample->fdwroutine;
		member->fdw_private = part_of(placement, foreach_current_index(cell));
		members = lappend(members, member);
	}
	return members;
}

/* Each member's path in this order, or NIL if one has none */
static List *
paths_in_order(List *members, List *pathkeys, List *local_paths)
{
	List *paths = NIL;
	ListCell *member;
	ListCell *cell;

	foreach(member, members)
		foreach(cell, lfirst_node(RelOptInfo, member)->pathlist)
		{
			ForeignPath *path = lfirst_node(ForeignPath, cell);

			if (path->path.pathkeys != pathkeys)
				continue;
			if (list_length(paths) < list_length(local_paths))
				path->fdw_outerpath = list_nth(local_paths, list_length(paths));
			paths = lappend(paths, path);
			break;
		}
	return list_length(paths) == list_length(members) ? paths : NIL;
}

List *
hwc_paths_over_members(PlannerInfo *root, RelOptInfo *rel, const HwcPlacement *placement,
					   List *members, double other_ns)
{
	List *result = NIL;
	ListCell *cell;

	foreach(cell, linitial_node(RelOptInfo, members)->pathlist)
	{
		const ForeignPath *first = lfirst(cell);
		List *paths = paths_in_order(members, first->path.pathkeys, placement->local_paths);
		HwcRemoteQuery query = hwc_remote_path_of(first).query;
		double rows = query.limit > 0 ? Min(query.limit, first->path.rows) : first->path.rows;
		double ns = hwc_placement_ns(placement) +
					hwc_collection_ns(rows * list_length(members), rel->reltarget->exprs);
		Path *path;

		if (paths == NIL || !hwc_spreading_pays(ns, other_ns) ||
			!hwc_servers_suit(placement, query.needs))
			continue;
		if (first->path.pathkeys != NIL)
			path = (Path *) hwc_merge_append_path(root, rel, paths, first->path.pathkeys);
		else
			path = (Path *) hwc_append_path(root, rel, paths);

		/* The first row waits for the sources on all servers. */
		path->startup_cost = Max(path->startup_cost, placement->cost);
		result = lappend(result, path);
	}
	return result;
}

void
hwc_add_spread_path(RelOptInfo *rel, Path *path)
{
	if (hwc_force)
	{
		path->startup_cost *= FORCED_COST_SHARE;
		path->total_cost *= FORCED_COST_SHARE;
	}
	add_path(rel, path);
}
