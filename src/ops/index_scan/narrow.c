/*
 * narrow.c
 *	  Moves an Index Scan to an index that also has the equalities of its filter.
 *
 * For WHERE tenant = 7 ORDER BY created, core prefers an index on (created) to one on (tenant,
 * created), since it takes the former's tuples to lie side by side and the latter's not.  But those
 * are some of the same tuples, in the same order, so the second index never has more to fetch.
 */
#include "postgres.h"

#include "access/genam.h"
#include "catalog/pg_am.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/rel.h"

#include "inspect/harm.h"
#include "inspect/parameters.h"
#include "ops/index_scan/match.h"
#include "ops/index_scan/plan.h"
#include "settings.h"

#define REVERSED (INDOPTION_DESC | INDOPTION_NULLS_FIRST)

/* Does "index" go on with the columns of "planned" from "first", apart from these options? */
static bool
continues_with(Relation index, int first, Relation planned, int options)
{
	for (int c = 0; c < IndexRelationGetNumberOfKeyAttributes(planned); c++)
		if (planned->rd_index->indkey.values[c] <= 0 ||
			planned->rd_index->indkey.values[c] != index->rd_index->indkey.values[first + c] ||
			planned->rd_opfamily[c] != index->rd_opfamily[first + c] ||
			planned->rd_indcollation[c] != index->rd_indcollation[first + c] ||
			(planned->rd_indoption[c] ^ index->rd_indoption[first + c]) != options)
			return false;
	return true;
}

/* Replaces "best" if the index starts with more fixed columns, and then has the planned one's. */
static void
consider(Relation index, Relation planned, List *filter, HwcIndexMatch *best, bool *is_reversed)
{
	for (int first = IndexRelationGetNumberOfKeyAttributes(index) -
					 IndexRelationGetNumberOfKeyAttributes(planned);
		 first > best->nfixed; first--)
	{
		bool reverses = continues_with(index, first, planned, REVERSED);
		HwcIndexMatch match;

		if ((reverses || continues_with(index, first, planned, 0)) &&
			(match = hwc_match_index(index, first, filter)).nfixed == first)
		{
			*best = match;
			*is_reversed = reverses;
		}
	}
}

static HwcIndexMatch
find_narrowest(const IndexScan *scan, Oid table, bool *is_reversed)
{
	List *indexes = hwc_whole_btrees(table);
	HwcIndexMatch best = {0};
	Relation planned;
	ListCell *cell;

	if (!list_member_oid(indexes, scan->indexid))
		return best;
	planned = index_open(scan->indexid, NoLock);
	foreach(cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), NoLock);

		consider(index, planned, scan->scan.plan.qual, &best, is_reversed);
		index_close(index, NoLock);
	}
	index_close(planned, NoLock);
	return best;
}

static Node *
shift_columns(Node *node, int *distance)
{
	if (node == NULL)
		return NULL;
	node = expression_tree_mutator(node, shift_columns, distance);
	if (IsA(node, Var) && ((Var *) node)->varno == INDEX_VAR)
		((Var *) node)->varattno += *distance;
	return node;
}

Plan *
hwc_narrow_index_scan(Plan *plan, const HwcPlace *place)
{
	const IndexScan *scan = (const IndexScan *) plan;
	bool is_reversed = false;
	HwcIndexMatch match;
	IndexScan *narrow;

	if (!IsA(plan, IndexScan) || plan->qual == NIL || !hwc_index_enabled || !hwc_replan_enabled ||
		place->effects.calls > 0 || hwc_reads_varying_parameter(plan, place->statement))
		return plan;
	match = find_narrowest(scan, rt_fetch(scan->scan.scanrelid, place->statement->rtable)->relid,
						   &is_reversed);
	if (match.nfixed == 0 ||
		!(hwc_expr_is_harmless((Node *) match.conditions) || hwc_take_risk(place)))
		return plan;

	narrow = makeNode(IndexScan);
	*narrow = *scan;
	narrow->indexid = match.index;
	narrow->indexqual =
		list_concat(match.keys, (List *) shift_columns((Node *) scan->indexqual, &match.nfixed));
	narrow->indexqualorig = list_concat(match.conditions, scan->indexqualorig);
	narrow->scan.plan.qual = match.rest;
	if (is_reversed)
		narrow->indexorderdir = ScanDirectionIsBackward(scan->indexorderdir)
									? ForwardScanDirection
									: BackwardScanDirection;
	return &narrow->scan.plan;
}
