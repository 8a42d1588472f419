/*
 * plan.c
 *	  Decides whether a WindowAgg becomes an HwcWindow.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parse_agg.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "expr/aggregates/aggregates.h"
#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "ops/window/run_condition.h"
#include "ops/window/window.h"
#include "settings.h"

#define MAX_RESULT_BYTES 2048

typedef struct Translation
{
	const WindowAgg *window;
	bool all_rows_read;
	List *calls; /* the WindowFuncs, without repeats */
	const char *refusal;
} Translation;

/* A batch holds a copy of the result for each of its frames. */
static bool
has_small_results(const Aggref *aggref, bool is_extreme, const WindowAgg *window)
{
	Node *value;

	if (get_typlen(aggref->aggtype) > 0 || aggref->aggtype == NUMERICOID)
		return true;
	if (!is_extreme)
		return false;
	value = strip_implicit_coercions((Node *) linitial_node(TargetEntry, aggref->args)->expr);
	return hwc_frame_is_partition(window->frameOptions, window->ordNumCols > 0) ||
		   (uint32) type_maximum_size(exprType(value), exprTypmod(value)) <= MAX_RESULT_BYTES;
}

/* Sets the transition type. */
static bool
resolve_aggregate(Aggref *aggref, const WindowAgg *window)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggref->aggfnoid));
	FormData_pg_aggregate form;
	Oid types[FUNC_MAX_ARGS];
	int nargs = get_aggregate_argtypes(aggref, types);

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggref->aggfnoid);
	form = *(Form_pg_aggregate) GETSTRUCT(tuple);
	ReleaseSysCache(tuple);

	aggref->aggtranstype =
		resolve_aggregate_transtype(aggref->aggfnoid, form.aggtranstype, types, nargs);
	return aggref->aggfnoid < FirstGenbkiObjectId && form.aggfinalmodify == AGGMODIFY_READ_ONLY &&
		   has_small_results(aggref, OidIsValid(form.aggsortop), window);
}

static Aggref *
as_aggref(const WindowFunc *call, int number)
{
	Aggref *aggref = makeNode(Aggref);
	ListCell *cell;

	aggref->aggfnoid = call->winfnoid;
	aggref->aggtype = call->wintype;
	aggref->aggcollid = call->wincollid;
	aggref->inputcollid = call->inputcollid;
	aggref->aggfilter = call->aggfilter;
	aggref->aggstar = call->winstar;
	aggref->aggkind = AGGKIND_NORMAL;
	aggref->aggsplit = AGGSPLIT_SIMPLE;
	aggref->aggno = aggref->aggtransno = number;
	aggref->location = call->location;
	foreach(cell, call->args)
	{
		aggref->aggargtypes = lappend_oid(aggref->aggargtypes, exprType(lfirst(cell)));
		aggref->args =
			lappend(aggref->args,
					makeTargetEntry(lfirst(cell), (AttrNumber) (foreach_current_index(cell) + 1),
									NULL, false));
	}
	return aggref;
}

static bool
has_order_sensitive_call(Node *node, WindowAgg *window)
{
	Aggref *aggref;

	if (node == NULL)
		return false;
	if (!IsA(node, WindowFunc))
		return expression_tree_walker(node, has_order_sensitive_call, window);
	aggref = as_aggref((WindowFunc *) node, 0);
	return !((WindowFunc *) node)->winagg || !resolve_aggregate(aggref, window) ||
		   hwc_agg_order_matters(aggref);
}

bool
hwc_window_shows_row_order(WindowAgg *window)
{
	int whole = FRAMEOPTION_START_UNBOUNDED_PRECEDING | FRAMEOPTION_END_UNBOUNDED_FOLLOWING;
	int frame = window->frameOptions;

	return window->partNumCols == 0 && window->ordNumCols == 0 &&
		   (((frame & FRAMEOPTION_ROWS) && (frame & whole) != whole) ||
			has_order_sensitive_call((Node *) window->plan.targetlist, window));
}

/* HwcWindow evaluates arguments for every row, and core only for the rows in some frame. */
static bool
core_evaluates_all_rows(const WindowFunc *call, const Translation *translation)
{
	const WindowAgg *window = translation->window;

	return call->winagg && translation->all_rows_read && window->runCondition == NIL &&
		   !(window->frameOptions & (FRAMEOPTION_START_OFFSET_FOLLOWING |
									 FRAMEOPTION_END_OFFSET_PRECEDING | FRAMEOPTION_EXCLUSION));
}

/* Core stores the input's columns.  HwcWindow stores the arguments, which may be far longer. */
static bool
computes_long_argument(const WindowFunc *call)
{
	ListCell *cell;

	foreach(cell, call->args)
	{
		Node *value = strip_implicit_coercions(lfirst(cell));
		Oid type = exprType(value);

		if (!IsA(value, Var) && !IsA(value, Const) && get_typlen(type) < 0 && type != NUMERICOID &&
			(uint32) type_maximum_size(type, exprTypmod(value)) > MAX_RESULT_BYTES)
			return true;
	}
	return false;
}

