/*
 * setup.c
 *	  Works out, at executor start, what an HwcAgg reads, keeps and returns.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "expr/functions/functions.h"
#include "ops/agg/early.h"
#include "ops/agg/state.h"
#include "ops/agg/support.h"

/* A sorter needs at least the lowest value that work_mem can have. */
#define MIN_SORT_BYTES ((Size) 64 << 10)

/* With less than this each, many DISTINCT or ordered aggregates spend their time spilling. */
#define AMPLE_SHARE_BYTES ((Size) 4 << 20)

#define FEW_ARGUMENTS 8

/* A key's column can serve again, unless grouping sets make it NULL. */
static int
add_input(HwcAgg *agg, Expr *expr)
{
	return hwc_add_input(&agg->input_exprs, agg->sets ? agg->nkeys : 0, expr);
}

static void
add_arguments(HwcAgg *agg, HwcTransition *transition)
{
	Aggref *aggref = transition->aggref;
	List *args = hwc_filtered_arguments(aggref);
	ListCell *cell;

	/* Kernels that pass over NULLs need no other sign of the filter. */
	if (aggref->aggfilter && !transition->combining && !hwc_agg_has_kernel(aggref))
	{
		transition->filter = add_input(agg, aggref->aggfilter);
		args = list_truncate(args, list_length(aggref->args));
	}
	transition->args = palloc(sizeof(int) * list_length(args));
	foreach(cell, args)
		transition->args[transition->nargs++] = add_input(agg, lfirst(cell));

	/* ORDER BY expressions are evaluated, since they may raise errors, but are no arguments. */
	if (aggref->aggorder != NIL)
		transition->nargs = list_length(aggref->aggargtypes);
}

static void
init_grouper(HwcAgg *agg, HwcGrouper *grouper, Size limit)
{
	grouper->limit = limit;
	grouper->expected_rows = outerPlan(hwc_node_plan(&agg->node))->plan_rows;
	grouper->stats = &agg->node.stats;
	grouper->by_partition = agg->node.common.partitions > 0;
	grouper->expected_rows /= Max(agg->node.common.partitions, 1);
}

static void
init_distinct(HwcAgg *agg, HwcDistinct *distinct, Size limit)
{
	Aggref *aggref = distinct->transition->aggref;
	Node *value = (Node *) linitial_node(TargetEntry, aggref->args)->expr;
	HwcStorage types[] = {hwc_storage_of(exprType(value)), hwc_storage_of(INT4OID)};
	HwcKey *keys = palloc(sizeof(HwcKey) * lengthof(types));
	int nkeys = agg->nkeys > 0 ? 2 : 1;

	hwc_key_init(&keys[0], linitial_node(SortGroupClause, aggref->aggdistinct)->eqop,
				 exprCollation(value), exprType(value), false);
	hwc_key_init(&keys[1], Int4EqualOperator, InvalidOid, INT4OID, false);
	hwc_grouper_init(&distinct->grouper, keys, nkeys, nkeys, types, nkeys, 0, agg->consume_distinct,
					 distinct);
	init_grouper(agg, &distinct->grouper, limit);
}

static HwcTransition *
add_transition(HwcAgg *agg, Aggref *aggref)
{
	HwcTransition *transition = palloc(sizeof(HwcTransition));
	HwcDistinct *distinct;

	hwc_transition_init(transition, aggref, agg->context);
	transition->offset = agg->state_size;
	agg->state_size += MAXALIGN(transition->kernel->state_size);
	add_arguments(agg, transition);
	if (aggref->aggdistinct == NIL)
	{
		agg->transitions = lappend(agg->transitions, transition);
		return transition;
	}

	distinct = palloc(sizeof(HwcDistinct));
	distinct->agg = agg;
	distinct->transition = transition;
	distinct->column = transition->args[0];
	transition->args[0] = 0;
	agg->distincts = lappend(agg->distincts, distinct);
	return transition;
}

static AggStrategy
strategy_of(HwcAgg *agg)
{
	return hwc_agg_plan(&agg->node)->strategy;
}

static HwcOrdered *
ordered_input_for(HwcAgg *agg, Aggref *aggref)
{
	HwcOrdered *ordered;
	ListCell *cell;

	foreach(cell, agg->ordereds)
		if (hwc_ordered_serves(lfirst(cell), aggref))
			return lfirst(cell);

	ordered = hwc_ordered_create(aggref, agg->node.css.ss.ps.state);
	ordered->offset = agg->state_size;
	agg->state_size += hwc_ordered_group_size(aggref);
	ordered->stats = &agg->node.stats;
	if (aggref->aggfilter)
		ordered->filter = add_input(agg, aggref->aggfilter);
	foreach(cell, hwc_filtered_arguments(aggref))
		ordered->args[foreach_current_index(cell)] = add_input(agg, lfirst(cell));
	agg->ordereds = lappend(agg->ordereds, ordered);
	return ordered;
}

