/*
 * indexes.c
 *	  Prices core's paths that search an index, once or for each row of other relations.
 *
 * The price leans towards few rows wherever the estimate is a guess: a scan of the whole table can
 * lose far more against an index than the other way round.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/visibilitymap.h"
#include "catalog/pg_am.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "inspect/operands.h"
#include "plan/paths/prices.h"

/* The share of the estimated rows that is counted on: for a guess, and for each further column. */
#define GUESSED_SHARE 0.01
#define COMBINED_SHARE 0.2

/* Beside a scan of so many entries, counting the visibility map goes unnoticed. */
#define MIN_ENTRIES_TO_COUNT 10000

/* The share of an index scan's estimated entries that is counted on. */
static double
trusted_share(PlannerInfo *root, const IndexPath *path)
{
	Oid table = planner_rt_fetch(path->path.parent->relid, root)->relid;
	double share = 1;
	int last_column = -1;
	ListCell *cell;

	foreach(cell, path->indexclauses)
	{
		const IndexClause *clause = lfirst(cell);

		if (hwc_stated_distinct(table, (AttrNumber) path->indexinfo->indexkeys[clause->indexcol]) ==
				0 ||
			hwc_has_parameter((Node *) clause->rinfo->clause))
			return GUESSED_SHARE;
		if (last_column >= 0 && clause->indexcol != last_column)
			share *= COMBINED_SHARE;
		last_column = clause->indexcol;
	}
	return share;
}

/* The same for a look-up.  Core has no statistics for a range whose bounds come from other rows. */
static double
trusted_look_up_share(const IndexPath *path)
{
	ListCell *cell;

	foreach(cell, path->indexclauses)
	{
		const RestrictInfo *test = lfirst_node(IndexClause, cell)->rinfo;

		if (test->mergeopfamilies == NIL && IsA(test->clause, OpExpr) &&
			bms_membership(test->clause_relids) == BMS_MULTIPLE)
			return GUESSED_SHARE;
	}
	return 1;
}

/*
 * The time to go through the entries that a search cannot rule out.  Only equalities on leading
 * columns, and the conditions on the next one, narrow it.  Core's cost knows of skip scans.
 */
static double
passed_entries_ns(PlannerInfo *root, const IndexPath *path, double found)
{
	List *bounds = NIL;
	int last_fixed = -1;
	ListCell *cell;

	foreach(cell, path->indexclauses)
	{
		const IndexClause *clause = lfirst(cell);
		const Expr *test = clause->rinfo->clause;

		if (clause->indexcol > last_fixed + 1)
		{
			double share = clauselist_selectivity(root, bounds, (int) path->path.parent->relid,
												  JOIN_INNER, NULL);

			return Min(share * path->indexinfo->tuples * FIGURE(BATCH_INDEX_ROW),
					   path->indextotalcost * HWC_ROW_COST_NS);
		}
		bounds = lappend(bounds, clause->rinfo);
		if (clause->rinfo->mergeopfamilies != NIL || IsA(test, ScalarArrayOpExpr) ||
			IsA(test, NullTest) || IsA(test, Var))
			last_fixed = clause->indexcol;
	}
	return found * FIGURE(BATCH_SCAN_ROW);
}

/* The searches of B-trees that a path makes. */
typedef struct Searches
{
	double ns;
	double entries;
	double clustered;
	bool is_unknown; /* does another kind of index take part?  It may spare a costly condition. */
} Searches;

static Searches
searches_of(PlannerInfo *root, const Path *path)
{
	const IndexPath *scan = (const IndexPath *) path;
	Searches all = {0};
	ListCell *cell;

	if (IsA(path, BitmapHeapPath))
		return searches_of(root, ((const BitmapHeapPath *) path)->bitmapqual);
	if (IsA(path, IndexPath))
	{
		const IndexOptInfo *index = scan->indexinfo;
		double entries =
			Max(scan->indexselectivity * path->parent->tuples *
					(path->param_info ? trusted_look_up_share(scan) : trusted_share(root, scan)),
				1);

		return (Searches){
			.ns = FIGURE(BATCH_INDEX_SEARCH) +
				  hwc_share(index->pages, FIGURE(LLC_SIZE) / BLCKSZ) * FIGURE(MEMORY_LATENCY) +
				  passed_entries_ns(root, scan, entries),
			.entries = entries,
			.clustered = hwc_stated_order(planner_rt_fetch(path->parent->relid, root)->relid,
										  (AttrNumber) index->indexkeys[0]),
			.is_unknown = index->relam != BTREE_AM_OID || index->indexprs != NIL};
	}
	if (!IsA(path, BitmapOrPath) && !IsA(path, BitmapAndPath))
		return (Searches){.is_unknown = true};

	foreach(cell, IsA(path, BitmapOrPath) ? ((const BitmapOrPath *) path)->bitmapquals
										  : ((const BitmapAndPath *) path)->bitmapquals)
	{
		Searches arm = searches_of(root, lfirst(cell));

		all.ns += arm.ns + FIGURE(INDEX_SEARCH);
		all.entries += arm.entries;
		all.is_unknown |= arm.is_unknown;
	}
	if (IsA(path, BitmapAndPath))
		all.entries = Max(COMBINED_SHARE * path->rows, 1);
	return all;
}

