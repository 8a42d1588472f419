/*
 * statistics.c
 *	  Answers core's questions about a column of a foreign table, or of a parent of such tables.
 *
 * The server's statistics come first, since its autovacuum keeps them fresh.  Where it has none, as
 * for a view, those of a local ANALYZE serve until they are out of date.
 *
 * A parent's conditions are estimated shard by shard, so its own statistics are needed only for
 * joins and groupings.  For those its largest shard serves as a sample.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_statistic.h"
#include "parser/parsetree.h"
#include "utils/acl.h"
#include "utils/selfuncs.h"

#include "remote/estimates/estimates.h"
#include "remote/estimates/known.h"

#define BISECTIONS 24

/* A column of a parent, as its shards have it */
typedef struct Shards
{
	double rows; /* of all that are not pruned */
	RelOptInfo *largest;
	Var *column;	/* of the largest */
	bool is_key;	/* does the column alone choose the largest? */
	bool is_remote; /* is any of them ours? */
} Shards;

static get_relation_stats_hook_type previous_hook;

static RelOptInfo *
rel_of(const PlannerInfo *root, const RangeTblEntry *entry)
{
	for (int r = 1; r < root->simple_rel_array_size; r++)
		if (root->simple_rte_array[r] == entry)
			return root->simple_rel_array[r];
	return NULL;
}

static HwcKnownTable *
known_table_of(PlannerInfo *root, const RelOptInfo *rel)
{
	if (!OidIsValid(rel->serverid))
		return NULL;
	return hwc_find_known_table(planner_rt_fetch(rel->relid, root)->relid, hwc_user_of(rel));
}

/*
 * May the user read all values of the column?  If not, core shows them only to leakproof functions.
 * As when the query runs, the rights that count are those on the table that it names.
 */
static bool
may_see_all(PlannerInfo *root, const RelOptInfo *rel, AttrNumber attribute)
{
	Oid user = hwc_user_of(rel);
	Index number = rel->relid;
	const AppendRelInfo *member;
	const RangeTblEntry *entry;

	while (root->append_rel_array && (member = root->append_rel_array[number]) != NULL &&
		   planner_rt_fetch(member->parent_relid, root)->rtekind == RTE_RELATION)
	{
		if (attribute > member->num_child_cols || member->parent_colnos[attribute - 1] == 0)
			return false;
		attribute = member->parent_colnos[attribute - 1];
		number = member->parent_relid;
	}
	entry = planner_rt_fetch(number, root);
	return entry->securityQuals == NIL &&
		   (pg_class_aclcheck(entry->relid, user, ACL_SELECT) == ACLCHECK_OK ||
			pg_attribute_aclcheck(entry->relid, attribute, user, ACL_SELECT) == ACLCHECK_OK);
}

static bool
describe_foreign_column(PlannerInfo *root, const RelOptInfo *rel, Oid table, AttrNumber attribute,
						VariableStatData *data)
{
	HwcKnownTable *known = known_table_of(root, rel);
	HeapTuple statistics;

	if (known == NULL || hwc_known_estimate(known, NULL).rows == 0)
		return false;
	if ((statistics = hwc_known_statistics(known, attribute)) == NULL)
	{
		double rows;

		if (hwc_analysis_is_current(rel, table))
			return false;

		/* The remote planner may still know, from a unique index or the tables behind a view. */
		rows = hwc_known_estimate(known, bms_make_singleton(attribute)).rows;
		if (rows > 0)
			statistics = hwc_bare_statistics(
				rows == 1 ? -1 : rint(Max(hwc_known_estimate(known, NULL).rows / rows, 1)));
	}
	data->statsTuple = statistics;
	data->freefunc = heap_freetuple;
	data->acl_ok = may_see_all(root, rel, attribute);
	return true;
}

static bool
is_partition_key(const RelOptInfo *rel, AttrNumber attribute)
{
	const Var *key = rel->part_scheme->partnatts == 1 ? linitial(rel->partexprs[0]) : NULL;

	return key && IsA(key, Var) && key->varattno == attribute;
}

