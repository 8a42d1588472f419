/*
 * placement.c
 *	  Finds the shards of a relation, turns them into inputs, and prices moving their rows.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "executor/nodeHash.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "codec/layout.h"
#include "cost/joins.h"
#include "remote/client/pool.h"
#include "remote/exchange/mesh.h"
#include "remote/exchange/neighbour.h"
#include "remote/fdw/plan.h"
#include "remote/fdw/subqueries.h"
#include "remote/spread/placement.h"
#include "settings.h"

/* Measuring the links would take longer than most queries, so the choice assumes 10 Gbit/s. */
#define BANDWIDTH 1.25
#define ROUND_TRIP_NS 100000

/* Estimates are often wrong, and pulling the rows is the plan with the least to lose. */
#define MARGIN 1.1

/* A key and a value */
#define USUAL_COLUMNS 2

/* A join relation has no field for us.  GEQO frees relations early, and these go with them. */
typedef struct JoinPlacement
{
	dlist_node node;
	MemoryContextCallback on_reset;
	const RelOptInfo *rel;
	HwcPlacement placement;
} JoinPlacement;

static dlist_head join_placements = DLIST_STATIC_INIT(join_placements);

/* A server would not know to keep a condition away from rows that a policy or view hides. */
bool
hwc_may_spread(PlannerInfo *root)
{
	return hwc_shuffle_enabled && root->qual_security_level == 0 && hwc_may_push_down(root) &&
		   !hwc_rehashes_subquery(root, NULL);
}

HwcPlacement *
hwc_join_placement(const RelOptInfo *rel)
{
	dlist_iter iter;

	dlist_foreach(iter, &join_placements)
	{
		JoinPlacement *entry = dlist_container(JoinPlacement, node, iter.cur);

		if (entry->rel == rel)
			return &entry->placement;
	}
	return NULL;
}

static void
forget_join_placement(void *entry)
{
	dlist_delete(&((JoinPlacement *) entry)->node);
}

void
hwc_keep_join_placement(RelOptInfo *rel, const HwcPlacement *placement)
{
	MemoryContext context = GetMemoryChunkContext(rel);
	JoinPlacement *entry;

	if (hwc_join_placement(rel) != NULL)
	{
		*hwc_join_placement(rel) = *placement;
		return;
	}
	entry = MemoryContextAlloc(context, sizeof(JoinPlacement));
	*entry = (JoinPlacement){.on_reset = {.func = forget_join_placement, .arg = entry},
							 .rel = rel,
							 .placement = *placement};
	MemoryContextRegisterResetCallback(context, &entry->on_reset);
	dlist_push_head(&join_placements, &entry->node);
}

/* Could the executor prune partitions?  A source would ask them all the same. */
static bool
is_pruned_later(const RelOptInfo *rel)
{
	List *keys = NIL;
	ListCell *cell;

	for (int k = 0; k < rel->part_scheme->partnatts; k++)
		keys = list_concat(keys, pull_var_clause((Node *) rel->partexprs[k], 0));
	foreach(cell, rel->baserestrictinfo)
	{
		Node *condition = (Node *) lfirst_node(RestrictInfo, cell)->clause;

		if ((hwc_parameters_in(condition) != NIL || contain_mutable_functions(condition)) &&
			list_intersection(pull_var_clause(condition, PVC_RECURSE_PLACEHOLDERS), keys) != NIL)
			return true;
	}
	return false;
}

static bool
has_pruned_table(PlannerInfo *root, const RelOptInfo *rel)
{
	for (int r = -1; (r = bms_next_member(rel->relids, r)) >= 0;)
	{
		const RelOptInfo *table = root->simple_rel_array[r];

		if (table != NULL && table->part_scheme != NULL && is_pruned_later(table))
			return true;
	}
	return false;
}

/* Appends the relations that servers can produce whole.  False if some rows are in no such one. */
static bool
find_shards(PlannerInfo *root, RelOptInfo *rel, List **shards)
{
	check_stack_depth();
	if (hwc_plans_queries(rel->fdwroutine) && rel->fdw_private != NULL)
	{
		*shards = lappend(*shards, rel);
		return true;
	}
	if (!IS_PARTITIONED_REL(rel))
		return false;
	for (int p = -1; (p = bms_next_member(rel->live_parts, p)) >= 0;)
		if (!IS_DUMMY_REL(rel->part_rels[p]) && !find_shards(root, rel->part_rels[p], shards))
			return false;
	return !has_pruned_table(root, rel);
}

