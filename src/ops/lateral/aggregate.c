/*
 * aggregate.c
 *	  Turns a loop over a correlated aggregate into one grouping of all outer rows' matches.
 *
 * This is how ORMs fetch a relation: LEFT JOIN LATERAL (SELECT json_agg(...) ...) ON true.  The
 * outer rows are numbered and joined with what the aggregate reads, and the result is grouped by
 * that number.  So the same rows are looked up as before, the outer rows keep their order, and all
 * of it is made of core's nodes, which the walk then replaces like any others.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "expr/aggregates/aggregates.h"
#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "node/aggrefs.h"
#include "ops/agg/support.h"
#include "ops/lateral/chain.h"
#include "ops/lateral/plan.h"
#include "settings.h"

/* Fewer outer rows do not repay setting up three nodes. */
#define MIN_OUTER_ROWS 64

static bool
is_plain_aggregate(const Plan *plan)
{
	return IsA(plan, Agg) && hwc_plan_returns_one_row(plan) && plan->initPlan == NIL &&
		   ((const Agg *) plan)->aggsplit == AGGSPLIT_SIMPLE;
}

static void
add_order(Aggref *aggref, const HwcOrderKey *key)
{
	SortGroupClause *clause = makeNode(SortGroupClause);
	Node *value = (Node *) copyObject(key->value);
	TargetEntry *entry;

	if (exprCollation(value) != key->collation)
		value = (Node *) makeRelabelType((Expr *) value, exprType(value), exprTypmod(value),
										 key->collation, COERCE_IMPLICIT_CAST);
	entry =
		makeTargetEntry((Expr *) value, (AttrNumber) (list_length(aggref->args) + 1), NULL, true);
	aggref->args = lappend(aggref->args, entry);
	clause->tleSortGroupRef = assignSortGroupRef(entry, aggref->args);
	clause->sortop = key->operator;
	clause->eqop = get_equality_op_for_ordering_op(key->operator, NULL);
	clause->nulls_first = key->nulls_first;
	aggref->aggorder = lappend(aggref->aggorder, clause);
}

/* Makes an aggregate see just the subquery's rows, in their order.  False if it gains nothing. */
static bool
adapt(Aggref *aggref, const HwcChain *chain)
{
	List *conditions = copyObject(chain->guards);
	ListCell *cell;

	aggref->aggfilter =
		make_ands_explicit(aggref->aggfilter ? lappend(conditions, aggref->aggfilter) : conditions);
	hwc_forget_presorting(aggref);
	if (!hwc_agg_collects(aggref))
		return hwc_agg_has_kernel(aggref) || hwc_agg_is_extreme(aggref);
	if (aggref->aggorder == NIL && aggref->aggdistinct == NIL)
		foreach(cell, chain->order)
			add_order(aggref, lfirst(cell));
	return true;
}

/* The outputs of the loop's inner side.  Appends the conditions that its one row has to meet. */
static List *
take_inner_side(HwcChain *chain, Plan *plan, List **conditions)
{
	List *inputs = NIL;

	if (IsA(plan, SubqueryScan) && plan->initPlan == NIL)
		inputs = take_inner_side(chain, ((SubqueryScan *) plan)->subplan, conditions);
	else if (is_plain_aggregate(plan))
		inputs = hwc_chain_add(chain, copyObject(outerPlan(plan)));
	else
		chain->has_failed = true;
	*conditions = list_concat(
		*conditions, (List *) hwc_chain_translate(chain, (Node *) plan->qual, inputs, NIL));
	return hwc_chain_outputs(chain, plan, inputs, NIL);
}

/* A parameter is now set only for the link that reads it, and only while that runs. */
static bool
subplans_read(const List *parameters, const Plan *loop, const PlannedStmt *statement)
{
	const ListCell *plan;
	const ListCell *parameter;

	foreach(plan, statement->subplans)
		foreach(parameter, parameters)
			if (lfirst(plan) &&
				((Plan *) lfirst(plan))->plan_node_id != innerPlan(loop)->plan_node_id &&
				bms_is_member(lfirst_node(NestLoopParam, parameter)->paramno,
							  ((Plan *) lfirst(plan))->extParam))
				return true;
	return false;
}

