/*
 * phase_split.c
 *	  Expresses aggregates by the results of a partial phase.
 *
 * Wherever that is exact, a partial result is a plain number, and an ordinary aggregate merges it.
 * So sums travel as scaled integers, and the last phase runs the same kernels as the first.  The
 * other aggregates pass on core's states, and are merged by their combine functions.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "expr/aggregates/aggregates.h"
#include "ops/agg/phases.h"
#include "ops/agg/support.h"
#include "ops/agg/totals.h"

typedef struct Phases
{
	List *outputs; /* of the first */
	List *partials;
	List *finals;
	bool failed;
} Phases;

static Expr *
output_for(Expr *expr, Phases *phases)
{
	TargetEntry *entry;
	ListCell *cell;

	foreach(cell, phases->outputs)
		if (equal(lfirst_node(TargetEntry, cell)->expr, expr))
			return (Expr *) makeVarFromTargetEntry(OUTER_VAR, lfirst(cell));
	entry = makeTargetEntry(expr, (AttrNumber) (list_length(phases->outputs) + 1), NULL, false);
	phases->outputs = lappend(phases->outputs, entry);
	return (Expr *) makeVarFromTargetEntry(OUTER_VAR, entry);
}

static Expr *
partial_result(const Aggref *aggref, Phases *phases)
{
	return output_for(
		(Expr *) hwc_number_aggregate((Aggref *) copyObject(aggref), &phases->partials), phases);
}

static Expr *
final_result(Aggref *aggref, Phases *phases)
{
	return (Expr *) hwc_number_aggregate(aggref, &phases->finals);
}

/* The total of another aggregate's results, on the rows and values that "aggref" takes. */
static Expr *
total_of(Aggref *other, const Aggref *aggref, Phases *phases)
{
	other->args = aggref->args;
	other->aggdistinct = aggref->aggdistinct;
	other->aggfilter = aggref->aggfilter;
	return final_result(hwc_sum_of(partial_result(other, phases)), phases);
}

/* Does the aggregate give its result for all rows when it is applied to its partial results? */
static bool
merges_itself(const Aggref *aggref)
{
	return hwc_agg_is_extreme(aggref) || aggref->aggfnoid == F_SUM_NUMERIC ||
		   (aggref->aggdistinct == NIL && hwc_is_float_sum(aggref));
}

static Expr *
merge_totals(const Aggref *aggref, Phases *phases)
{
	Expr *value = aggref->args ? linitial_node(TargetEntry, aggref->args)->expr : NULL;
	Expr *sum;

	if (merges_itself(aggref))
		return final_result(hwc_applied_to(aggref, partial_result(aggref, phases)), phases);
	switch (aggref->aggfnoid)
	{
		case F_COUNT_:
		case F_COUNT_ANY:
			sum = total_of(hwc_count_of(value, INT8OID), aggref, phases);
			return hwc_zero_for_null(hwc_as_bigint(sum));
		case F_SUM_INT2:
		case F_SUM_INT4:
			return hwc_as_bigint(total_of(hwc_sum_of(value), aggref, phases));
		case F_SUM_INT8:
			return total_of(hwc_sum_of(value), aggref, phases);
		case F_AVG_INT2:
		case F_AVG_INT4:
		case F_AVG_INT8:
		case F_AVG_NUMERIC:
			sum = total_of(hwc_sum_of(value), aggref, phases);
			return hwc_average_of(sum, total_of(hwc_count_of(value, INT8OID), aggref, phases));
		default:
			return NULL;
	}
}

/* Internal states other than the kernels' may hold values that cannot be serialised. */
static bool
can_combine_states(const Aggref *aggref)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggref->aggfnoid));
	const FormData_pg_aggregate *form;
	bool can_combine;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggref->aggfnoid);
	form = (Form_pg_aggregate) GETSTRUCT(tuple);
	can_combine = OidIsValid(form->aggcombinefn) &&
				  (aggref->aggtranstype != INTERNALOID ||
				   (OidIsValid(form->aggserialfn) && hwc_agg_has_kernel(aggref)));
	ReleaseSysCache(tuple);
	return can_combine && aggref->aggdistinct == NIL;
}

static Expr *
combine_states(const Aggref *aggref, Phases *phases)
{
	Aggref *first = (Aggref *) copyObject(aggref);
	Aggref *last = (Aggref *) copyObject(aggref);

	if (!can_combine_states(aggref))
		return NULL;
	mark_partial_aggref(first, AGGSPLIT_INITIAL_SERIAL);
	last->args = list_make1(makeTargetEntry(partial_result(first, phases), 1, NULL, false));
	last->aggfilter = NULL;
	mark_partial_aggref(last, AGGSPLIT_FINAL_DESERIAL);
	return final_result(last, phases);
}

static Node *
split(Node *node, Phases *phases)
{
	const Aggref *aggref = (const Aggref *) node;
	Expr *result = NULL;

	if (node == NULL)
		return NULL;
	if (IsA(node, GroupingFunc))
		return (Node *) output_for((Expr *) node, phases);
	if (!IsA(node, Aggref))
		return expression_tree_mutator(node, split, phases);

	if (aggref->aggorder == NIL && aggref->aggsplit == AGGSPLIT_SIMPLE &&
		(result = merge_totals(aggref, phases)) == NULL)
		result = combine_states(aggref, phases);
	phases->failed |= result == NULL;
	return result ? (Node *) result : node;
}

List *
hwc_split_in_phases(List *exprs, List **outputs)
{
	Phases phases = {.outputs = *outputs};

	exprs = (List *) split((Node *) exprs, &phases);
	*outputs = phases.outputs;
	return phases.failed ? NIL : exprs;
}
