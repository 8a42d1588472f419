/*
 * group.c
 *	  Plans a grouping of rows that are spread over servers by other keys than its own.
 *
 * The servers that have a join's rows can send partial aggregates, as shards do, or whole groups if
 * a broadcast has left the rows where their shard key put them.  Or the rows are exchanged by the
 * group keys.  For DISTINCT aggregates in a few groups they are exchanged by the aggregates'
 * argument, and a second shuffle brings the parts of each group together.  Before an exchange, the
 * servers group their own rows if that leaves far fewer.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"
#include "utils/selfuncs.h"

#include "remote/exchange/coordinator.h"
#include "remote/fdw/plan_group.h"

#include "remote/spread/members.h"
#include "remote/spread/spread.h"
#include "settings.h"

/* Grouping ahead is worth its time if it leaves no more than this share of the rows. */
#define SHRUNK_SHARE 0.25

/* With fewer groups for each server, an exchange by the group keys would leave some idle. */
#define GROUPS_PER_SERVER 8

typedef struct Grouping
{
	PlannerInfo *root;
	RelOptInfo *input_rel;
	RelOptInfo *rel;
	GroupPathExtraData *extra;
	HwcPlacement input;
	List *keys;
	List *exchange_keys; /* those that a shuffle takes */
	List *aggregates;
	double groups;

	/* What the DISTINCT aggregates read, if it is one expression that can be a key */
	bool has_distinct;
	Expr *distinct;
	bool distinct_is_filtered;
} Grouping;

static create_upper_paths_hook_type previous_hook;

static bool
can_exchange_by(Expr *key, Oid equality)
{
	return hwc_shuffle_takes_key(exprType((Node *) key), equality, exprCollation((Node *) key));
}

static void
find_keys(Grouping *grouping)
{
	const PathTarget *target = grouping->rel->reltarget;
	ListCell *cell;

	foreach(cell, target->exprs)
	{
		Index reference = get_pathtarget_sortgroupref(target, foreach_current_index(cell));
		const SortGroupClause *clause =
			reference ? get_sortgroupref_clause_noerr(reference, grouping->root->parse->groupClause)
					  : NULL;

		if (clause == NULL)
			continue;
		grouping->keys = hwc_columns_with(grouping->keys, lfirst(cell));
		if (can_exchange_by(lfirst(cell), clause->eqop))
			grouping->exchange_keys = hwc_columns_with(grouping->exchange_keys, lfirst(cell));
	}
}

static void
note_distinct(Grouping *grouping, const Aggref *aggregate)
{
	Expr *argument = linitial_node(TargetEntry, aggregate->args)->expr;
	Oid equality = linitial_node(SortGroupClause, aggregate->aggdistinct)->eqop;

	/* A key is computed for every row, and FILTER may be what keeps it from raising an error. */
	bool suits =
		hwc_shipping_of_group_key(argument, equality, grouping->input.relids) != HWC_SHIP_NEVER &&
		can_exchange_by(argument, equality) &&
		(aggregate->aggfilter == NULL || !hwc_may_raise(argument));

	grouping->distinct =
		suits && (!grouping->has_distinct || equal(argument, grouping->distinct)) ? argument : NULL;
	grouping->has_distinct = true;
	grouping->distinct_is_filtered |= aggregate->aggfilter != NULL;
}

/* False if a server could not compute the keys and the aggregates. */
static bool
describe(Grouping *grouping)
{
	Node *results =
		(Node *) list_make2(grouping->rel->reltarget->exprs, grouping->extra->havingQual);
	ListCell *cell;

	find_keys(grouping);
	foreach(cell, pull_var_clause(results, PVC_INCLUDE_AGGREGATES | PVC_INCLUDE_PLACEHOLDERS))
		if (IsA(lfirst(cell), Aggref))
			grouping->aggregates = list_append_unique(grouping->aggregates, lfirst(cell));
	if (hwc_shipping_of((Expr *) grouping->keys, grouping->input.relids) == HWC_SHIP_NEVER)
		return false;
	foreach(cell, grouping->aggregates)
	{
		if (hwc_shipping_of(lfirst(cell), grouping->input.relids) == HWC_SHIP_NEVER)
			return false;
		if (lfirst_node(Aggref, cell)->aggdistinct != NIL)
			note_distinct(grouping, lfirst(cell));
	}
	grouping->groups =
		estimate_num_groups(grouping->root, grouping->keys, grouping->input.rows, NULL, NULL);
	return true;
}

