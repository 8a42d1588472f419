/*
 * early_place.c
 *	  Finds the best place for an early grouping, and puts one there.
 *
 * The places are the inputs of the hash joins and the sort through which a grouping gets its rows.
 * The new node and those above it keep every column in its position, make those NULL that only the
 * totals needed, and append the totals.  Their estimates of rows stay as they were, since the node
 * may turn out to merge none.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "model/groups.h"
#include "model/walk.h"
#include "node/aggrefs.h"
#include "ops/agg/early.h"
#include "ops/agg/support.h"
#include "ops/agg/totals.h"
#include "settings.h"
#include "store/hash/group_table.h"
#include "types/type.h"

/*
 * Keys often go together in ways that statistics do not show, as an order's lines share its date
 * and its customer.  So where they promise nothing, this share of the rows is expected to be saved.
 */
#define UNPROMISED_SAVING 0.25

/* A string key is fetched through the joins, hashed, and compared with its group's. */
#define STEPS_PER_KEY 3

/* A node whose rows the grouping gets, by way of those above it. */
typedef struct Level
{
	const struct Level *above; /* NULL for the grouping's own input */
	Plan **plan;
	int varno;		  /* by which the node above refers to it */
	AttrNumber *map;  /* see HwcEarlySplit */
	bool is_nullable; /* likewise */
	double later_ns;  /* of the work on its rows from here up */
} Level;

typedef struct Candidate
{
	const Level *level;
	HwcEarlySplit split;
	List *exprs;	   /* what the search's become */
	Bitmapset *needed; /* the columns of its input that it then reads */
	Agg *early;		   /* with its keys and its input */
	bool is_promising;
	bool is_harmless;
	double gain_ns;
} Candidate;

typedef struct Search
{
	const HwcPlace *place;
	Plan *grouping;
	List *exprs;		 /* that it evaluates, with its aggregates */
	int ncolumns;		 /* of its input */
	Bitmapset *keys;	 /* those that it compares */
	double rows;		 /* that it reads */
	double arguments_ns; /* of its aggregates, as they are */
	Candidate best;
	bool is_done; /* has an earlier search put an early grouping there? */
} Search;

static Expr *
output_of(const Plan *plan, int column)
{
	return list_nth_node(TargetEntry, plan->targetlist, column - 1)->expr;
}

/* The columns of the child with this varno that a node reads, if "needed" are read of its own. */
static Bitmapset *
needed_from(Plan *plan, const Bitmapset *needed, int varno)
{
	List *exprs = list_copy_tail(hwc_plan_expressions(plan), 1);
	Bitmapset *columns;
	ListCell *cell;

	foreach(cell, plan->targetlist)
	{
		TargetEntry *entry = lfirst(cell);

		if (bms_is_member(entry->resno, needed) || !IsA(entry->expr, Var))
			exprs = lappend(exprs, entry);
	}
	columns = hwc_attributes_of((Node *) exprs, varno);
	for (int c = 0; IsA(plan, Sort) && c < ((Sort *) plan)->numCols; c++)
		columns = bms_add_member(columns, ((Sort *) plan)->sortColIdx[c]);
	return columns;
}

static Bitmapset *
needed_at(const Level *level, Bitmapset *needed_at_top)
{
	if (level->above == NULL)
		return needed_at_top;
	return needed_from(*level->above->plan, needed_at(level->above, needed_at_top), level->varno);
}

/*
 * An Agg that groups "input" by these columns, or NULL if there can be none.  1.0 must not stand
 * for 1.00 in a join's condition, which might tell them apart.
 */
static Agg *
group_by(Plan *input, const Bitmapset *columns)
{
	int count = bms_num_members(columns);
	Agg *agg = makeNode(Agg);

	if (count == 0 || count > HWC_MAX_GROUP_KEYS)
		return NULL;
	outerPlan(agg) = input;
	agg->grpColIdx = palloc(sizeof(AttrNumber) * count);
	agg->grpOperators = palloc(sizeof(Oid) * count);
	agg->grpCollations = palloc(sizeof(Oid) * count);
	for (int c = -1; (c = bms_next_member(columns, c)) >= 0; agg->numCols++)
	{
		Node *key = (Node *) output_of(input, c);
		Oid equality = lookup_type_cache(exprType(key), TYPECACHE_EQ_OPR)->eq_opr;

		if (!hwc_equal_means_same(equality, C_COLLATION_OID, exprTypmod(key)) ||
			!hwc_can_hash(equality, exprType(key)))
			return NULL;
		agg->grpColIdx[agg->numCols] = (AttrNumber) c;
		agg->grpOperators[agg->numCols] = equality;
		agg->grpCollations[agg->numCols] =
			OidIsValid(exprCollation(key)) ? C_COLLATION_OID : InvalidOid;
	}
	return agg;
}

