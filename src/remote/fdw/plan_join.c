/*
 * plan_join.c
 *	  Plans a join of foreign tables that are on one server.
 *
 * A side's own conditions stay in the query's WHERE clause until an outer join would
 * change their meaning, and then move into its ON clause.  A semi or anti join is one
 * more such condition.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "remote/fdw/plan_join.h"
#include "remote/fdw/plan_lookups.h"
#include "remote/fdw/plan_paths.h"
#include "remote/fdw/subqueries.h"

/*
 * The server has no whole rows, system columns or placeholders.  And on arrival, a domain
 * might refuse the NULL with which an outer join has filled a row.
 */
static bool
can_fetch(List *exprs, Relids tables, JoinType type)
{
	ListCell *cell;

	foreach(cell, exprs)
	{
		const Var *var = lfirst(cell);

		if (!IsA(var, Var) || var->varattno <= 0 || !bms_is_member(var->varno, tables) ||
			((type == JOIN_LEFT || type == JOIN_FULL) &&
			 get_typtype(var->vartype) == TYPTYPE_DOMAIN))
			return false;
	}
	return true;
}

typedef struct Conditions
{
	List *matching;	 /* those that decide whether two rows match */
	List *afterward; /* those on the result of an outer or anti join */
	HwcShipping needs;
} Conditions;

/* "inputs" and "result" are the tables whose columns can be seen before and after the join. */
static Conditions
divide_conditions(const RelOptInfo *rel, List *restrictions, JoinType type, Relids inputs,
				  Relids result)
{
	Conditions conditions = {NIL};
	ListCell *cell;

	foreach(cell, restrictions)
	{
		RestrictInfo *condition = lfirst(cell);
		bool afterward = IS_OUTER_JOIN(type) && RINFO_IS_PUSHED_DOWN(condition, rel->relids);
		HwcShipping needs = hwc_shipping_of(condition->clause, afterward ? result : inputs);

		/* The server may join in another order, and so evaluate this on other rows. */
		if (condition->pseudoconstant || hwc_may_raise(condition->clause))
			needs = HWC_SHIP_NEVER;
		conditions.needs = Max(conditions.needs, needs);
		if (afterward)
			conditions.afterward = lappend(conditions.afterward, condition->clause);
		else
			conditions.matching = lappend(conditions.matching, condition->clause);
	}
	return conditions;
}

static HwcRemoteQuery
join_queries(const HwcRemoteQuery *outer, const HwcRemoteQuery *inner, JoinType type,
			 const Conditions *conditions)
{
	JoinExpr *join = makeNode(JoinExpr);
	HwcRemoteQuery query = {.tables = list_concat_copy(outer->tables, inner->tables),
							.varnos = list_concat_copy(outer->varnos, inner->varnos),
							.from = (Node *) join,
							.conditions = list_copy(outer->conditions),
							.needs = Max(outer->needs, inner->needs)};

	join->jointype = type;
	join->rarg = inner->from;
	if (type == JOIN_INNER)
	{
		join->quals = (Node *) conditions->matching;
		query.conditions = list_concat(query.conditions, inner->conditions);
	}
	else
		join->quals = (Node *) list_concat_copy(inner->conditions, conditions->matching);

	if (type == JOIN_SEMI || type == JOIN_ANTI)
	{
		query.from = outer->from;
		query.conditions = lappend(query.conditions, join);
	}
	else
		join->larg = outer->from;
	query.conditions = list_concat(query.conditions, conditions->afterward);
	return query;
}

/* Right joins need no support, since core also offers each join with its sides swapped. */
static bool
can_express(JoinType type, const HwcRemoteRel *outer, const HwcRemoteRel *inner)
{
	if (type == JOIN_FULL)
		return outer->query.conditions == NIL && inner->query.conditions == NIL;
	return type == JOIN_INNER || type == JOIN_LEFT || type == JOIN_SEMI || type == JOIN_ANTI;
}