static void
init_aggregates(HwcAgg *agg)
{
	ListCell *cell;

	agg->results = palloc0(sizeof(HwcAggResult) * list_length(agg->aggrefs));
	agg->finals_are_harmless = true;
	foreach(cell, agg->aggrefs)
	{
		Aggref *aggref = lfirst(cell);
		HwcAggResult *result = &agg->results[foreach_current_index(cell)];
		HwcTransition *transition = NULL;

		if (hwc_agg_sorts_values(aggref, strategy_of(agg)))
		{
			hwc_ordered_add_result(ordered_input_for(agg, aggref), aggref,
								   foreach_current_index(cell));
			agg->finals_are_harmless &= aggref->aggkind != AGGKIND_NORMAL;
			continue;
		}
		for (HwcAggResult *earlier = agg->results; earlier < result; earlier++)
			if (earlier->transition && hwc_transition_serves(earlier->transition, aggref))
				transition = earlier->transition;
		hwc_agg_result_init(result, aggref, transition ? transition : add_transition(agg, aggref));
		result->states_outlast = true;
		if (hwc_agg_finishes_harmlessly(aggref))
			continue;
		agg->finals_are_harmless &= result->function == NULL;
		if (result->function || !result->type.by_value)
			agg->unsized = lappend_int(agg->unsized, foreach_current_index(cell));
	}
}

/* Keys first, then the child's other columns that the output needs. */
static void
add_kept_columns(HwcAgg *agg, const HwcProgram *program, TupleDesc child)
{
	Bitmapset *columns = hwc_carried_columns(&agg->node, program);
	ListCell *cell;

	agg->input_of = palloc(sizeof(int) * child->natts);
	agg->input_exprs = list_copy(hwc_agg_plan(&agg->node)->keys);
	foreach(cell, agg->input_exprs)
	{
		int column = lfirst_node(Var, cell)->varattno - 1;

		agg->input_of[column] = foreach_current_index(cell);
		columns = bms_del_member(columns, column);
	}
	if (agg->sets)
		agg->input_exprs = lappend(agg->input_exprs, makeNullConst(INT4OID, -1, InvalidOid));
	agg->nkeys = list_length(agg->input_exprs);
	for (int c = -1; (c = bms_next_member(columns, c)) >= 0;)
	{
		Form_pg_attribute attribute = TupleDescAttr(child, c);

		agg->input_of[c] =
			hwc_add_input(&agg->input_exprs, 0,
						  (Expr *) makeVar(OUTER_VAR, c + 1, attribute->atttypid,
										   attribute->atttypmod, attribute->attcollation, 0));
	}
}

/* Could a row's evaluated arguments take far more room than the columns that they come from? */
static bool
arguments_expand(List *arguments)
{
	int computed = 0;
	ListCell *cell;

	foreach(cell, arguments)
	{
		Oid type = exprType(lfirst(cell));

		if (IsA(lfirst(cell), Var))
			continue;
		if (++computed > FEW_ARGUMENTS || (type != NUMERICOID && get_typlen(type) < 0))
			return true;
	}
	return false;
}

/*
 * Rows that find no room for their group are spilled as they reach the grouper.  Core
 * spills the child's columns.  Where the arguments could be much larger, we do the same,
 * and evaluate them only once the rows have their groups.
 */
static void
defer_arguments(HwcAgg *agg, int nkept, TupleDesc child)
{
	List *arguments = list_copy_tail(agg->input_exprs, nkept);
	List *child_outputs = outerPlan(hwc_node_plan(&agg->node))->targetlist;
	HwcProgram *program;
	Bitmapset *columns;

	if (!arguments_expand(arguments) || contain_volatile_functions((Node *) arguments) ||
		contain_subplans((Node *) arguments))
		return;

	program = hwc_node_program(&agg->node, child, NULL);
	columns = hwc_program_columns(program, (Node *) arguments);
	agg->deferred = palloc0(sizeof(HwcDeferredArguments));
	hwc_stage_init(&agg->deferred->stage, program, NIL, agg->input_exprs);
	hwc_stage_keep_forms(&agg->deferred->stage, NULL);
	agg->deferred->source.columns = palloc0(sizeof(HwcColumn) * child->natts);

	agg->input_exprs = list_truncate(list_copy(agg->input_exprs), nkept);
	for (int c = -1; (c = bms_next_member(columns, c)) >= 0;)
		hwc_add_input(&agg->input_exprs, 0,
					  (Expr *) makeVarFromTargetEntry(OUTER_VAR, list_nth(child_outputs, c)));
}

