/*
 * plan_paths.c
 *	  Offers a remote query to the planner, with as much of ORDER BY and LIMIT as it can take.
 *
 * The Limit node always stays, so each shard may send its own first rows.
 */
#include "postgres.h"

#include <math.h>

#include "access/stratnum.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"

#include "compat.h"
#include "remote/estimates/estimates.h"
#include "remote/estimates/inquiry.h"
#include "remote/fdw/plan_paths.h"
#include "remote/fdw/subqueries.h"
#include "remote/fdw/versions.h"
#include "remote/options.h"
#include "settings.h"

static const HwcPlanField path_fields[] = {
	HWC_STRUCT_FIELD(HwcRemotePath, query, hwc_query_fields),
	HWC_NODE_FIELD(HwcRemotePath, columns),
	HWC_NODE_FIELD(HwcRemotePath, local_conditions),
	HWC_SCALAR_FIELD(HwcRemotePath, is_async),
	HWC_END_OF_FIELDS,
};

HwcRemotePath
hwc_remote_path_of(const ForeignPath *path)
{
	HwcRemotePath data;

	hwc_unpack_fields(path_fields, path->fdw_private, NIL, &data);
	return data;
}

/* After a concurrent update, core rechecks a row table by table, which a remote join cannot do. */
bool
hwc_may_push_down(PlannerInfo *root)
{
	for (; root != NULL; root = root->parent_root)
		if ((root->parse->commandType != CMD_SELECT && root->parse->commandType != CMD_INSERT) ||
			root->parse->rowMarks != NIL)
			return false;
	return hwc_pushdown_enabled;
}

bool
hwc_statement_makes_volatile_calls(const PlannerInfo *root)
{
	ListCell *cell;

	foreach(cell, root->glob->subroots)
		if (lfirst(cell) &&
			contain_volatile_functions((Node *) ((PlannerInfo *) lfirst(cell))->parse))
			return true;
	for (; root != NULL; root = root->parent_root)
		if (contain_volatile_functions((Node *) root->parse))
			return true;
	return false;
}

bool
hwc_rel_is_whole(PlannerInfo *root, const RelOptInfo *rel)
{
	return bms_is_subset(root->all_baserels,
						 IS_OTHER_REL(rel) ? rel->top_parent_relids : rel->relids);
}

/* A server that is down fails the query only if it is asked for rows. */
static HwcShipping
shipping_met(const RelOptInfo *rel)
{
	const HwcConnection *connection = hwc_reach_server(rel->serverid, hwc_user_of(rel));

	return connection ? hwc_shipping_met(connection) : HWC_SHIP_ALWAYS;
}

bool
hwc_server_meets(const RelOptInfo *rel, HwcRemoteQuery *query, HwcShipping needs)
{
	needs = Max(needs, query->needs);
	if (needs == HWC_SHIP_NEVER || (needs > HWC_SHIP_ALWAYS && needs > shipping_met(rel)) ||
		!hwc_server_has_functions(rel, (Node *) hwc_query_expressions(query)))
		return false;
	query->needs = needs;
	return true;
}

static bool
has_grouping(const Query *parse)
{
	return parse->hasAggs || parse->groupClause || parse->groupingSets || parse->havingQual;
}

/* Do this relation's rows go to ORDER BY and LIMIT as they are? */
static bool
is_last_step(const Query *parse, const RelOptInfo *rel, const HwcRemoteRel *remote)
{
	return remote->is_whole && has_grouping(parse) == IS_UPPER_REL(rel) && !parse->hasWindowFuncs &&
		   parse->distinctClause == NIL && !parse->hasTargetSRFs;
}

/* Under a bare LIMIT or EXISTS, the first shard may well be the only one that is needed. */
static bool
may_stop_early(const PlannerInfo *root)
{
	return (root->parse->limitCount || root->tuple_fraction >= 1) && !has_grouping(root->parse) &&
		   root->query_pathkeys == NIL;
}

/* The value of LIMIT or OFFSET, or -1 if it is not known or too large to be of use */
static int64
count_of(const Node *clause)
{
	const Const *count = (const Const *) clause;

	if (!IsA(clause, Const) || count->constisnull ||
		(uint64) DatumGetInt64(count->constvalue) >= PG_INT32_MAX / 2)
		return -1;
	return DatumGetInt64(count->constvalue);
}

/* How many rows the query's Limit can take, or 0 */
static int
limit_of(const PlannerInfo *root)
{
	const Query *parse = root->parse;
	int64 count = parse->limitCount ? count_of(parse->limitCount) : -1;
	int64 offset = parse->limitOffset ? count_of(parse->limitOffset) : 0;

	if (count < 0 || offset < 0 || parse->limitOption == LIMIT_OPTION_WITH_TIES)
		return 0;
	return (int) (count + offset);
}