static double
grouping_ns(const Plan *input, const Bitmapset *keys, int aggregates)
{
	HwcKeyCounts counts = {0};
	HwcFormula formula;

	for (int c = -1; (c = bms_next_member(keys, c)) >= 0;)
		hwc_count_key(&counts, (Node *) output_of(input, c));
	hwc_formula_init(&formula, hwc_figures());
	hwc_formula_execute(&formula, input->plan_rows, "rows grouped", HWC_FIG_BATCH_GROUP_ROW);
	hwc_cost_keys(&formula, &counts, STEPS_PER_KEY * input->plan_rows, true);
	hwc_cost_operations(&formula, HWC_OPERATION_NUMERIC, aggregates * input->plan_rows, true);
	return hwc_formula_ns(&formula);
}

/* What a join, a sort or a Hash spends on the rows that it returns. */
static double
passage_ns(const Plan *plan)
{
	const double *figures = hwc_figures()->values;
	HwcFigure row = IsA(plan, Sort)	  ? HWC_FIG_STORE_ROW
					: IsA(plan, Hash) ? HWC_FIG_BATCH_BUILD_ROW
									  : HWC_FIG_BATCH_PROBE_ROW;

	return plan->plan_rows *
		   (figures[row] + list_length(plan->targetlist) * figures[HWC_FIG_BATCH_COLUMN]);
}

/* Is it a key of the table that the level's rows come from?  Then there is nothing to hope for. */
static bool
has_unique_key(const Search *search, Plan *input, const Bitmapset *keys)
{
	for (int c = -1; (c = bms_next_member(keys, c)) >= 0;)
		if (innerPlan(input) == NULL &&
			hwc_estimate_groups(search->place->survey, input, bms_make_singleton(c)) >=
				input->plan_rows)
			return true;
	return false;
}

/* What evaluating the aggregates' arguments takes. */
static double
arguments_ns(const Search *search, List *aggrefs, double rows)
{
	HwcFormula formula;
	HwcWork work = {.predictor = search->place->survey,
					.plan = search->grouping,
					.batched = true,
					.formula = &formula};
	ListCell *cell;

	hwc_formula_init(&formula, hwc_figures());
	foreach(cell, aggrefs)
	{
		List *arguments = hwc_filtered_arguments(lfirst(cell));

		if (!contain_subplans((Node *) arguments))
			hwc_predict_expression(&work, (Node *) arguments, rows);
	}
	return hwc_formula_ns(&formula);
}

static void
consider(Search *search, const Level *level, bool by_branch)
{
	Plan *input = *level->plan;
	Candidate candidate = {.level = level,
						   .split = {.ncolumns = search->ncolumns,
									 .map = level->map,
									 .is_nullable = level->is_nullable,
									 .by_branch = by_branch}};
	Bitmapset *keys;
	double groups;
	double saving;

	if (!hwc_force && (!hwc_dwarfs_setup(input, search->place) ||
					   hwc_loops_may_be_brief(search->place->survey, input)))
		return;
	candidate.exprs = hwc_split_early(search->exprs, &candidate.split);
	if (candidate.split.failed || !hwc_may_use_totals(search->place->statement))
		return;
	if (candidate.split.has_whole_case)
		consider(search, level, true);
	candidate.needed = bms_int_members(hwc_attributes_of((Node *) candidate.exprs, OUTER_VAR),
									   bms_add_range(NULL, 1, search->ncolumns));
	candidate.needed = bms_add_members(candidate.needed, search->keys);
	keys = needed_at(level, candidate.needed);
	if ((candidate.early = group_by(input, keys)) == NULL)
		return;
	candidate.is_harmless =
		hwc_expr_is_harmless_in((Node *) candidate.split.totals, &candidate.early->plan);
	if (!candidate.is_harmless && !search->place->risk->is_allowed)
		return;

	groups = hwc_estimate_groups(search->place->survey, input, keys);
	candidate.early->numGroups = (long) Min(groups, (double) PG_INT32_MAX);
	candidate.is_promising = hwc_early_should_pay(groups, input->plan_rows);
	if (!hwc_force && !candidate.is_promising && has_unique_key(search, input, keys))
		return;
	saving = candidate.is_promising ? 1 - groups / input->plan_rows : UNPROMISED_SAVING;
	candidate.gain_ns = level->later_ns * saving + search->arguments_ns -
						grouping_ns(input, keys, list_length(candidate.split.totals)) -
						arguments_ns(search, candidate.split.totals, input->plan_rows) -
						arguments_ns(search, candidate.split.finals, (1 - saving) * search->rows);
	if (search->best.level ? candidate.gain_ns > search->best.gain_ns
						   : candidate.gain_ns > 0 || hwc_force)
		search->best = candidate;
}

static void search_from(Search *search, const Level *level);

static void
descend(Search *search, const Level *above, int varno, bool is_nullable)
{
	Plan *parent = *above->plan;
	Level *level = palloc(sizeof(Level));

	*level = (Level){.above = above,
					 .plan = varno == OUTER_VAR ? &outerPlan(parent) : &innerPlan(parent),
					 .varno = varno,
					 .map = palloc0(sizeof(AttrNumber) * (search->ncolumns + 1)),
					 .is_nullable = above->is_nullable || is_nullable,
					 .later_ns = above->later_ns + passage_ns(parent)};
	for (int c = 1; c <= search->ncolumns; c++)
	{
		const Var *source = above->map[c] ? (const Var *) output_of(parent, above->map[c]) : NULL;

		if (source != NULL && IsA(source, Var) && source->varno == varno)
			level->map[c] = source->varattno;
	}
	search_from(search, level);
}