/* Is each group on one server already? */
static bool
has_whole_groups(const Grouping *grouping)
{
	const RelOptInfo *rel = grouping->input.sharded_as;

	for (int k = 0; rel != NULL && k < rel->part_scheme->partnatts; k++)
		if (list_intersection(rel->partexprs[k], grouping->keys) == NIL)
			return false;
	return rel != NULL;
}

/* The rows that are left if each server groups its own */
static double
partial_groups(const Grouping *grouping, const HwcPlacement *placement, List *keys)
{
	double servers = list_length(placement->servers);

	return servers * estimate_num_groups(grouping->root, keys,
										 clamp_row_est(placement->rows / servers), NULL, NULL);
}

/* The keys and the aggregates' parts, perhaps not the DISTINCT ones'.  NIL if one has none. */
static List *
keys_and_parts(const Grouping *grouping, List *keys, bool with_distinct)
{
	List *columns = list_copy(keys);
	ListCell *cell;

	foreach(cell, grouping->aggregates)
	{
		const Aggref *aggregate = lfirst(cell);
		List *parts = hwc_parts_of_aggregate(aggregate);

		if (aggregate->aggdistinct != NIL && !with_distinct)
			continue;
		if (parts == NIL)
			return NIL;
		columns = list_concat_unique(columns, parts);
	}
	return columns;
}

/* What a hash table adds on each server, if all together have so many groups */
static double
tables_on_servers_ns(const HwcPlacement *placement, double groups)
{
	double servers = list_length(placement->servers);

	return hwc_table_ns(groups / servers, placement->rows / servers);
}

/* The source's rows, or if it shrinks them, its own groups */
static HwcSpreadInput
first_input(const Grouping *grouping, HwcPlacement *source)
{
	List *keys =
		grouping->distinct ? hwc_columns_with(grouping->keys, grouping->distinct) : grouping->keys;
	List *columns = keys_and_parts(grouping, keys, false);
	double rows = partial_groups(grouping, source, keys);
	HwcSpreadInput input;
	ListCell *cell;

	if (columns != NIL && rows <= SHRUNK_SHARE * source->rows &&
		(!grouping->has_distinct || (grouping->distinct && !grouping->distinct_is_filtered)))
	{
		source->work.grouped += source->rows;
		source->tables_ns += tables_on_servers_ns(source, rows);
		input = hwc_input_from(grouping->root, source, columns, list_length(keys));
		input.rows = rows;
		return input;
	}
	columns = keys;
	foreach(cell, pull_var_clause((Node *) grouping->aggregates, PVC_RECURSE_AGGREGATES))
		columns = hwc_columns_with(columns, lfirst(cell));
	return hwc_input_from(grouping->root, source, columns, -1);
}

/* Moves the rows of *placement by these keys.  Without any, they all go to one server. */
static bool
exchange(HwcPlacement *placement, HwcSpreadInput input, List *keys)
{
	HwcPlacement source = *placement;
	ListCell *cell;

	*placement = (HwcPlacement){.relids = source.relids,
								.rows = input.rows,
								.servers = keys ? source.servers
												: list_make1_oid(linitial_oid(source.servers)),
								.network = {.shuffles = 1}};
	input.movement = keys ? HWC_ROWS_EXCHANGED : HWC_ROWS_BROADCAST;
	foreach(cell, keys)
		input.keys = lappend_int(input.keys, hwc_column_position(input.columns, lfirst(cell)));
	if (!hwc_give_input(placement, &source, &input))
		return false;
	placement->query = hwc_query_of_input(placement, 1);
	placement->work.grouped += input.rows;
	return true;
}