static void
add_remote_path(PlannerInfo *root, RelOptInfo *rel, const HwcRemoteRel *remote, List *pathkeys)
{
	HwcRemoteOptions options = hwc_table_options(linitial_oid(remote->query.tables));
	Cost startup = options.startup_cost * (1 - remote->saved_startup) + remote->startup +
				   rel->reltarget->cost.startup;
	double rows = remote->rows;
	HwcRemotePath data = {.query = remote->query,
						  .columns = remote->columns,
						  .local_conditions = remote->local_conditions,
						  .is_async = !may_stop_early(root) && !hwc_rehashes_subquery(root, rel)};
	QualCost local;
	Cost run;
	ForeignPath *path;

	cost_qual_eval(&local, remote->local_conditions, root);
	run = remote->total - remote->startup +
		  (options.tuple_cost + local.per_tuple + rel->reltarget->cost.per_tuple) * rows;
	if (IS_SIMPLE_REL(rel))
		rows = remote->keys ? remote->keys->ppi_rows : rel->rows;
	else if (remote->local_conditions != NIL)
		rows = clamp_row_est(
			rows * clauselist_selectivity(root, remote->local_conditions, 0, JOIN_INNER, NULL));

	startup += local.startup;
	path = hwc_foreign_path(root, rel, startup, startup + run);
	path->path.rows = rows;
	if (remote->keys)
		path->path.param_info = remote->keys;
	path->path.pathkeys = pathkeys;
	path->fdw_private = hwc_pack_fields(path_fields, &data, NULL);
	add_path(rel, &path->path);
}

/* Appends a key to the query's order.  False if the server could not sort by it. */
static bool
add_sort_key(PlannerInfo *root, RelOptInfo *rel, HwcRemoteRel *remote, PathKey *pathkey)
{
	Oid collation = pathkey->pk_eclass->ec_collation;
	const EquivalenceMember *member = find_computable_ec_member(
		root, pathkey->pk_eclass, rel->reltarget->exprs, rel->relids, false);
	SortBy *key = makeNode(SortBy);

	if (member == NULL ||
		(IS_UPPER_REL(rel) && !hwc_follows_from_groups((Node *) member->em_expr, &remote->query)))
		return false;

	/* A local condition may be what keeps the key from raising an error. */
	if (remote->local_conditions != NIL && hwc_may_raise(member->em_expr) &&
		!(remote->only_rechecks && hwc_server_meets(rel, &remote->query, HWC_SHIP_IF_ENCODABLE)))
		return false;

	key->node = (Node *) hwc_with_collation(member->em_expr, collation);
	key->sortby_dir = HWC_PATHKEY_DESCENDS(pathkey) ? SORTBY_DESC : SORTBY_ASC;
	key->sortby_nulls = pathkey->pk_nulls_first ? SORTBY_NULLS_FIRST : SORTBY_NULLS_LAST;

	/* A member of a UNION ALL may have a constant here, which SQL would take for a position. */
	if (contain_var_clause((Node *) member->em_expr) ||
		contain_agg_clause((Node *) member->em_expr))
	{
		if (hwc_uses_subquery(root, (Node *) member->em_expr))
			return false;
		remote->query.order = lappend(remote->query.order, key);
	}
	return hwc_server_meets(rel, &remote->query,
							hwc_shipping_of_sort_key(member->em_expr, pathkey->pk_opfamily,
													 collation, remote->visible));
}

static void
add_sorted_path(PlannerInfo *root, RelOptInfo *rel, HwcRemoteRel remote)
{
	int limit = remote.query.limit;
	double kept = limit > 0 ? Min(2.0 * limit, remote.rows) : remote.rows;
	ListCell *cell;

	foreach(cell, root->sort_pathkeys)
		if (!add_sort_key(root, rel, &remote, lfirst(cell)))
			return;

	/* The comparisons are counted as in cost_sort(). */
	remote.query.work.sorted = remote.rows;
	remote.total +=
		HWC_REMOTE_COST_SHARE * 2 * cpu_operator_cost * remote.rows * log2(Max(kept, 2));
	remote.startup = remote.total;
	add_remote_path(root, rel, &remote, root->sort_pathkeys);
}

void
hwc_add_remote_paths(PlannerInfo *root, RelOptInfo *rel, const HwcRemoteRel *remote)
{
	HwcRemoteRel limited = *remote;
	bool last = is_last_step(root->parse, rel, remote);

	if (last && (remote->local_conditions == NIL || remote->only_rechecks))
		limited.query.limit = limit_of(root);
	add_remote_path(root, rel, root->sort_pathkeys == NIL ? &limited : remote, NIL);
	if (last && root->sort_pathkeys != NIL && hwc_pushdown_enabled)
		add_sorted_path(root, rel, limited);
}