static void
survey_shards(PlannerInfo *root, const RelOptInfo *parent, AttrNumber attribute, bool is_key,
			  Shards *shards)
{
	check_stack_depth();
	if (parent->part_scheme == NULL || parent->part_rels == NULL)
		return;
	is_key |= is_partition_key(parent, attribute);
	for (int p = -1; (p = bms_next_member(parent->live_parts, p)) >= 0;)
	{
		RelOptInfo *child = parent->part_rels[p];
		Var *column;

		if (child == NULL || IS_DUMMY_REL(child))
			continue;
		column = list_nth(root->append_rel_array[child->relid]->translated_vars, attribute - 1);
		if (child->part_scheme != NULL)
		{
			survey_shards(root, child, column->varattno, is_key, shards);
			continue;
		}
		shards->rows += Max(child->tuples, 0);
		shards->is_remote = shards->is_remote || known_table_of(root, child) != NULL;
		if (shards->largest == NULL || child->tuples > shards->largest->tuples)
		{
			shards->largest = child;
			shards->column = column;
			shards->is_key = is_key;
		}
	}
}

/*
 * How many distinct values there are among all rows, if a random share of them has so many.
 * Of n values that are equally common, that share misses (1 - share) ^ (rows / n).
 */
static double
distinct_in_whole(double distinct, double share, double rows)
{
	double low = distinct;
	double high = distinct / share;

	for (int step = 0; step < BISECTIONS; step++)
	{
		double middle = (low + high) / 2;

		if (middle * (1 - pow(1 - share, rows / middle)) < distinct)
			low = middle;
		else
			high = middle;
	}
	return rint(high);
}

static bool
describe_parent_column(PlannerInfo *root, const RelOptInfo *rel, AttrNumber attribute,
					   VariableStatData *data)
{
	Shards shards = {0};
	VariableStatData sample;
	Form_pg_statistic form;
	double distinct;
	double share;
	bool is_guess;

	survey_shards(root, rel, attribute, false, &shards);
	if (!shards.is_remote || shards.largest->tuples <= 0)
		return false;
	examine_variable(root, (Node *) shards.column, 0, &sample);
	if (!HeapTupleIsValid(sample.statsTuple))
		return false;
	distinct = get_variable_numdistinct(&sample, &is_guess);
	share = shards.largest->tuples / shards.rows;

	/* No other shard has this one's keys, so its common values and bounds say nothing of them. */
	data->statsTuple = shards.is_key ? hwc_bare_statistics(0) : heap_copytuple(sample.statsTuple);
	data->freefunc = heap_freetuple;
	data->acl_ok = may_see_all(root, rel, attribute);
	form = (Form_pg_statistic) GETSTRUCT(data->statsTuple);
	form->stadistinct =
		(float4) (shards.is_key
					  ? distinct / share
					  : distinct_in_whole(distinct, share, shards.rows * (1 - form->stanullfrac)));
	ReleaseVariableStats(sample);
	return true;
}

static bool
describe_column(PlannerInfo *root, RangeTblEntry *entry, AttrNumber attribute,
				VariableStatData *data)
{
	const RelOptInfo *rel;

	if (previous_hook && previous_hook(root, entry, attribute, data))
		return true;
	if (!hwc_knows_any_table() || entry->rtekind != RTE_RELATION || attribute <= 0 ||
		entry->relkind != (entry->inh ? RELKIND_PARTITIONED_TABLE : RELKIND_FOREIGN_TABLE) ||
		(rel = rel_of(root, entry)) == NULL)
		return false;
	return entry->inh ? describe_parent_column(root, rel, attribute, data)
					  : describe_foreign_column(root, rel, entry->relid, attribute, data);
}

void
hwc_statistics_init(void)
{
	previous_hook = get_relation_stats_hook;
	get_relation_stats_hook = describe_column;
}
