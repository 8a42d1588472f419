/*
 * join.c
 *	  Plans a join of sharded relations whose matching rows are on different servers.
 *
 * Either both sides are exchanged by the join's keys, or one stays and the other is broadcast to
 * its servers.  Each server then runs the join of fdw/plan_join.c on what it has.  The faster way
 * is kept for further joins and for a grouping, even if the join's own rows are too many to fetch.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "partitioning/partbounds.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "remote/exchange/coordinator.h"
#include "remote/fdw/plan_join.h"
#include "remote/fdw/subqueries.h"
#include "remote/spread/members.h"
#include "remote/spread/spread.h"
#include "settings.h"

typedef struct Side
{
	RelOptInfo *rel;
	HwcPlacement placement;
	List *keys;	   /* expressions, of the same types as the other side's */
	bool may_copy; /* this and the next are as in HwcShuffleInput */
	bool may_filter;
} Side;

typedef struct SpreadJoin
{
	PlannerInfo *root;
	RelOptInfo *rel;
	JoinType type;
	List *restrictions;
	Side outer;
	Side inner;
	bool is_hashable;
} SpreadJoin;

static set_join_pathlist_hook_type previous_hook;

static bool
any_may_show(PlannerInfo *root, List *restrictions, Relids tables)
{
	ListCell *cell;

	foreach(cell, restrictions)
	{
		const RestrictInfo *restriction = lfirst(cell);
		Node *clause = (Node *) restriction->clause;

		if (bms_is_subset(restriction->required_relids, tables) &&
			(hwc_may_raise((Expr *) clause) || contain_volatile_functions(clause) ||
			 contain_subplans(clause) || hwc_uses_subquery(root, clause)))
			return true;
	}
	return false;
}

/* Both sides are read to their ends, which core's join may not do.  Could a condition show that? */
static bool
reading_may_show(PlannerInfo *root, const RelOptInfo *rel)
{
	ListCell *cell;

	for (int r = -1; (r = bms_next_member(rel->relids, r)) >= 0;)
	{
		const RelOptInfo *table = root->simple_rel_array[r];

		if (table != NULL && (any_may_show(root, table->baserestrictinfo, rel->relids) ||
							  any_may_show(root, table->joininfo, rel->relids)))
			return true;
	}
	foreach(cell, root->eq_classes)
	{
		const EquivalenceClass *equals = lfirst(cell);

		if (bms_overlap(equals->ec_relids, rel->relids) &&
			any_may_show(root, equals->ec_sources, equals->ec_relids))
			return true;
	}
	return false;
}

/* Will core join the partitions pair by pair, each pair on its server? */
static bool
is_joined_in_place(const SpreadJoin *join)
{
	const PartitionScheme scheme = join->rel->part_scheme;
	const RelOptInfo *outer = join->outer.rel;
	const RelOptInfo *inner = join->inner.rel;

	if (scheme == NULL || outer->part_scheme != scheme || inner->part_scheme != scheme ||
		outer->nparts <= 0 || outer->nparts != inner->nparts ||
		!partition_bounds_equal(scheme->partnatts, scheme->parttyplen, scheme->parttypbyval,
								outer->boundinfo, inner->boundinfo))
		return false;
	for (int p = 0; p < outer->nparts; p++)
		if (outer->part_rels[p] != NULL && inner->part_rels[p] != NULL &&
			outer->part_rels[p]->serverid != inner->part_rels[p]->serverid)
			return false;
	return true;
}

static Expr *
widened(Expr *key, Oid other)
{
	Oid type = exprType((Node *) key);
	Oid cast = InvalidOid;

	if (type == INT2OID && other == INT4OID)
		cast = F_INT4_INT2;
	else if (type == INT2OID && other == INT8OID)
		cast = F_INT8_INT2;
	else if (type == INT4OID && other == INT8OID)
		cast = F_INT8_INT4;
	if (!OidIsValid(cast))
		return key;
	return (Expr *) makeFuncExpr(cast, other, list_make1(key), InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CAST);
}