/* Brings each group's rows, or their parts, onto one server.  False if that cannot be done. */
static bool
place_groups(const Grouping *grouping, HwcPlacement *placement)
{
	List *parts = grouping->distinct ? keys_and_parts(grouping, grouping->keys, true) : NIL;
	HwcSpreadInput input;

	*placement = grouping->input;
	input = first_input(grouping, placement);
	if (parts == NIL || (grouping->exchange_keys != NIL &&
						 grouping->groups >= GROUPS_PER_SERVER * list_length(placement->servers)))
		return grouping->exchange_keys != NIL &&
			   exchange(placement, input, grouping->exchange_keys);

	if (!exchange(placement, input, list_make1(grouping->distinct)))
		return false;
	input = hwc_input_from(grouping->root, placement, parts, list_length(grouping->keys));
	input.rows = partial_groups(grouping, placement, grouping->keys);
	return exchange(placement, input, grouping->exchange_keys);
}

/* Has each server plan this stage of the grouping, for the rows that the placement gives it. */
static List *
plan_members(const Grouping *grouping, RelOptInfo *rel, UpperRelationKind stage,
			 const HwcPlacement *placement)
{
	List *inputs = hwc_member_rels(grouping->input_rel, placement);
	List *members = hwc_member_rels(rel, placement);
	ListCell *input;
	ListCell *member;

	forboth(input, inputs, member, members)
		hwc_plan_remote_grouping(grouping->root, stage, lfirst(input), lfirst(member),
								 grouping->extra);
	return members;
}

/* What a partial stage returns: the keys, and the columns and states that the final stage needs */
static RelOptInfo *
make_partial_rel(const Grouping *grouping)
{
	const PathTarget *final = grouping->rel->reltarget;
	RelOptInfo *rel = memcpy(palloc(sizeof(RelOptInfo)), grouping->rel, sizeof(RelOptInfo));
	PathTarget *target = create_empty_pathtarget();
	List *others = list_make1(grouping->extra->havingQual);
	ListCell *cell;

	foreach(cell, final->exprs)
	{
		Index reference = get_pathtarget_sortgroupref(final, foreach_current_index(cell));

		if (reference &&
			get_sortgroupref_clause_noerr(reference, grouping->root->parse->groupClause))
			add_column_to_pathtarget(target, lfirst(cell), reference);
		else
			others = lappend(others, lfirst(cell));
	}
	add_new_columns_to_pathtarget(
		target,
		pull_var_clause((Node *) others, PVC_INCLUDE_AGGREGATES | PVC_INCLUDE_PLACEHOLDERS));
	foreach(cell, target->exprs)
		if (IsA(lfirst(cell), Aggref))
		{
			lfirst(cell) = copyObject(lfirst_node(Aggref, cell));
			mark_partial_aggref(lfirst(cell), AGGSPLIT_INITIAL_SERIAL);
		}
	rel->reltarget = set_pathtarget_cost_width(grouping->root, target);
	return rel;
}

static void
add_final_stage(const Grouping *grouping, Path *partial)
{
	List *clause = grouping->root->parse->groupClause;
	AggClauseCosts costs = {0};

	get_agg_clause_costs(grouping->root, AGGSPLIT_FINAL_DESERIAL, &costs);
	hwc_add_spread_path(
		grouping->rel,
		(Path *) create_agg_path(grouping->root, grouping->rel, partial, grouping->rel->reltarget,
								 clause ? AGG_HASHED : AGG_PLAIN, AGGSPLIT_FINAL_DESERIAL, clause,
								 (List *) grouping->extra->havingQual, &costs, grouping->groups));
}

/* The model's time to fetch rows with these columns, and group them on the coordinator */
static double
merging_ns(const Grouping *grouping, double rows, List *columns)
{
	return hwc_collection_ns(rows, columns) +
		   rows * hwc_figures()->values[HWC_FIG_BATCH_GROUP_ROW] +
		   hwc_table_ns(grouping->groups, rows);
}

/* Each member has counted on meeting any of the groups, but it has only its own. */
static void
limit_estimates(List *members, double groups)
{
	double share = clamp_row_est(groups / list_length(members));
	ListCell *member;
	ListCell *cell;

	foreach(member, members)
		foreach(cell, lfirst_node(RelOptInfo, member)->pathlist)
			((Path *) lfirst(cell))->rows = Min(((Path *) lfirst(cell))->rows, share);
}

