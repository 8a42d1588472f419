/*
 * shared_plan.c
 *	  Merges plans that aggregate the same tables, joined alike, under other conditions.
 *
 * A scan of the merged plan returns the rows that any of the plans wants.  Each plan's own
 * conditions become the FILTER of its aggregates.  The merged plan starts without outputs, and a
 * node gets one whenever its parent asks for a value.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "expr/aggregates/aggregates.h"
#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "node/aggrefs.h"
#include "ops/agg/shared_scan.h"
#include "ops/agg/support.h"

/* A node's position is 1 at the top, and doubles with each join, plus 1 on the inner side. */
#define MAX_POSITION (1 << 16)

typedef struct Located
{
	Plan *plan;
	int position;
} Located;

/* A node of one of the plans, and the node that stands for it in the merged plan. */
typedef struct Pair
{
	Plan *own;
	Plan *merged;
} Pair;

static bool
is_scan(const Plan *plan)
{
	return IsA(plan, SeqScan) || IsA(plan, IndexScan);
}

static Plan *
child_of(const Plan *plan, int varno)
{
	return varno == INNER_VAR ? innerPlan(plan) : outerPlan(plan);
}

static Node *
output_of(const Plan *plan, int column)
{
	return (Node *) list_nth_node(TargetEntry, plan->targetlist, column - 1)->expr;
}

static Located
located_child(const Located *parent, int varno)
{
	return (Located){.plan = child_of(parent->plan, varno),
					 .position = IsA(parent->plan, HashJoin)
									 ? 2 * parent->position + (varno == INNER_VAR)
									 : parent->position};
}

/* The expression in terms of the tables' columns, with the scans' positions for their numbers. */
static Node *
traced(Node *node, Located *where)
{
	Var *column = (Var *) node;
	Located child;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, traced, where);
	if (is_scan(where->plan))
		return (Node *) makeVar(where->position, column->varattno, column->vartype,
								column->vartypmod, column->varcollid, 0);
	child = located_child(where, column->varno);
	return traced(output_of(child.plan, column->varattno), &child);
}

/* Others would not spare a row that the FILTER rejects, or would keep much for each. */
static bool
has_cheap_aggregates(Plan *agg)
{
	ListCell *cell;

	foreach(cell, hwc_find_aggrefs((Node *) agg->targetlist))
	{
		const Aggref *aggref = lfirst(cell);

		if (aggref->aggdistinct != NIL || aggref->aggorder != NIL ||
			!(hwc_agg_has_kernel(aggref) || hwc_agg_is_extreme(aggref)))
			return false;
	}
	return true;
}

static bool
is_plain_agg(Plan *plan)
{
	return IsA(plan, Agg) && ((Agg *) plan)->aggstrategy == AGG_PLAIN &&
		   ((Agg *) plan)->groupingSets == NIL && plan->qual == NIL && has_cheap_aggregates(plan);
}

/* Appends the shape of what is below the aggregates.  False if it cannot be merged. */
static bool
describe_input(Located where, const List *rtable, List **shape)
{
	Plan *plan = where.plan;
	Node *exprs = (Node *) hwc_plan_expressions(plan);

	check_stack_depth();
	if (plan->initPlan != NIL || where.position > MAX_POSITION || hwc_uses_special_columns(exprs) ||
		!hwc_expr_is_harmless_in(exprs, plan))
		return false;
	*shape = lappend(*shape, list_make2_int(nodeTag(plan), plan->parallel_aware));
	if (IsA(plan, IndexScan))
		*shape = lappend(*shape,
						 list_make2(list_make1_oid(((IndexScan *) plan)->indexid),
									traced((Node *) ((IndexScan *) plan)->indexqualorig, &where)));
	if (is_scan(plan))
	{
		*shape =
			lappend(*shape, list_make1_oid(rt_fetch(((Scan *) plan)->scanrelid, rtable)->relid));
		return true;
	}
	if (IsA(plan, Hash))
		return describe_input(located_child(&where, OUTER_VAR), rtable, shape);
	if (!IsA(plan, HashJoin) || ((Join *) plan)->jointype != JOIN_INNER ||
		((Join *) plan)->joinqual != NIL || plan->qual != NIL ||
		!describe_input(located_child(&where, OUTER_VAR), rtable, shape) ||
		!describe_input(located_child(&where, INNER_VAR), rtable, shape))
		return false;
	*shape = lappend(*shape, traced((Node *) ((HashJoin *) plan)->hashclauses, &where));
	return true;
}