static bool
add_key(SpreadJoin *join, Expr *outer, Expr *inner, Oid equality, Oid collation)
{
	Oid type = exprType((Node *) outer);

	if (type != exprType((Node *) inner) || !op_strict(equality) ||
		!hwc_shuffle_takes_key(type, equality, collation))
		return false;
	join->outer.keys = lappend(join->outer.keys, outer);
	join->inner.keys = lappend(join->inner.keys, inner);
	return true;
}

/* A key that is not a bare column travels as one more, so a varchar is tried without its cast. */
static void
add_equality(SpreadJoin *join, const OpExpr *op, Expr *outer, Expr *inner)
{
	Expr *wide_outer = widened(outer, exprType((Node *) inner));
	Expr *wide_inner = widened(inner, exprType((Node *) outer));

	join->is_hashable = true;
	if (wide_outer != outer || wide_inner != inner)
		add_key(join, wide_outer, wide_inner,
				lookup_type_cache(exprType((Node *) wide_outer), TYPECACHE_EQ_OPR)->eq_opr,
				InvalidOid);
	else if (!IsA(outer, RelabelType) || !IsA(inner, RelabelType) ||
			 !add_key(join, ((RelabelType *) outer)->arg, ((RelabelType *) inner)->arg, op->opno,
					  op->inputcollid))
		add_key(join, outer, inner, op->opno, op->inputcollid);
}

static void
find_keys(SpreadJoin *join)
{
	Relids outer = join->outer.rel->relids;
	Relids inner = join->inner.rel->relids;
	ListCell *cell;

	foreach(cell, join->restrictions)
	{
		RestrictInfo *condition = lfirst(cell);
		const OpExpr *op = (const OpExpr *) condition->clause;

		if (!condition->can_join || !OidIsValid(condition->hashjoinoperator) ||
			(IS_OUTER_JOIN(join->type) && RINFO_IS_PUSHED_DOWN(condition, join->rel->relids)))
			continue;
		if (bms_is_subset(condition->left_relids, outer) &&
			bms_is_subset(condition->right_relids, inner))
			add_equality(join, op, linitial(op->args), lsecond(op->args));
		else if (bms_is_subset(condition->left_relids, inner) &&
				 bms_is_subset(condition->right_relids, outer))
			add_equality(join, op, lsecond(op->args), linitial(op->args));
	}
}

/* The rows of a side that pass a filter of the other's keys */
static double
filtered_rows(const SpreadJoin *join, const Side *side, const Side *other)
{
	if (!side->may_filter || side->rel->rows < other->rel->rows ||
		(side == &join->inner && join->type != JOIN_INNER))
		return side->rel->rows;
	return Min(side->rel->rows, join->rel->rows);
}

/* The model's time to join on the coordinator */
static double
pulled_ns(const SpreadJoin *join)
{
	const double *figures = hwc_figures()->values;
	double outer = filtered_rows(join, &join->outer, &join->inner);
	double inner = filtered_rows(join, &join->inner, &join->outer);
	double ns =
		(outer + inner) * figures[HWC_FIG_BATCH_PROBE_ROW] + hwc_table_ns(Min(outer, inner), 0);

	return ns + join->outer.placement.collected_ns * hwc_share(outer, join->outer.rel->rows) +
		   join->inner.placement.collected_ns * hwc_share(inner, join->inner.rel->rows);
}

/* The servers may take over a grouping of the join's rows too. */
static double
most_to_gain_ns(const SpreadJoin *join)
{
	return pulled_ns(join) + join->rel->rows * hwc_figures()->values[HWC_FIG_BATCH_GROUP_ROW];
}