/* The subpartitions of a partition may be on several servers. */
static bool
has_only_whole_partitions(const RelOptInfo *rel, List *shards)
{
	int whole = 0;

	for (int p = -1; (p = bms_next_member(rel->live_parts, p)) >= 0;)
		whole += list_member_ptr(shards, rel->part_rels[p]);
	return whole == list_length(shards);
}

static void
add_work(HwcServerWork *sum, const HwcServerWork *work)
{
	sum->pages += work->pages;
	sum->scanned += work->scanned;
	sum->joined += work->joined;
	sum->grouped += work->grouped;
}

bool
hwc_remote_placement(PlannerInfo *root, RelOptInfo *rel, HwcPlacement *placement)
{
	List *shards = NIL;
	ListCell *cell;

	if (!find_shards(root, rel, &shards) || shards == NIL)
	{
		const HwcPlacement *joined = IS_JOIN_REL(rel) ? hwc_join_placement(rel) : NULL;

		if (joined != NULL)
			*placement = *joined;
		return joined != NULL;
	}
	*placement =
		(HwcPlacement){.relids = rel->relids,
					   .rows = rel->rows,
					   .shards = shards,
					   .sample = linitial(shards),
					   .collected_ns = hwc_collection_ns(rel->rows, rel->reltarget->exprs)};
	foreach(cell, shards)
	{
		const RelOptInfo *shard = lfirst(cell);
		const HwcRemoteRel *remote = shard->fdw_private;

		if (shard->userid != placement->sample->userid)
			return false;
		placement->servers = list_append_unique_oid(placement->servers, shard->serverid);
		placement->needs = Max(placement->needs, remote->query.needs);
		placement->cost += remote->total;
		add_work(&placement->work, &remote->query.work);
	}

	/* The model leaves out what the shards do whichever way is chosen. */
	placement->work.joined = 0;
	placement->all_servers = placement->servers;
	if (IS_PARTITIONED_REL(rel) && has_only_whole_partitions(rel, shards))
		placement->sharded_as = rel;
	return true;
}

bool
hwc_local_placement(PlannerInfo *root, RelOptInfo *rel, HwcPlacement *placement)
{
	Path *path = rel->cheapest_total_path;

	for (int r = -1; (r = bms_next_member(rel->relids, r)) >= 0;)
	{
		const RangeTblEntry *entry = planner_rt_fetch(r, root);

		if (entry->rtekind != RTE_JOIN &&
			(entry->rtekind != RTE_RELATION || entry->inh || entry->tablesample != NULL ||
			 (entry->relkind != RELKIND_RELATION && entry->relkind != RELKIND_MATVIEW)))
			return false;
	}
	if (path == NULL || path->param_info != NULL || IS_DUMMY_REL(rel))
		return false;
	*placement = (HwcPlacement){.relids = rel->relids,
								.rows = rel->rows,
								.local_paths = list_make1(path),
								.cost = path->total_cost};
	return true;
}

/* The column of this table or partition that is the column of one above it, or NULL */
static Var *
column_below(PlannerInfo *root, int table, Var *column)
{
	const AppendRelInfo *link = root->append_rel_array ? root->append_rel_array[table] : NULL;
	const Var *above;

	if (table == column->varno)
		return column;
	if (link == NULL || (above = column_below(root, (int) link->parent_relid, column)) == NULL)
		return NULL;
	return list_nth_node(Var, link->translated_vars, above->varattno - 1);
}

typedef struct Shard
{
	PlannerInfo *root;
	List *varnos;
} Shard;

static Node *
translate_for_shard(Node *node, Shard *shard)
{
	ListCell *cell;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, translate_for_shard, shard);
	foreach(cell, shard->varnos)
	{
		Var *column = column_below(shard->root, lfirst_int(cell), (Var *) node);

		if (column != NULL)
			return (Node *) column;
	}
	elog(ERROR, "relation %d is not part of the remote query", ((Var *) node)->varno);
}

