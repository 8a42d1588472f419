/*
 * estimates.h
 *	  Gives the planner the sizes and statistics of foreign tables, which nobody need analyse.
 *
 *	 inquiry.c     asks a server, and gives up soon and quietly
 *	 questions.c   the SQL, and what its answers mean here
 *	 known.c       remembers the answers
 *	 sizes.c       rows, widths, and the costs of scans and searches
 *	 statistics.c  core's hook for a column of a foreign table, or of a parent of shards
 */
#ifndef HWC_REMOTE_ESTIMATES_ESTIMATES_H
#define HWC_REMOTE_ESTIMATES_ESTIMATES_H

#include "miscadmin.h"
#include "nodes/pathnodes.h"

/* Whose mapping is used for the relation */
static inline Oid
hwc_user_of(const RelOptInfo *rel)
{
	return OidIsValid(rel->userid) ? rel->userid : GetUserId();
}

/* For GetForeignRelSize */
extern void hwc_estimate_size(PlannerInfo *root, RelOptInfo *rel, Oid table);

/* The pages that ANALYZE is to record, by which its figures are later found to be out of date */
extern BlockNumber hwc_pages_at_analysis(Oid table, Oid user);

/* May the local statistics of this table stay in force?  Its size must have been estimated. */
extern bool hwc_analysis_is_current(const RelOptInfo *rel, Oid table);

/*
 * What it costs the server to find, through an index, the rows that meet these RestrictInfos.  They
 * may compare with the columns of other tables.  -1 if it has no index that is of much help.
 */
extern Cost hwc_cost_of_search(PlannerInfo *root, const RelOptInfo *rel, List *conditions,
							   double rows);

/* Is the table's server known to hide a statement's own writes from it? */
extern bool hwc_server_keeps_history(PlannerInfo *root, const RelOptInfo *rel);

/* What a search costs whose index is in memory from the one before, as a share of its own cost */
#define HWC_REPEATED_SEARCH_SHARE 0.25

/* Installs the hook. */
extern void hwc_statistics_init(void);

#endif
