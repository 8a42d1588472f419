/*
 * members.h
 *	  Paths that run a placement's query on each of its servers.
 */
#ifndef HWC_REMOTE_SPREAD_MEMBERS_H
#define HWC_REMOTE_SPREAD_MEMBERS_H

#include "remote/spread/placement.h"

/*
 * For each server a copy of the relation, without paths, that looks like a foreign one to the
 * planning in fdw/.  Its fdw_private is the server's part of the placement.
 */
extern List *hwc_member_rels(const RelOptInfo *rel, const HwcPlacement *placement);

/*
 * Once those have paths: an Append of them, a Merge Append, both or neither.  Each has to beat the
 * model's time for the best other way.
 */
extern List *hwc_paths_over_members(PlannerInfo *root, RelOptInfo *rel,
									const HwcPlacement *placement, List *members, double other_ns);

/* Adds a path that has such a one in it.  Under hwc.force it prevails. */
extern void hwc_add_spread_path(RelOptInfo *rel, Path *path);

#endif