static const char *
call_refusal(const WindowFunc *call, Aggref *aggref, const Translation *translation)
{
	const WindowAgg *window = translation->window;

	if (HWC_HAS_NULL_TREATMENT(call))
		return "it has IGNORE NULLS or RESPECT NULLS";
	if (!(call->winagg ? resolve_aggregate(aggref, window)
					   : hwc_window_function_is_supported(call->winfnoid, call->args)))
		return "it has a user's function, a long result or an offset that is no constant";
	if (!core_evaluates_all_rows(call, translation) &&
		!hwc_expr_is_harmless((Node *) list_make2(call->args, call->aggfilter)))
		return "an argument could raise an error in a row that core does not reach";

	/* Core looks for the current row among its peers in the frame, and may raise an error. */
	if (!call->winagg && call->args != NIL && (window->frameOptions & FRAMEOPTION_EXCLUDE_TIES) &&
		(window->frameOptions &
		 (FRAMEOPTION_START_OFFSET_FOLLOWING | FRAMEOPTION_END_OFFSET_PRECEDING)))
		return "it picks a value with EXCLUDE TIES from a frame that lacks the current row";
	if (!hwc_force && call->winagg && computes_long_argument(call))
		return "it would have to store a computed argument of any length";

	/*
	 * Core skips the rest of a partition.  It believes that rows without an order are peers, and
	 * that EXCLUDE makes no difference to a count's direction.
	 */
	if (call->winagg && window->runCondition != NIL &&
		(hwc_agg_order_matters(aggref) || (window->frameOptions & FRAMEOPTION_EXCLUSION) ||
		 (window->ordNumCols == 0 && (window->frameOptions & FRAMEOPTION_ROWS))))
		return "its run condition spares an aggregate some rows";
	return NULL;
}

static Node *
replace_calls(Node *node, Translation *translation)
{
	Aggref *aggref;
	int number = 0;

	if (node == NULL)
		return NULL;
	if (IsA(node, SubPlan) && contain_window_function(node))
		translation->refusal = "a subquery is passed a window function";
	if (!IsA(node, WindowFunc))
		return expression_tree_mutator(node, replace_calls, translation);

	translation->calls = list_append_unique(translation->calls, node);
	while (!equal(list_nth(translation->calls, number), node))
		number++;
	aggref = as_aggref((WindowFunc *) node, number);
	if (translation->refusal == NULL)
		translation->refusal = call_refusal((WindowFunc *) node, aggref, translation);
	return (Node *) aggref;
}

/* A frame offset that is NULL or negative raises an error, which is left to core. */
static bool
is_valid_offset(const Node *offset, int frame)
{
	const Const *constant = (const Const *) offset;

	return offset == NULL ||
		   (IsA(offset, Const) && !constant->constisnull &&
			((frame & FRAMEOPTION_RANGE) || DatumGetInt64(constant->constvalue) >= 0));
}

static bool
has_harmless_frames(const WindowAgg *window)
{
	const Plan *input = outerPlan(window);

	/* RANGE adds its offset to a value, which can overflow. */
	return !OidIsValid(window->startInRangeFunc) && !OidIsValid(window->endInRangeFunc) &&
		   is_valid_offset(window->startOffset, window->frameOptions) &&
		   is_valid_offset(window->endOffset, window->frameOptions) &&
		   hwc_keys_are_harmless(input, window->partNumCols, window->partColIdx,
								 window->partOperators, window->partCollations) &&
		   hwc_keys_are_harmless(input, window->ordNumCols, window->ordColIdx, window->ordOperators,
								 window->ordCollations);
}

static bool
has_harmful_call(Node *node, Plan *window)
{
	if (node == NULL)
		return false;
	if (IsA(node, WindowFunc))
		return !hwc_expr_is_harmless_in(node, window);
	return expression_tree_walker(node, has_harmful_call, window);
}

/* Can the node's frames and functions be worked out ahead? */
static bool
is_harmless(WindowAgg *window)
{
	return has_harmless_frames(window) &&
		   !has_harmful_call((Node *) list_make2(window->plan.targetlist, window->plan.qual),
							 &window->plan);
}

static const char *
window_refusal(WindowAgg *window, const HwcPlace *place)
{
	Node *expressions = (Node *) hwc_plan_expressions(&window->plan);

	if (!hwc_window_enabled)
		return "hwc.enable_window is off";
	if (!is_valid_offset(window->startOffset, window->frameOptions) ||
		!is_valid_offset(window->endOffset, window->frameOptions))
		return "its frame has an offset that is no constant";
	if (hwc_window_may_stop(window))
		return "it stops after the first rows";
	if ((window->plan.qual || hwc_run_condition(window)) &&
		!hwc_expr_is_harmless((Node *) window->plan.targetlist))
		return "core evaluates its target list also for rows that it then drops";
	if (contain_volatile_functions(expressions) ||
		(place->effects.calls > 0 && contain_subplans(expressions)) ||
		hwc_uses_special_columns(expressions))
		return "it calls a volatile function or reads a whole row";
	return NULL;
}