List *
hwc_aggregation_shape(Plan *agg, const List *rtable)
{
	List *shape;

	if (!is_plain_agg(agg) || agg->targetlist == NIL || agg->initPlan != NIL ||
		!bms_is_empty(agg->extParam) || DO_AGGSPLIT_SKIPFINAL(((Agg *) agg)->aggsplit))
		return NIL;
	shape = list_make1(list_make1_int(((Agg *) agg)->aggsplit));
	if (DO_AGGSPLIT_COMBINE(((Agg *) agg)->aggsplit))
	{
		/* There is no Gather between the stages if the workers have been taken out. */
		agg = outerPlan(agg);
		shape = lappend(shape, list_make1_int(nodeTag(agg)));
		if (IsA(agg, Gather) && agg->initPlan == NIL)
			agg = outerPlan(agg);
		if (!is_plain_agg(agg) || agg->initPlan != NIL)
			return NIL;
	}
	return describe_input((Located){outerPlan(agg), 1}, rtable, &shape) ? shape : NIL;
}

/* An output that has this value, which is added if need be. */
static TargetEntry *
provide(Plan *plan, Node *value)
{
	ListCell *cell;

	foreach(cell, plan->targetlist)
		if (equal(lfirst_node(TargetEntry, cell)->expr, value))
			return lfirst(cell);
	plan->targetlist =
		lappend(plan->targetlist,
				makeTargetEntry((Expr *) value, (AttrNumber) (list_length(plan->targetlist) + 1),
								NULL, false));
	return llast(plan->targetlist);
}

static Pair
paired_child(const Pair *parent, int varno)
{
	return (Pair){.own = child_of(parent->own, varno), .merged = child_of(parent->merged, varno)};
}

static Node *translated(Node *node, Pair *pair);

/* Has the child of a merged node return a value, and gives the Var by which the node reads it. */
static Node *
fetched(Node *value, const Pair *parent, int varno)
{
	return (Node *) makeVarFromTargetEntry(varno, provide(child_of(parent->merged, varno), value));
}

/* The conditions of the plan's scans that the merged scans do not apply, for the merged node. */
static List *
own_conditions(Pair *pair)
{
	List *conditions = NIL;

	if (is_scan(pair->own))
		return list_difference((List *) translated((Node *) pair->own->qual, pair),
							   pair->merged->qual);
	for (int side = 0; side < (innerPlan(pair->own) ? 2 : 1); side++)
	{
		int varno = side == 0 ? OUTER_VAR : INNER_VAR;
		Pair child = paired_child(pair, varno);
		List *below = own_conditions(&child);

		if (below != NIL)
			conditions =
				lappend(conditions, fetched((Node *) make_ands_explicit(below), pair, varno));
	}
	return conditions;
}

static Node *
translated_aggregate(Aggref *own, Pair *pair)
{
	Aggref *aggref = (Aggref *) expression_tree_mutator((Node *) own, translated, pair);
	List *filter;

	aggref->aggno = aggref->aggtransno = -1;
	if (DO_AGGSPLIT_COMBINE(aggref->aggsplit))
		return (Node *) aggref;
	filter = list_concat(own_conditions(pair), make_ands_implicit(aggref->aggfilter));
	aggref->aggfilter = filter != NIL ? make_ands_explicit(filter) : NULL;
	return (Node *) aggref;
}