bool
hwc_searches_only_btrees(PlannerInfo *root, const Path *path)
{
	return !searches_of(root, path).is_unknown;
}

/*
 * The share of an index-only scan's entries whose pages are all-visible.  The catalog has that of
 * the last VACUUM or ANALYZE, and a few scattered updates since may have left none.  So for a long
 * scan the map itself is counted.
 */
static double
all_visible_share(PlannerInfo *root, const RelOptInfo *rel, double entries)
{
	Relation table;
	BlockNumber pages;

	if (rel->allvisfrac == 0 || entries < Max(rel->pages, MIN_ENTRIES_TO_COUNT))
		return rel->allvisfrac;
	table = table_open(planner_rt_fetch(rel->relid, root)->relid, NoLock);
	visibilitymap_count(table, &pages, NULL);
	table_close(table, NoLock);
	return hwc_share(pages, rel->pages);
}

static double
scan_ns(PlannerInfo *root, const Path *path, Searches searches)
{
	const RelOptInfo *rel = path->parent;
	double fetched =
		path->pathtype == T_IndexOnlyScan ? 1 - all_visible_share(root, rel, searches.entries) : 1;
	double first = Min(searches.entries, 1);

	/* A bitmap visits each page once. */
	if (IsA(path, BitmapHeapPath))
		searches.clustered = Max(searches.clustered, 1 - hwc_share(rel->pages, searches.entries));

	/* Half of the figure is for the entry, which only a join's look-ups read in batches. */
	if (path->param_info == NULL)
		searches.ns += (1 - fetched) * searches.entries * FIGURE(INDEX_ROW) / 2;
	return searches.ns + searches.entries * hwc_price_filter(root, rel) +
		   fetched * (first * hwc_price_fetch(rel, 0) +
					  (searches.entries - first) * hwc_price_fetch(rel, searches.clustered));
}

double
hwc_price_index_scan(PlannerInfo *root, const Path *path)
{
	Searches searches = searches_of(root, path);

	return searches.is_unknown ? -1 : scan_ns(root, path, searches);
}

static bool
is_partition_key(const RelOptInfo *rel, Node *side)
{
	if (IsA(side, RelabelType))
		side = (Node *) ((RelabelType *) side)->arg;
	return list_member(rel->partexprs[0], side);
}

/* Does an equality or a range on the partition key leave each look-up one member to search? */
static bool
searches_one_partition(const Path *path)
{
	const RelOptInfo *rel = path->parent;
	int bounds = 0;
	ListCell *cell;

	if (rel->part_scheme == NULL || rel->part_scheme->partnatts > 1 || !enable_partition_pruning)
		return false;
	foreach(cell, path->param_info->ppi_clauses)
	{
		const RestrictInfo *test = lfirst(cell);

		if (!is_opclause(test->clause) || get_rightop(test->clause) == NULL ||
			!(is_partition_key(rel, get_leftop(test->clause)) ||
			  is_partition_key(rel, get_rightop(test->clause))))
			continue;
		if (test->mergeopfamilies != NIL ||
			(rel->part_scheme->strategy == PARTITION_STRATEGY_RANGE && ++bounds == 2))
			return true;
	}
	return false;
}

/* A look-up that runs in core's nodes. */
static double
row_by_row_ns(PlannerInfo *root, const Path *path)
{
	Searches searches;
	ListCell *cell;

	if (IsA(path, AppendPath))
	{
		List *members = ((const AppendPath *) path)->subpaths;
		double ns = 0;

		foreach(cell, members)
			ns += row_by_row_ns(root, lfirst(cell));
		return members != NIL && path->param_info != NULL && searches_one_partition(path)
				   ? FIGURE(INDEX_SEARCH) + ns / list_length(members)
				   : ns;
	}
	if (path->pathtype == T_SeqScan)
		return path->total_cost * HWC_ROW_COST_NS;
	searches = searches_of(root, path);
	if (searches.is_unknown)
		return FIGURE(INDEX_SEARCH) + path->total_cost * HWC_PLAN_COST_NS;
	return FIGURE(INDEX_SEARCH) + scan_ns(root, path, searches) +
		   searches.entries * FIGURE(INDEX_ROW);
}

double
hwc_price_look_up(PlannerInfo *root, const Path *path)
{
	double ns;

	if (hwc_path_is_disabled(path))
		return -1;
	if (IsA(path, IndexPath) && (ns = hwc_price_index_scan(root, path)) >= 0)
		return ns;
	return row_by_row_ns(root, path);
}