/*
 * Has the servers run the whole grouping, after an exchange if they need one.  Returns whether that
 * beats the time of the best other way.
 */
static bool
try_whole_groups(const Grouping *grouping, double other_ns)
{
	HwcPlacement placement = grouping->input;
	List *members;
	List *paths;
	ListCell *cell;

	if (has_whole_groups(grouping))
		placement.work.grouped += placement.rows;
	else if (!hwc_shuffle_may_pay(other_ns) || !place_groups(grouping, &placement))
		return false;
	placement.tables_ns += tables_on_servers_ns(&placement, grouping->groups);
	if (!hwc_spreading_pays(hwc_placement_ns(&placement), other_ns))
		return false;
	members = plan_members(grouping, grouping->rel, UPPERREL_GROUP_AGG, &placement);
	limit_estimates(members, grouping->groups);
	paths = hwc_paths_over_members(grouping->root, grouping->rel, &placement, members, other_ns);
	foreach(cell, paths)
		hwc_add_spread_path(grouping->rel, lfirst(cell));
	return paths != NIL;
}

static void
plan_grouping(const Grouping *grouping)
{
	HwcPlacement input = grouping->input;
	double rows = partial_groups(grouping, &input, grouping->keys);
	double pulled_ns = input.collected_ns + merging_ns(grouping, input.rows, NIL);
	double partial_ns;
	RelOptInfo *partial;
	List *members;
	ListCell *cell;

	if (!hwc_shuffle_may_pay(pulled_ns) ||
		(has_whole_groups(grouping) && try_whole_groups(grouping, pulled_ns)))
		return;
	if (!(grouping->extra->flags & GROUPING_CAN_PARTIAL_AGG) ||
		!grouping_is_hashable(grouping->root->parse->groupClause))
	{
		try_whole_groups(grouping, pulled_ns);
		return;
	}
	partial = make_partial_rel(grouping);
	input.work.grouped += input.rows;
	input.tables_ns += tables_on_servers_ns(&input, rows);
	partial_ns = hwc_placement_ns(&input) + merging_ns(grouping, rows, partial->reltarget->exprs);

	/* Core offers a table's partial aggregates, so its members only tell if there are any. */
	if (input.inputs == NIL)
		input.query = hwc_query_of_input(&input, 1);
	members = plan_members(grouping, partial, UPPERREL_PARTIAL_GROUP_AGG, &input);
	if (linitial_node(RelOptInfo, members)->pathlist == NIL)
	{
		try_whole_groups(grouping, pulled_ns);
		return;
	}
	if ((!hwc_force || (grouping->keys != NIL && rows > SHRUNK_SHARE * input.rows)) &&
		try_whole_groups(grouping, Min(pulled_ns, partial_ns)))
		return;
	if (input.inputs != NIL)
		foreach(cell, hwc_paths_over_members(grouping->root, partial, &input, members,
											 pulled_ns - merging_ns(grouping, rows, NIL)))
			add_final_stage(grouping, lfirst(cell));
}

static void
see_upper_rel(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input_rel, RelOptInfo *rel,
			  void *extra)
{
	Grouping grouping;

	if (previous_hook)
		previous_hook(root, stage, input_rel, rel, extra);
	if (stage != UPPERREL_GROUP_AGG ||
		(input_rel->part_scheme == NULL && !IS_JOIN_REL(input_rel)) || IS_OTHER_REL(rel) ||
		root->parse->groupingSets != NIL || !hwc_may_spread(root))
		return;
	grouping = (Grouping){.root = root, .input_rel = input_rel, .rel = rel, .extra = extra};
	if (!hwc_remote_placement(root, input_rel, &grouping.input) ||
		list_length(grouping.input.servers) < 2 || !describe(&grouping))
		return;

	/* Core itself has each shard of a table group its own rows. */
	if (grouping.input.inputs != NIL || !has_whole_groups(&grouping))
		plan_grouping(&grouping);
}

void
hwc_spread_groupings_init(void)
{
	previous_hook = create_upper_paths_hook;
	create_upper_paths_hook = see_upper_rel;
}