static HwcWindowPlan
describe_window(const WindowAgg *window)
{
	HwcWindowPlan data = {.npartition_keys = window->partNumCols,
						  .frame = window->frameOptions,
						  .start_offset = (Const *) window->startOffset,
						  .end_offset = (Const *) window->endOffset,
						  .range = {.start_function = window->startInRangeFunc,
									.end_function = window->endInRangeFunc,
									.collation = window->inRangeColl,
									.ascending = window->inRangeAsc,
									.nulls_first = window->inRangeNullsFirst}};

	for (int k = 0; k < window->partNumCols + window->ordNumCols; k++)
	{
		int o = k - window->partNumCols;
		AttrNumber column = o < 0 ? window->partColIdx[k] : window->ordColIdx[o];
		TargetEntry *key = list_nth(outerPlan(window)->targetlist, column - 1);

		data.keys = lappend(data.keys, makeVarFromTargetEntry(OUTER_VAR, key));
		data.operators =
			lappend_oid(data.operators, o < 0 ? window->partOperators[k] : window->ordOperators[o]);
		data.collations = lappend_oid(data.collations,
									  o < 0 ? window->partCollations[k] : window->ordCollations[o]);
	}
	return data;
}

static Plan *
replace(Plan *plan, const HwcPlace *place)
{
	WindowAgg *window = (WindowAgg *) plan;
	Translation translation = {.window = window,
							   .all_rows_read = place->demand != HWC_DEMAND_SOME && !place->lazy,
							   .refusal = window_refusal(window, place)};
	Plan translated = *plan;
	HwcWindowPlan data = describe_window(window);

	/* Once false, a run condition stays so in its partition, which makes it a filter. */
	translated.targetlist = (List *) replace_calls((Node *) plan->targetlist, &translation);
	translated.qual = (List *) replace_calls(
		(Node *) list_concat(hwc_run_condition(window), plan->qual), &translation);
	if (!window->topWindow)
		data.run_condition =
			(List *) replace_calls((Node *) hwc_expanded_run_condition(window), &translation);
	if (translation.refusal)
		return hwc_refuse(plan, translation.refusal);

	data.harmless = is_harmless(window) && hwc_plan_is_harmless(outerPlan(window));
	if (!hwc_force && place->lazy && !data.harmless)
		return hwc_refuse(plan, "its rows would come one at a time");
	return hwc_if_faster(plan, hwc_make_node(&translated, &hwc_window_operator, &data, place),
						 place);
}

static bool
has_trait(const Plan *plan, HwcTrait trait)
{
	const WindowAgg *window = (const WindowAgg *) plan;

	switch (trait)
	{
		case HWC_MAY_GIVE_BATCHES:
		case HWC_LEAVES_ROWS_PACKED:
		case HWC_RESTARTS_SLOWLY:
			return true;
		case HWC_MAY_STOP_EARLY:
			return hwc_window_may_stop(window);
		case HWC_WORKS_HARMLESSLY:
			return has_harmless_frames(window);
		case HWC_GUESSES_ROWS:
			return window->runCondition != NIL;
		default:
			return false;
	}
}

static void
place_child(Plan *parent, const Plan *child, const HwcPlace *above, HwcPlace *place)
{
	const WindowAgg *window = (const WindowAgg *) parent;

	if (!hwc_window_may_stop(window))
		place->demand = above->demand;
	place->first_rows = hwc_window_first_rows(window);
}

/* A window function stands as an Aggref only in an HwcWindow, which runs none that raises. */
static bool
vouches_for(const Node *call)
{
	const WindowFunc *function = (const WindowFunc *) call;

	if (IsA(call, Aggref))
		return get_func_prokind(((const Aggref *) call)->aggfnoid) == PROKIND_WINDOW;
	return hwc_window_function_is_supported(function->winfnoid, function->args);
}

static const HwcPlanField fields[] = {
	HWC_EXPR_FIELD(HwcWindowPlan, keys),
	HWC_SCALAR_FIELD(HwcWindowPlan, npartition_keys),
	HWC_NODE_FIELD(HwcWindowPlan, operators),
	HWC_NODE_FIELD(HwcWindowPlan, collations),
	HWC_SCALAR_FIELD(HwcWindowPlan, frame),
	HWC_EXPR_FIELD(HwcWindowPlan, start_offset),
	HWC_EXPR_FIELD(HwcWindowPlan, end_offset),
	HWC_SCALAR_FIELD(HwcWindowPlan, range),
	HWC_EXPR_FIELD(HwcWindowPlan, run_condition),
	HWC_SCALAR_FIELD(HwcWindowPlan, harmless),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_window_operator = {
	.custom_scan = {"HwcWindow", hwc_node_create},
	.totals = "window",
	.methods = &hwc_window_methods,
	.fields = fields,
	.data_size = sizeof(HwcWindowPlan),
	.replaces = {T_WindowAgg},
	.replace = replace,
	.has_trait = has_trait,
	.predict_core = hwc_predict_core_window,
	.place_child = place_child,
	.vouches_for = vouches_for,
	.divide = hwc_divide_window,
	.predict = hwc_predict_window,
	.is_indivisible = true,
};