static bool
add_side(const SpreadJoin *join, const Side *side, HwcMovement movement, HwcPlacement *joined)
{
	List *columns = list_copy(side->rel->reltarget->exprs);
	List *keys = NIL;
	HwcSpreadInput input;
	double rows;
	ListCell *cell;

	foreach(cell, columns)
		if (!IsA(lfirst(cell), Var) || lfirst_node(Var, cell)->varattno <= 0)
			return false;
	foreach(cell, movement == HWC_ROWS_EXCHANGED ? side->keys : NIL)
	{
		if (hwc_shipping_of(lfirst(cell), side->rel->relids) == HWC_SHIP_NEVER)
			return false;
		columns = hwc_columns_with(columns, lfirst(cell));
		keys = lappend_int(keys, hwc_column_position(columns, lfirst(cell)));
	}
	input = hwc_input_from(join->root, &side->placement, columns, -1);
	input.movement = movement;
	input.keys = keys;
	if (movement == HWC_ROWS_EXCHANGED)
	{
		input.may_copy = side->may_copy;
		input.may_filter = side->may_filter;
	}
	if (!hwc_give_input(joined, &side->placement, &input))
		return false;

	/* Each server puts all of a broadcast into its hash table. */
	rows = input.rows * (movement == HWC_ROWS_BROADCAST ? list_length(joined->servers) : 1);
	joined->work.joined += rows;
	joined->cost += HWC_REMOTE_COST_SHARE * cpu_operator_cost * rows;
	return true;
}

static double
rows_on_each(const Side *side, HwcMovement movement, const HwcPlacement *joined)
{
	return side->rel->rows / (movement == HWC_ROWS_BROADCAST ? 1 : list_length(joined->servers));
}

/* Places the join's rows by moving its sides in these ways.  False if that cannot be done. */
static bool
place_join(const SpreadJoin *join, HwcMovement outer, HwcMovement inner, HwcPlacement *joined)
{
	HwcRemoteRel sides[2] = {{.visible = join->outer.rel->relids},
							 {.visible = join->inner.rel->relids}};
	HwcRemoteRel remote;
	HwcShipping needs;

	*joined = (HwcPlacement){.relids = join->rel->relids,
							 .rows = join->rel->rows,
							 .servers = list_union_oid(
								 outer == HWC_ROWS_BROADCAST ? NIL : join->outer.placement.servers,
								 inner == HWC_ROWS_BROADCAST ? NIL : join->inner.placement.servers),
							 .cost = HWC_REMOTE_COST_SHARE * cpu_tuple_cost * join->rel->rows,
							 .network = {.shuffles = 1}};
	if (list_length(joined->servers) < 2 || !add_side(join, &join->outer, outer, joined) ||
		!add_side(join, &join->inner, inner, joined))
		return false;
	joined->tables_ns += hwc_table_ns(
		Min(rows_on_each(&join->outer, outer, joined), rows_on_each(&join->inner, inner, joined)),
		0);
	sides[0].query = hwc_query_of_input(joined, 1);
	sides[1].query = hwc_query_of_input(joined, 2);
	needs = hwc_join_remote_rels(join->root, join->rel, &sides[0], &sides[1], join->type,
								 join->restrictions, &remote);
	if (needs == HWC_SHIP_NEVER)
		return false;
	joined->query = remote.query;
	joined->sharded_as = outer == HWC_ROWS_STAY ? join->outer.placement.sharded_as : NULL;
	joined->needs = Max(joined->needs, needs);
	return true;
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, const HwcPlacement *placement, double other_ns)
{
	List *members = hwc_member_rels(rel, placement);
	ListCell *cell;

	foreach(cell, members)
	{
		RelOptInfo *member = lfirst(cell);
		HwcRemoteRel *part = member->fdw_private;

		part->columns = part->query.outputs;
		part->is_whole = hwc_rel_is_whole(root, rel);
		hwc_add_remote_paths(root, member, part);
	}
	foreach(cell, hwc_paths_over_members(root, rel, placement, members, other_ns))
		hwc_add_spread_path(rel, lfirst(cell));
}