/* Prices a hash join, or a nested loop if no condition can be hashed. */
static void
estimate(HwcRemoteRel *join, const HwcRemoteRel *outer, const HwcRemoteRel *inner,
		 List *restrictions)
{
	double probes = outer->rows * inner->rows;
	ListCell *cell;

	foreach(cell, restrictions)
		if (OidIsValid(lfirst_node(RestrictInfo, cell)->hashjoinoperator))
			probes = outer->rows + inner->rows;
	join->startup = outer->startup + inner->total;
	join->total =
		outer->total + inner->total +
		HWC_REMOTE_COST_SHARE * (cpu_operator_cost * probes + cpu_tuple_cost * join->rows);
	join->query.work.pages = outer->query.work.pages + inner->query.work.pages;
	join->query.work.scanned = outer->query.work.scanned + inner->query.work.scanned;
	join->query.work.joined = outer->query.work.joined + inner->query.work.joined + probes;
}

/* The server would not know to keep a condition away from rows that a policy or view hides. */
static bool
stands_alone(PlannerInfo *root, const RelOptInfo *rel, List *restrictions)
{
	return root->qual_security_level == 0 && bms_is_empty(rel->lateral_relids) &&
		   !hwc_uses_subquery(root, (Node *) extract_actual_clauses(restrictions, false));
}

bool
hwc_join_may_be_sent(PlannerInfo *root, const RelOptInfo *rel, List *restrictions)
{
	return stands_alone(root, rel, restrictions) &&
		   can_fetch(rel->reltarget->exprs, rel->relids, JOIN_INNER) &&
		   divide_conditions(rel, restrictions, JOIN_INNER, rel->relids, rel->relids).needs !=
			   HWC_SHIP_NEVER;
}

HwcShipping
hwc_join_remote_rels(PlannerInfo *root, const RelOptInfo *rel, const HwcRemoteRel *outer,
					 const HwcRemoteRel *inner, JoinType type, List *restrictions,
					 HwcRemoteRel *join)
{
	Relids both;
	Relids visible;
	Conditions conditions;

	if (!can_express(type, outer, inner) || !stands_alone(root, rel, restrictions))
		return HWC_SHIP_NEVER;

	both = bms_union(outer->visible, inner->visible);
	visible = type == JOIN_SEMI || type == JOIN_ANTI ? outer->visible : both;
	conditions = divide_conditions(rel, restrictions, type, both, visible);
	if (!can_fetch(rel->reltarget->exprs, visible, type))
		return HWC_SHIP_NEVER;

	*join = (HwcRemoteRel){.query = join_queries(&outer->query, &inner->query, type, &conditions),
						   .visible = visible,
						   .rows = rel->rows,
						   .is_whole = hwc_rel_is_whole(root, rel),
						   .columns = list_copy(rel->reltarget->exprs)};
	join->query.outputs = join->columns;
	return conditions.needs;
}

/* The server can use an index for the join, as a local loop could. */
static void
consider_lookups(HwcRemoteRel *join, const RelOptInfo *outer_rel, const RelOptInfo *inner_rel)
{
	const HwcRemoteRel *outer = outer_rel->fdw_private;
	Cost lookups = hwc_cost_of_remote_lookups(outer_rel, inner_rel);

	if (lookups < 0 || outer->total + lookups >= join->total)
		return;
	join->startup = outer->startup;
	join->total = outer->total + lookups;
	join->query.work = outer->query.work;
	join->query.work.pages += outer->rows;
	join->query.work.joined += join->rows;
}

void
hwc_plan_remote_join(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer_rel,
					 RelOptInfo *inner_rel, JoinType type, JoinPathExtraData *extra)
{
	const HwcRemoteRel *outer = outer_rel->fdw_private;
	const HwcRemoteRel *inner = inner_rel->fdw_private;
	HwcShipping needs;
	HwcRemoteRel *join;

	if (HWC_IS_GROUPED_REL(rel))
		return;

	/* The server chooses the order of the joins, so the first that can be written will do. */
	if (rel->fdw_private || outer == NULL || inner == NULL)
		return;
	join = palloc0(sizeof(HwcRemoteRel));
	needs = hwc_join_remote_rels(root, rel, outer, inner, type, extra->restrictlist, join);
	if (!hwc_server_meets(rel, &join->query, needs))
		return;
	estimate(join, outer, inner, extra->restrictlist);
	if (type != JOIN_FULL)
		consider_lookups(join, outer_rel, inner_rel);
	if (type == JOIN_INNER)
		consider_lookups(join, inner_rel, outer_rel);
	rel->fdw_private = join;
	hwc_add_remote_paths(root, rel, join);
}