/* Whatever collations the shards' columns have, those of an input cannot conflict. */
static List *
pack_query(HwcRemoteQuery query, List *outputs, int ngroup_keys)
{
	ListCell *cell;

	query.outputs = NIL;
	foreach(cell, outputs)
		query.outputs =
			lappend(query.outputs, hwc_with_collation(lfirst(cell), DEFAULT_COLLATION_OID));
	query.ngroup_keys = Max(ngroup_keys, 0);
	return hwc_pack_fields(hwc_query_fields, &query, NULL);
}

HwcSpreadInput
hwc_input_from(PlannerInfo *root, const HwcPlacement *source, List *columns, int ngroup_keys)
{
	HwcSpreadInput input = {.columns = columns, .inputs = source->inputs, .rows = source->rows};
	ListCell *cell;

	if (source->inputs != NIL)
	{
		input.servers = source->servers;
		input.queries = list_make1(pack_query(source->query, columns, ngroup_keys));
	}
	foreach(cell, source->shards)
	{
		const RelOptInfo *rel = lfirst(cell);
		const HwcRemoteRel *remote = rel->fdw_private;
		Shard shard = {.root = root, .varnos = remote->query.varnos};
		List *outputs = (List *) translate_for_shard((Node *) columns, &shard);

		input.servers = lappend_oid(input.servers, rel->serverid);
		input.queries = lappend(input.queries, pack_query(remote->query, outputs, ngroup_keys));
	}
	return input;
}

static double
width_of(List *columns)
{
	double width = 0;
	ListCell *cell;

	foreach(cell, columns)
		width += get_typavgwidth(exprType(lfirst(cell)), exprTypmod(lfirst(cell)));
	return width;
}

/* Strings pass between servers only if all have one encoding, so that none lacks a character. */
static HwcShipping
shipping_of_columns(const HwcSpreadInput *input, Relids tables)
{
	HwcShipping needs = HWC_SHIP_ALWAYS;
	ListCell *cell;

	foreach(cell, input->columns)
	{
		Oid type = exprType(lfirst(cell));
		HwcShipping shipping = hwc_shipping_of(lfirst(cell), tables);

		needs = Max(needs, shipping);
		if (type_is_collatable(type) || hwc_layout_of(type) == HWC_LAYOUT_TEXT)
			needs = Max(needs, HWC_SHIP_IF_SAME_ENCODING);
	}
	return needs;
}

static void
add_movement(HwcPlacement *reader, const HwcPlacement *source, const HwcSpreadInput *input)
{
	HwcNetworkWork *network = &reader->network;
	double bytes = input->rows * width_of(input->columns);
	double machines = list_length(reader->servers);

	network->shuffles += source->network.shuffles;
	network->exchanged_rows += source->network.exchanged_rows;
	network->exchanged_bytes += source->network.exchanged_bytes;
	network->broadcast_rows += source->network.broadcast_rows;
	network->broadcast_bytes += source->network.broadcast_bytes;
	network->coordinator_bytes += source->network.coordinator_bytes;
	if (input->movement == HWC_ROWS_EXCHANGED)
	{
		network->exchanged_rows += input->rows;
		network->exchanged_bytes += bytes;
		reader->cost += cpu_tuple_cost * input->rows / machines;
	}
	else if (input->movement == HWC_ROWS_BROADCAST)
	{
		network->broadcast_rows += input->rows;
		network->broadcast_bytes += bytes;
		network->coordinator_bytes += source->servers == NIL ? bytes : 0;
		reader->cost += cpu_tuple_cost * input->rows;
	}
}

bool
hwc_give_input(HwcPlacement *reader, const HwcPlacement *source, const HwcSpreadInput *input)
{
	HwcShipping needs = shipping_of_columns(input, source->relids);
	ListCell *cell;

	if (reader->sample != NULL && source->sample != NULL &&
		reader->sample->userid != source->sample->userid)
		return false;
	if (reader->sample == NULL)
		reader->sample = source->sample;
	reader->inputs =
		lappend(list_copy(reader->inputs), hwc_pack_fields(hwc_spread_input_fields, input, NULL));
	reader->all_servers = list_union_oid(reader->all_servers, source->all_servers);
	reader->local_paths = list_concat_copy(reader->local_paths, source->local_paths);
	reader->parameters = list_union(reader->parameters, source->parameters);
	foreach(cell, input->queries)
	{
		HwcRemoteQuery query;

		hwc_unpack_fields(hwc_query_fields, lfirst(cell), NIL, &query);
		reader->parameters = list_union(reader->parameters,
										hwc_parameters_in((Node *) hwc_query_expressions(&query)));
	}
	reader->needs = Max(reader->needs, Max(needs, source->needs));
	reader->needs_mesh |=
		source->needs_mesh || (input->movement != HWC_ROWS_STAY && source->servers != NIL);
	reader->cost += source->cost;
	reader->tables_ns += source->tables_ns;
	add_work(&reader->work, &source->work);
	add_movement(reader, source, input);
	return reader->needs != HWC_SHIP_NEVER &&
		   list_length(reader->local_paths) <= list_length(reader->servers);
}