/* Replaces *best, if it has no servers or is slower. */
static void
try_moving(const SpreadJoin *join, HwcMovement outer, HwcMovement inner, HwcPlacement *best)
{
	HwcPlacement joined;
	double ns;

	if (!place_join(join, outer, inner, &joined))
		return;

	/* Asking the servers comes last, so that planning a small join needs no connection. */
	ns = hwc_placement_ns(&joined);
	if ((best->servers == NIL || ns < hwc_placement_ns(best)) &&
		hwc_spreading_pays(ns, most_to_gain_ns(join)) && hwc_servers_suit(&joined, joined.needs))
		*best = joined;
}

static void
plan_join(const SpreadJoin *join)
{
	RelOptInfo *rel = join->rel;
	const HwcPlacement *earlier = hwc_join_placement(rel);
	HwcPlacement best = earlier ? *earlier : (HwcPlacement){NULL};
	double other_ns = earlier ? Min(earlier->collected_ns, pulled_ns(join)) : pulled_ns(join);
	bool can_exchange = join->inner.placement.servers != NIL && join->outer.keys != NIL;
	bool can_broadcast = join->inner.may_copy;

	if (can_exchange && !(can_broadcast && hwc_join_strategy == HWC_JOIN_SINGLE))
		try_moving(join, HWC_ROWS_EXCHANGED, HWC_ROWS_EXCHANGED, &best);
	if (can_broadcast && !(can_exchange && hwc_join_strategy == HWC_JOIN_RADIX))
		try_moving(join, HWC_ROWS_STAY, HWC_ROWS_BROADCAST, &best);
	if (best.servers == NIL)
		return;

	if (earlier == NULL || best.inputs != earlier->inputs)
		add_paths(join->root, rel, &best, other_ns);
	best.collected_ns = Min(other_ns, hwc_placement_ns(&best) +
										  hwc_collection_ns(rel->rows, rel->reltarget->exprs));
	hwc_keep_join_placement(rel, &best);
}

static inline bool
may_be_sharded(const RelOptInfo *rel)
{
	return rel->part_scheme != NULL || (IS_JOIN_REL(rel) && hwc_join_placement(rel) != NULL);
}

/* Core offers each join with its sides swapped too, so right joins need no support. */
static void
see_join(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer, RelOptInfo *inner, JoinType type,
		 JoinPathExtraData *extra)
{
	SpreadJoin join;

	if (previous_hook)
		previous_hook(root, rel, outer, inner, type, extra);
	if ((!may_be_sharded(outer) && !may_be_sharded(inner)) || IS_OTHER_REL(rel) ||
		HWC_IS_GROUPED_REL(rel) ||
		(type != JOIN_INNER && type != JOIN_LEFT && type != JOIN_FULL && type != JOIN_SEMI &&
		 type != JOIN_ANTI) ||
		!hwc_may_spread(root))
		return;

	join = (SpreadJoin){
		.root = root,
		.rel = rel,
		.type = type,
		.restrictions = extra->restrictlist,
		.outer = {.rel = outer,
				  .may_copy = type == JOIN_INNER,
				  .may_filter = type == JOIN_INNER || type == JOIN_SEMI},
		.inner = {.rel = inner, .may_copy = type != JOIN_FULL, .may_filter = type != JOIN_FULL}};
	if (!hwc_remote_placement(root, outer, &join.outer.placement) ||
		!(hwc_remote_placement(root, inner, &join.inner.placement) ||
		  hwc_local_placement(root, inner, &join.inner.placement)) ||
		!hwc_shuffle_may_pay(most_to_gain_ns(&join)) || is_joined_in_place(&join) ||
		reading_may_show(root, rel))
		return;
	find_keys(&join);
	if (join.is_hashable)
		plan_join(&join);
}

void
hwc_spread_joins_init(void)
{
	previous_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = see_join;
}