static void
search_from(Search *search, const Level *level)
{
	Plan *plan = *level->plan;
	JoinType type;

	check_stack_depth();
	search->is_done |= hwc_is_early_grouping(plan);
	if (IsA(plan, Sort) || IsA(plan, Hash))
	{
		descend(search, level, OUTER_VAR, false);
		return;
	}

	if (level->above != NULL && !hwc_is_grouping(plan) && !hwc_reads_other_extension(plan))
		consider(search, level, false);
	if (!IsA(plan, HashJoin))
		return;

	/* The rows of a side that is only tested for a match have no part in the totals. */
	type = ((Join *) plan)->jointype;
	if (type == JOIN_INNER || type == JOIN_LEFT || type == JOIN_RIGHT || type == JOIN_FULL ||
		type == JOIN_SEMI || type == JOIN_ANTI)
		descend(search, level, OUTER_VAR, type == JOIN_RIGHT || type == JOIN_FULL);
	if (type != JOIN_SEMI && type != JOIN_ANTI && !((Join *) plan)->inner_unique)
		descend(search, level, INNER_VAR, type == JOIN_LEFT || type == JOIN_FULL);
}

/* Makes the columns NULL that are not needed, and appends the expressions. */
static void
revise_outputs(Plan *plan, const Bitmapset *needed, List *appended)
{
	List *outputs = NIL;
	ListCell *cell;

	foreach(cell, plan->targetlist)
	{
		TargetEntry *entry = flatCopyTargetEntry(lfirst(cell));
		const Var *column = (const Var *) entry->expr;

		if (IsA(column, Var) && !bms_is_member(entry->resno, needed))
			entry->expr =
				(Expr *) makeNullConst(column->vartype, column->vartypmod, column->varcollid);
		outputs = lappend(outputs, entry);
	}
	foreach(cell, appended)
		outputs =
			lappend(outputs, makeTargetEntry(lfirst(cell), (AttrNumber) (list_length(outputs) + 1),
											 NULL, false));
	plan->targetlist = outputs;
}

/* Vars for the node's last "count" outputs. */
static List *
last_outputs(const Plan *plan, int count, int varno)
{
	List *columns = NIL;
	ListCell *cell;

	for_each_from(cell, plan->targetlist, list_length(plan->targetlist) - count)
		columns = lappend(columns, makeVarFromTargetEntry(varno, lfirst(cell)));
	return columns;
}

static void
insert(const Search *search)
{
	const Candidate *best = &search->best;
	Plan *input = *best->level->plan;
	Agg *early = best->early;
	int ntotals = list_length(best->split.totals);

	early->plan = hwc_plan_above(input, T_Agg);
	early->aggstrategy = AGG_HASHED;
	early->aggsplit = HWC_AGGSPLIT_EARLY;
	revise_outputs(&early->plan, needed_at(best->level, best->needed), best->split.totals);
	hwc_survey_insert(search->place->survey, &early->plan, input);
	*best->level->plan = &early->plan;

	for (const Level *level = best->level; level->above != NULL; level = level->above)
	{
		Plan *parent = *level->above->plan;

		revise_outputs(parent, needed_at(level->above, best->needed),
					   last_outputs(*level->plan, ntotals, level->varno));

		/* One pass may read all of the input, so no join should think its first rows cheap. */
		parent->startup_cost = Max(parent->startup_cost, early->plan.startup_cost);
	}
}

HwcEarlyOutcome
hwc_insert_early_grouping(Plan *grouping, Plan **input, Bitmapset *keys, List *exprs,
						  const HwcPlace *place)
{
	Search search = {.place = place,
					 .grouping = grouping,
					 .exprs = exprs,
					 .ncolumns = list_length((*input)->targetlist),
					 .keys = keys,
					 .rows = (*input)->plan_rows};
	List *aggrefs = hwc_find_aggrefs((Node *) exprs);
	Level top = {.plan = input, .map = palloc0(sizeof(AttrNumber) * (search.ncolumns + 1))};

	for (int c = 1; c <= search.ncolumns; c++)
		top.map[c] = (AttrNumber) c;
	search.arguments_ns = arguments_ns(&search, aggrefs, search.rows);
	top.later_ns = grouping_ns(*input, keys, list_length(aggrefs));

	search_from(&search, &top);
	if (search.best.level == NULL || search.is_done ||
		!(search.best.is_harmless || hwc_take_risk(place)))
		return (HwcEarlyOutcome){.exprs = exprs};
	insert(&search);
	return (HwcEarlyOutcome){
		.exprs = search.best.exprs, .is_inserted = true, .is_promising = search.best.is_promising};
}