/* "like" has the outputs and the filter, in the chain's terms. */
static Agg *
make_grouping(HwcChain *chain, const Plan *like)
{
	Agg *agg = makeNode(Agg);
	Plan *plan = &agg->plan;

	*plan = *like;
	NodeSetTag(plan, T_Agg);
	plan->lefttree = llast(chain->links);
	plan->righttree = NULL;
	plan->targetlist = (List *) hwc_chain_resolve(chain, (Node *) like->targetlist);
	plan->qual = (List *) hwc_chain_resolve(chain, (Node *) like->qual);

	agg->aggstrategy = AGG_SORTED;
	agg->aggsplit = AGGSPLIT_SIMPLE;
	agg->numGroups = (long) Min(outerPlan(like)->plan_rows, (double) PG_INT32_MAX);
	agg->numCols = 1;
	agg->grpColIdx = palloc(sizeof(AttrNumber));
	agg->grpOperators = palloc(sizeof(Oid));
	agg->grpCollations = palloc0(sizeof(Oid));
	agg->grpColIdx[0] = ((Var *) hwc_chain_resolve(chain, (Node *) chain->row_number))->varattno;
	agg->grpOperators[0] = lookup_type_cache(INT8OID, TYPECACHE_EQ_OPR)->eq_opr;
	return agg;
}

bool
hwc_may_group_calls(const Plan *plan, double outer_rows, const HwcPlace *place)
{
	int processes = place->under_gather ? max_parallel_workers_per_gather + 1 : 1;

	if (!hwc_may_pick_at(plan, place) || !hwc_agg_enabled || !hwc_window_enabled ||
		!hwc_join_enabled || !hwc_index_enabled || place->lazy || place->demand == HWC_DEMAND_SOME)
		return false;
	return hwc_force ||
		   (outer_rows >= MIN_OUTER_ROWS && hwc_surveyed_loops(place->survey, plan) <= processes);
}

Plan *
hwc_group_calls(const NestLoop *loop, const HwcPlace *place)
{
	const Plan *plan = &loop->join.plan;
	Plan like = *plan;
	List *conditions = NIL;
	HwcChain chain;
	List *outer = hwc_chain_begin(&chain, loop);
	List *inner = take_inner_side(&chain, innerPlan(plan), &conditions);
	List *aggrefs;
	ListCell *cell;
	Agg *agg;

	/* A left join would have to turn the outputs of a row that fails into NULLs. */
	conditions = list_concat(conditions, (List *) hwc_chain_translate(
											 &chain, (Node *) loop->join.joinqual, outer, inner));
	if (loop->join.jointype != JOIN_INNER &&
		(loop->join.jointype != JOIN_LEFT || conditions != NIL))
		return NULL;
	like.targetlist = (List *) hwc_chain_translate(&chain, (Node *) plan->targetlist, outer, inner);
	like.qual = list_concat(
		conditions, (List *) hwc_chain_translate(&chain, (Node *) plan->qual, outer, inner));
	aggrefs = hwc_find_aggrefs((Node *) list_make2(like.targetlist, like.qual));
	if (chain.has_failed || aggrefs == NIL ||
		subplans_read(chain.parameters, plan, place->statement) ||
		hwc_uses_record((Node *) list_make2(like.targetlist, like.qual)))
		return NULL;
	foreach(cell, aggrefs)
		if (!adapt(lfirst(cell), &chain))
			return NULL;
	agg = make_grouping(&chain, &like);

	/*
	 * A group ends only at the next outer row's first match.  And a further link also gets the rows
	 * that merely stand in for an outer one.
	 */
	if (!hwc_agg_is_supported(agg) ||
		((hwc_may_be_stopped(place) || list_length(chain.links) > 2) && !hwc_take_risk(place)))
		return NULL;
	foreach(cell, chain.links)
		hwc_survey_insert(place->survey, lfirst(cell), plan);
	return &agg->plan;
}
