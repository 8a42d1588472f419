/*
 * plan_group.c
 *	  Plans aggregation on a server: of a table, of a join, or of one shard's part of either.
 *
 * The server returns group keys and bare aggregates.  What the query computes from
 * those is left to the scan's target list.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/selfuncs.h"
#include "utils/typcache.h"

#include "remote/fdw/partial.h"
#include "remote/fdw/partitionwise.h"
#include "remote/fdw/plan_group.h"
#include "remote/fdw/plan_paths.h"
#include "remote/fdw/subqueries.h"

/*
 * Core expects an expression to have as many distinct values as its columns.  But a computed key,
 * such as the month of a timestamp, usually has far fewer.  If this guess is wrong, the server
 * still sends no more groups than it has rows.
 */
#define ROWS_PER_COMPUTED_KEY 10

/*
 * A partial stage also passes on the columns that later expressions need.  Grouping by
 * those too does no harm, since the final stage merges the groups again.
 */
static HwcShipping
add_keys(const Query *parse, const PathTarget *target, bool partial, HwcRemoteRel *grouped)
{
	HwcRemoteQuery *query = &grouped->query;
	HwcShipping needs = HWC_SHIP_ALWAYS;
	ListCell *cell;

	foreach(cell, target->exprs)
	{
		Expr *key = lfirst(cell);
		Index reference = get_pathtarget_sortgroupref(target, foreach_current_index(cell));
		const SortGroupClause *clause =
			reference ? get_sortgroupref_clause_noerr(reference, parse->groupClause) : NULL;
		Oid equality;

		if (clause == NULL && (!partial || IsA(key, Aggref)))
			continue;
		equality = clause ? clause->eqop
						  : lookup_type_cache(exprType((Node *) key), TYPECACHE_EQ_OPR)->eq_opr;
		needs = Max(needs, hwc_shipping_of_group_key(key, equality, grouped->visible));
		query->outputs = list_append_unique(query->outputs, key);
	}
	query->ngroup_keys = list_length(query->outputs);

	/* Without a key, the server would return a row even for no input. */
	return parse->groupClause != NIL && query->ngroup_keys == 0 ? HWC_SHIP_NEVER : needs;
}

static void
add_aggregates(Node *exprs, HwcRemoteQuery *query)
{
	ListCell *cell;

	foreach(cell, pull_var_clause(exprs, PVC_INCLUDE_AGGREGATES | PVC_INCLUDE_PLACEHOLDERS))
		if (IsA(lfirst(cell), Aggref))
			query->outputs = list_append_unique(query->outputs, lfirst(cell));
}

static HwcShipping
shipping_of_each(List *exprs, int first, Relids tables)
{
	HwcShipping needs = HWC_SHIP_ALWAYS;
	ListCell *cell;

	for_each_from(cell, exprs, first)
	{
		HwcShipping shipping = hwc_shipping_of(lfirst(cell), tables);

		needs = Max(needs, shipping);
	}
	return needs;
}

static void
estimate(PlannerInfo *root, HwcRemoteRel *grouped, const HwcRemoteRel *input)
{
	HwcRemoteQuery *query = &grouped->query;
	List *keys = list_truncate(list_copy(query->outputs), query->ngroup_keys);
	double groups = keys ? estimate_num_groups(root, keys, input->rows, NULL, NULL) : 1;
	ListCell *cell;

	foreach(cell, keys)
		if (!IsA(lfirst(cell), Var))
			groups = Min(groups, input->rows / ROWS_PER_COMPUTED_KEY + 1);
	query->work.grouped = input->rows;
	grouped->rows =
		clamp_row_est(groups * clauselist_selectivity(root, query->having, 0, JOIN_INNER, NULL));
	grouped->startup = grouped->total =
		input->total +
		HWC_REMOTE_COST_SHARE * (cpu_operator_cost * list_length(grouped->columns) * input->rows +
								 cpu_tuple_cost * groups);
}

/* False if the server cannot take it on. */
static bool
add_grouping(PlannerInfo *root, RelOptInfo *input_rel, RelOptInfo *rel, GroupPathExtraData *extra,
			 bool partial)
{
	const HwcRemoteRel *input = input_rel->fdw_private;
	HwcRemoteRel grouped;
	HwcRemoteQuery *query = &grouped.query;
	List *having;
	HwcShipping needs;

	if (input == NULL || IS_DUMMY_REL(input_rel) || root->parse->groupingSets != NIL)
		return false;
	having = partial ? NIL : (List *) extra->havingQual;

	/* A partial result is not yet what ORDER BY and LIMIT apply to. */
	grouped =
		(HwcRemoteRel){.query = input->query, .visible = input->visible, .is_whole = !partial};
	query->outputs = NIL;
	needs = add_keys(root->parse, rel->reltarget, partial, &grouped);
	if (!hwc_follows_from_groups((Node *) list_make2(rel->reltarget->exprs, having), query) ||
		!hwc_server_meets(rel, query, needs))
		return false;

	/* Send all of HAVING or none of it, since one part may keep another from raising an error. */
	if (!hwc_uses_subquery(root, (Node *) having) &&
		hwc_server_meets(rel, query, shipping_of_each(having, 0, grouped.visible)))
		query->having = having;
	else
		grouped.local_conditions = having;
	add_aggregates((Node *) list_make2(rel->reltarget->exprs, grouped.local_conditions), query);
	grouped.columns = query->outputs;

	/* With neither a key nor an aggregate, the query would not be one of groups. */
	if (grouped.columns == NIL || hwc_uses_subquery(root, (Node *) grouped.columns) ||
		(partial && !hwc_partial_plan(query)) ||
		!hwc_server_meets(rel, query,
						  shipping_of_each(query->outputs, query->ngroup_keys, grouped.visible)))
		return false;
	estimate(root, &grouped, input);

	/*
	 * Drop the paths that group a shard's rows locally.  They would read the shards one after the
	 * other, and their costs do not show that.
	 */
	if (IS_OTHER_REL(rel))
		rel->pathlist = NIL;
	hwc_add_remote_paths(root, rel, &grouped);
	return true;
}

void
hwc_plan_remote_grouping(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input_rel,
						 RelOptInfo *rel, void *extra)
{
	bool partial = stage == UPPERREL_PARTIAL_GROUP_AGG;

	if ((stage == UPPERREL_GROUP_AGG || partial) &&
		!add_grouping(root, input_rel, rel, extra, partial) && IS_OTHER_REL(rel))
		hwc_charge_local_grouping(root, input_rel, rel);
}
