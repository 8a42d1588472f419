/*
 * plan_lookups.c
 *	  Offers a foreign table as the inner side of a nested loop.
 *
 * Core then plans every kind of join with it, and over shards too.  The executor sends the loop's
 * keys by the batch (see lookups/), so a key is charged only a share of a request.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/rel.h"

#include "plan/planner.h"
#include "remote/estimates/estimates.h"
#include "remote/fdw/outer_values.h"
#include "remote/fdw/plan_lookups.h"
#include "remote/fdw/subqueries.h"
#include "settings.h"

/* What a key in a batch costs, as a share of a request of its own */
#define BATCHED_REQUEST_SHARE 0.01

static bool
has_triggers_before_rows(Oid table)
{
	Relation relation = table_open(table, NoLock);
	const TriggerDesc *triggers = relation->trigdesc;
	bool has = triggers && (triggers->trig_insert_before_row || triggers->trig_update_before_row ||
							triggers->trig_delete_before_row);

	table_close(relation, NoLock);
	return has;
}

/* Could a foreign table be written between two of the statement's look-ups? */
static bool
may_write_remotely(const PlannerInfo *root)
{
	/* Core allows no cursor a parallel plan. */
	if ((hwc_may_be_planning_cursor && !root->glob->parallelModeOK) ||
		hwc_statement_makes_volatile_calls(root))
		return true;
	for (; root != NULL; root = root->parent_root)
	{
		const Query *query = root->parse;
		const RangeTblEntry *target =
			query->resultRelation > 0 ? rt_fetch(query->resultRelation, query->rtable) : NULL;

		if (query->hasModifyingCTE ||
			(target && (target->inh || target->relkind != RELKIND_RELATION ||
						has_triggers_before_rows(target->relid))))
			return true;
	}
	return false;
}

/* A volatile call could change what a later key finds, and no row may be locked in vain. */
bool
hwc_statement_allows_batches(PlannerInfo *root)
{
	for (const PlannerInfo *level = root; level != NULL; level = level->parent_root)
		if (level->parse->rowMarks != NIL)
			return false;
	return !hwc_statement_makes_volatile_calls(root);
}

static bool
is_this_column(PlannerInfo *root, RelOptInfo *rel, EquivalenceClass *class,
			   EquivalenceMember *member, void *column)
{
	const Expr *expr = member->em_expr;

	return equal(IsA(expr, RelabelType) ? ((const RelabelType *) expr)->arg : expr, column);
}

/* The conditions by which the table is joined with others.  Its target has all their columns. */
static List *
join_conditions(PlannerInfo *root, RelOptInfo *rel)
{
	List *conditions = NIL;
	ListCell *cell;

	foreach(cell, rel->joininfo)
		if (join_clause_is_movable_to(lfirst(cell), rel))
			conditions = lappend(conditions, lfirst(cell));
	foreach(cell, rel->reltarget->exprs)
		if (rel->has_eclass_joins && IsA(lfirst(cell), Var))
			conditions = list_concat(
				conditions, generate_implied_equalities_for_column(
								root, rel, is_this_column, lfirst(cell), rel->lateral_referencers));
	return conditions;
}

/* The sets of tables that could supply keys: those of each condition, and all of them together */
static List *
key_sources(PlannerInfo *root, RelOptInfo *rel)
{
	List *sources = NIL;
	Relids all = NULL;
	ListCell *cell;

	foreach(cell, join_conditions(root, rel))
	{
		RestrictInfo *condition = lfirst(cell);
		Relids others = bms_del_member(bms_union(condition->clause_relids, rel->lateral_relids),
									   (int) rel->relid);

		if (bms_is_empty(others) || !IsA(condition->clause, OpExpr))
			continue;
		sources = list_append_unique_ptr(sources, get_baserel_parampathinfo(root, rel, others));
		all = bms_add_members(all, others);
	}
	return all ? list_append_unique_ptr(sources, get_baserel_parampathinfo(root, rel, all)) : NIL;
}

static void
add_lookup_path(PlannerInfo *root, RelOptInfo *rel, HwcRemoteRel lookup, List *shipped,
				ParamPathInfo *source)
{
	bool is_batched = !bms_is_member((int) rel->relid, root->all_result_relids);
	Cost search;
	ListCell *cell;

	foreach(cell, shipped)
		is_batched &= !hwc_may_raise(lfirst_node(RestrictInfo, cell)->clause);
	shipped = list_copy(shipped);
	foreach(cell, source->ppi_clauses)
	{
		Expr *sent = hwc_condition_to_send(root, rel, lfirst(cell));

		/* One that may raise an error is not sent ahead of a local one. */
		if (!restriction_is_securely_promotable(lfirst(cell), rel) ||
			hwc_shipping_of(sent, rel->relids) > HWC_SHIP_IF_ENCODABLE ||
			(hwc_may_raise(sent) && lookup.local_conditions != NIL))
			lookup.local_conditions = lappend(list_copy(lookup.local_conditions),
											  lfirst_node(RestrictInfo, cell)->clause);
		else
		{
			shipped = lappend(shipped, lfirst(cell));
			is_batched &= !hwc_may_raise(sent);
		}
	}
	lookup.rows = clamp_row_est(
		rel->tuples * clauselist_selectivity(root, shipped, (int) rel->relid, JOIN_INNER, NULL));
	search = hwc_cost_of_search(root, rel, shipped, lookup.rows);

	/* A parent can be looked into only if all its shards can, the small ones included. */
	if (search < 0 && !IS_OTHER_REL(rel))
		return;
	if (search >= 0)
	{
		lookup.query.work = (HwcServerWork){.pages = lookup.rows, .scanned = lookup.rows};
		lookup.query.searches = true;
		lookup.total = lookup.startup + HWC_REPEATED_SEARCH_SHARE * search;
	}
	lookup.keys = source;
	lookup.saved_startup =
		is_batched && hwc_statement_allows_batches(root) ? 1 - BATCHED_REQUEST_SHARE : 0;
	hwc_add_remote_paths(root, rel, &lookup);
}

void
hwc_add_lookup_paths(PlannerInfo *root, RelOptInfo *rel, const HwcRemoteRel *scan, List *shipped)
{
	ListCell *cell;

	if (!hwc_pushdown_enabled || scan->is_whole)
		return;

	/* A shard with no rows for the first key would miss that the subquery's result has changed. */
	if (IS_OTHER_REL(rel) && hwc_rehashes_subquery(root, rel))
		return;

	/* A look-up must not see what has been written since the statement began. */
	if (!hwc_server_keeps_history(root, rel) && may_write_remotely(root))
		return;
	foreach(cell, key_sources(root, rel))
		add_lookup_path(root, rel, *scan, shipped, lfirst(cell));
}

Cost
hwc_cost_of_remote_lookups(const RelOptInfo *outer, const RelOptInfo *inner)
{
	Relids tables = IS_OTHER_REL(outer) ? outer->top_parent_relids : outer->relids;
	Cost cheapest = -1;
	ListCell *cell;

	foreach(cell, inner->pathlist)
	{
		const Path *path = lfirst(cell);
		Cost cost = outer->rows * (path->total_cost - path->startup_cost);

		if (IsA(path, ForeignPath) && path->param_info &&
			bms_is_subset(PATH_REQ_OUTER(path), tables) && (cheapest < 0 || cost < cheapest))
			cheapest = cost;
	}
	return cheapest;
}