/* The sample's table stands in for the input's, so that the query has its options. */
HwcRemoteQuery
hwc_query_of_input(const HwcPlacement *reader, int number)
{
	const HwcRemoteRel *sample = reader->sample->fdw_private;

	return hwc_query_of_table(linitial_oid(sample->query.tables), number, NIL);
}

static Oid
user_of(const HwcPlacement *placement)
{
	return OidIsValid(placement->sample->userid) ? placement->sample->userid : GetUserId();
}

/* How many times as long the servers take because some share this machine's cores */
static double
crowding(const HwcPlacement *placement)
{
	double here = 0;
	ListCell *cell;

	foreach(cell, placement->all_servers)
	{
		const HwcConnection *connection =
			hwc_has_mapping(lfirst_oid(cell), user_of(placement))
				? hwc_connection_at_hand(lfirst_oid(cell), user_of(placement))
				: NULL;

		here += connection != NULL && hwc_connection_is_local(connection);
	}
	return Max(1, here / hwc_figures()->values[HWC_FIG_CORES]);
}

double
hwc_table_ns(double entries, double probes)
{
	HwcBuildFigures table = {.rows = entries,
							 .builds = 1,
							 .sharers = 1,
							 .width = USUAL_COLUMNS * sizeof(Datum),
							 .columns = USUAL_COLUMNS,
							 .memory = (double) get_hash_memory_limit()};
	HwcFormula formula;

	hwc_formula_init(&formula, hwc_figures());
	hwc_cost_batch_join(&formula, &table, &(HwcProbeFigures){.rows = probes});
	return hwc_formula_ns(&formula);
}

double
hwc_placement_ns(const HwcPlacement *placement)
{
	HwcCluster cluster = {.machines = list_length(placement->all_servers),
						  .bandwidth = BANDWIDTH,
						  .round_trip_ns = ROUND_TRIP_NS};
	HwcServerFigures server = {.work = {.joined = placement->work.joined / cluster.machines,
										.grouped = placement->work.grouped / cluster.machines},
							   .has_keys = true};
	HwcFormula formula;

	hwc_formula_init(&formula, hwc_figures());
	hwc_cost_shuffles(&formula, &placement->network, &cluster);
	hwc_cost_server(&formula, &server);
	return (hwc_formula_ns(&formula) + placement->tables_ns) * crowding(placement);
}

double
hwc_collection_ns(double rows, List *columns)
{
	HwcFormula formula;

	hwc_formula_init(&formula, hwc_figures());
	hwc_cost_collection(&formula, rows * width_of(columns), &(HwcCluster){.bandwidth = BANDWIDTH});
	return hwc_formula_ns(&formula);
}

bool
hwc_spreading_pays(double spread_ns, double pulled_ns)
{
	return hwc_force || spread_ns * MARGIN < pulled_ns;
}

bool
hwc_shuffle_may_pay(double pulled_ns)
{
	HwcShuffleTerms least =
		hwc_shuffle_terms(&(HwcNetworkWork){.shuffles = 1}, hwc_figures()->values);

	return hwc_spreading_pays(least.fixed_ns + 2 * least.each_machine_ns, pulled_ns);
}

bool
hwc_servers_suit(const HwcPlacement *placement, HwcShipping needs)
{
	Oid user = user_of(placement);
	ListCell *cell;

	foreach(cell, placement->all_servers)
	{
		const HwcConnection *connection = hwc_shard_peek(lfirst_oid(cell), user);

		if (connection == NULL || hwc_shipping_met(connection) < needs)
			return false;
	}
	return !placement->needs_mesh || hwc_mesh_exists(placement->all_servers, user);
}