static void
init_groups(HwcAgg *agg, int nkept, Size limit)
{
	HwcNode *node = &agg->node;
	HwcStorage *types = palloc(sizeof(HwcStorage) * list_length(agg->input_exprs));
	HwcKey *keys = palloc(sizeof(HwcKey) * agg->nkeys);
	ListCell *cell;

	foreach(cell, agg->input_exprs)
		types[foreach_current_index(cell)] = hwc_storage_of(exprType(lfirst(cell)));
	if (agg->sets)
		hwc_key_init(&keys[agg->nkeys - 1], Int4EqualOperator, InvalidOid, INT4OID, false);
	for (int k = 0; k < agg->nkeys - (agg->sets != NIL); k++)
	{
		Oid equality = list_nth_oid(hwc_agg_plan(node)->operators, k);

		hwc_function_check_rights(get_opcode(equality), GetUserId());
		hwc_key_init(&keys[k], equality, list_nth_oid(hwc_agg_plan(node)->collations, k),
					 exprType(list_nth(agg->input_exprs, k)), false);
	}
	hwc_grouper_init(&agg->grouper, keys, agg->nkeys, nkept, types, list_length(agg->input_exprs),
					 agg->state_size, agg->consume, agg);
	init_grouper(agg, &agg->grouper, limit);
	agg->grouper.never_spills = agg->is_early;
	agg->grouper.expected_groups = hwc_agg_plan(node)->groups / Max(node->common.partitions, 1);
	agg->grouper.state_memory = agg->context->curaggcontext->ecxt_per_tuple_memory;
	if (agg->unsized != NIL)
		agg->grouper.slice_rows = 1;
	if (strategy_of(agg) != AGG_SORTED)
		return;

	agg->grouper.limit = HWC_AGG_PORTION_BYTES;
	agg->group_starts = palloc(sizeof(bool) * HWC_BATCH_ROWS);
	agg->key_changes = palloc(sizeof(HwcChanges) * agg->nkeys);
	for (int k = 0; k < agg->nkeys; k++)
		hwc_changes_init(&agg->key_changes[k], list_nth_oid(hwc_agg_plan(node)->operators, k),
						 keys[k].collation, exprType(list_nth(agg->input_exprs, k)));
}

void
hwc_agg_set_up(HwcAgg *agg, int eflags)
{
	HwcNode *node = &agg->node;
	PlanState *child = hwc_input_init_child(node, outerPlan(hwc_node_plan(node)), eflags);
	TupleDesc desc = ExecGetResultType(child);
	HwcProgram *program;
	ListCell *cell;
	Size limit;
	int nkept;

	outerPlanState(node) = child;
	agg->child_columns = desc->natts;
	agg->context = hwc_agg_context_create(node->css.ss.ps.state);
	agg->aggrefs = hwc_node_aggrefs(node);
	agg->groupings = hwc_node_groupings(node);
	agg->sets = hwc_agg_plan(node)->sets;
	agg->is_early = hwc_agg_plan(node)->split == HWC_AGGSPLIT_EARLY;

	program = hwc_results_program(node);
	add_kept_columns(agg, program, desc);
	nkept = list_length(agg->input_exprs);
	init_aggregates(agg);
	agg->ncolumns = list_length(agg->input_exprs);
	if (strategy_of(agg) == AGG_HASHED && agg->nkeys > 0 && agg->sets == NIL && !agg->is_early)
		defer_arguments(agg, nkept, desc);

	/* The groups and each set of distinct or sorted values get an equal share. */
	limit =
		get_hash_memory_limit() / Max((agg->nkeys > 0 && strategy_of(agg) != AGG_SORTED) +
										  list_length(agg->distincts) + list_length(agg->ordereds),
									  1);

	/* Without groups, core gives each of them all of work_mem at once, so we may take more too. */
	if (agg->nkeys == 0 && list_length(agg->distincts) + list_length(agg->ordereds) > FEW_ARGUMENTS)
		limit = Max(limit, Min((Size) work_mem * 1024, AMPLE_SHARE_BYTES));
	if (agg->nkeys > 0)
		init_groups(agg, nkept, limit);
	else
		agg->only_state = palloc(agg->state_size);
	foreach(cell, agg->distincts)
		init_distinct(agg, lfirst(cell), limit);
	foreach(cell, agg->ordereds)
		((HwcOrdered *) lfirst(cell))->limit = Max(limit, MIN_SORT_BYTES);

	agg->slice = palloc(sizeof(HwcColumn) * list_length(agg->input_exprs));
	hwc_input_init(&agg->input, node, child, NIL, agg->input_exprs);
	agg->input.harmless = hwc_agg_plan(node)->harmless;
	hwc_stage_keep_forms(&agg->input.stage,
						 agg->key_changes ? bms_add_range(NULL, 0, nkept - 1) : NULL);
	hwc_node_init_output(node, program, hwc_refer_to_results);

	agg->batch_groups = hwc_rows_per_batch(nkept + list_length(agg->aggrefs));
	agg->output.agg = agg;
	agg->output.batch.columns = palloc(sizeof(HwcColumn) * program->first_columns);
	hwc_scratch_init(&agg->output.scratch);
	hwc_scratch_init(&agg->scratch);
}