/* An expression of one of the plans' nodes, as the merged node has to put it. */
static Node *
translated(Node *node, Pair *pair)
{
	Var *column = (Var *) node;
	Pair child;
	Node *value;

	if (node != NULL && IsA(node, Aggref))
		return translated_aggregate((Aggref *) node, pair);
	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, translated, pair);
	if (is_scan(pair->own))
		return (Node *) makeVar((int) ((Scan *) pair->merged)->scanrelid, column->varattno,
								column->vartype, column->vartypmod, column->varcollid, 0);
	child = paired_child(pair, column->varno);
	value = translated(output_of(child.own, column->varattno), &child);

	/* A Hash must have no output that its child lacks. */
	return IsA(value, Const) ? value : fetched(value, pair, column->varno);
}

/* The conditions that all scans have come first, and then the choice between the others. */
static void
merge_conditions(List *scans, Plan *merged)
{
	List *each = NIL;
	List *common = NIL;
	List *choices = NIL;
	ListCell *cell;

	foreach(cell, scans)
	{
		Plan *scan = lfirst(cell);
		List *own = (List *) translated((Node *) scan->qual, &(Pair){scan, merged});

		common = each == NIL ? own : list_intersection(common, own);
		each = lappend(each, own);
	}
	merged->qual = common;
	foreach(cell, each)
	{
		List *rest = list_difference(lfirst(cell), common);

		if (rest == NIL)
			return;
		choices = list_append_unique(choices, make_ands_explicit(rest));
	}
	merged->qual = lappend(list_copy(common), make_orclause(choices));
}

static List *
children_of(List *plans, int varno)
{
	List *children = NIL;
	ListCell *cell;

	foreach(cell, plans)
		children = lappend(children, child_of(lfirst(cell), varno));
	return children;
}

/* Each of the plans may have one row for a key, and all of them together several. */
static void
merge_join_keys(HashJoin *own, HashJoin *merged)
{
	Hash *hash = (Hash *) innerPlan(merged);
	Pair pair = {&own->join.plan, &merged->join.plan};
	Pair hashes = paired_child(&pair, INNER_VAR);

	merged->join.inner_unique = false;
	merged->hashclauses = (List *) translated((Node *) own->hashclauses, &pair);
	merged->hashkeys = (List *) translated((Node *) own->hashkeys, &pair);
	hash->hashkeys = (List *) translated((Node *) ((Hash *) hashes.own)->hashkeys, &hashes);
}

/* Makes "merged", which is a copy of the first of these nodes, produce the rows of them all. */
static void
merge_nodes(List *plans, Plan *merged)
{
	double most_rows = 0;
	ListCell *cell;

	check_stack_depth();
	merged->targetlist = NIL;
	foreach(cell, plans)
		most_rows = Max(most_rows, ((Plan *) lfirst(cell))->plan_rows);
	merged->plan_rows = most_rows;
	if (is_scan(merged))
		merge_conditions(plans, merged);
	if (outerPlan(merged))
		merge_nodes(children_of(plans, OUTER_VAR), outerPlan(merged));
	if (IsA(merged, HashJoin))
	{
		merge_nodes(children_of(plans, INNER_VAR), innerPlan(merged));
		merge_join_keys(linitial(plans), (HashJoin *) merged);
	}
}

static void
number_aggregates(Plan *agg)
{
	List *distinct = NIL;
	ListCell *cell;

	foreach(cell, hwc_find_aggrefs((Node *) agg->targetlist))
		hwc_number_aggregate(lfirst(cell), &distinct);
}

Plan *
hwc_merge_aggregations(List *aggs, List **columns)
{
	Plan *merged = (Plan *) copyObject((Plan *) linitial(aggs));
	ListCell *agg;
	ListCell *cell;

	merge_nodes(aggs, merged);
	*columns = NIL;
	foreach(agg, aggs)
	{
		Pair pair = {lfirst(agg), merged};
		List *own = NIL;

		foreach(cell, pair.own->targetlist)
		{
			Node *value = translated((Node *) lfirst_node(TargetEntry, cell)->expr, &pair);

			own = lappend_int(own, provide(merged, value)->resno);
		}
		*columns = lappend(*columns, own);
	}
	for (Plan *plan = merged; plan != NULL; plan = outerPlan(plan))
		if (IsA(plan, Agg))
			number_aggregates(plan);
	return merged;
}
