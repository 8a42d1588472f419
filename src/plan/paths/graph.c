/*
 * graph.c
 *	  Finds what connects the relations of a join, and estimates the share of pairs that match.
 *
 * Core's estimates for joins tend to be far too low, for two reasons that these avoid.  It takes
 * the keys of a filtered table to be spread over all of its keys, although a calendar's year lies
 * within the few years that have facts.  And it takes the columns of a key to be independent,
 * although a join on all columns of a unique key usually follows a foreign key.
 */
#include "postgres.h"

#include <math.h>

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "port/pg_bitutils.h"
#include "utils/selfuncs.h"

#include "compat.h"
#include "plan/paths/paths.h"

/* A condition other than an equality is taken to leave at least this share of the pairs. */
#define MIN_CONDITION_SHARE 0.01

/* ANALYZE samples so many rows.  It finds far too few keys in a column that has more than that. */
#define SAMPLED_ROWS 30000

/* One side of an equality */
typedef struct Key
{
	HwcInputs inputs;
	AttrNumber column; /* 0 unless it is a table's */
	double distinct;   /* before any filter; 0 if unknown */
} Key;

/* The equalities between the same two sides */
typedef struct Pairing
{
	HwcJoinEdge edge;
	Bitmapset *left_columns;
	Bitmapset *right_columns;
	double largest; /* number of distinct keys, for one equality */
	double product; /* and for all, if they are independent */
} Pairing;

/* The inputs that have these relations, or 0 if one is not part of this join. */
static HwcInputs
inputs_of(const HwcJoinGraph *graph, Relids relids)
{
	Relids missing = bms_intersect(relids, graph->root->all_baserels);
	HwcInputs inputs = 0;

	for (int i = 0; i < graph->ninputs; i++)
		if (bms_overlap(graph->inputs[i].rel->relids, missing))
		{
			inputs |= 1U << i;
			missing = bms_del_members(missing, graph->inputs[i].rel->relids);
		}
	return bms_is_empty(missing) ? inputs : 0;
}

static const HwcJoinInput *
first_input(const HwcJoinGraph *graph, HwcInputs inputs)
{
	return &graph->inputs[pg_rightmost_one_pos32(inputs)];
}

/* The rows of a relation before its filter. */
static double
unfiltered_rows(const HwcJoinInput *input)
{
	return Max(input->rel->tuples, input->rows);
}

/* Core has no statistics for what a subquery computes, and multiplies its guesses for filters. */
static double
expected_rows(const RelOptInfo *rel)
{
	return rel->rtekind == RTE_RELATION ? rel->rows : Max(rel->rows, sqrt(rel->tuples));
}

static Key
make_key(const HwcJoinGraph *graph, Node *expr, Relids relids)
{
	Key key = {.inputs = inputs_of(graph, relids)};
	VariableStatData statistics;
	bool is_guess;

	if (key.inputs == 0)
		return key;
	examine_variable(graph->root, expr, 0, &statistics);
	key.distinct = get_variable_numdistinct(&statistics, &is_guess);
	if (is_guess || !(statistics.statsTuple || statistics.isunique))
		key.distinct = 0;
	if (statistics.var != NULL && IsA(statistics.var, Var))
		key.column = Max(((Var *) statistics.var)->varattno, 0);
	ReleaseVariableStats(statistics);
	return key;
}

/* Do the statistics show that the side with fewer distinct keys really has fewer? */
static bool
is_one_narrower(const Key *one, const Key *other)
{
	double fewer = Min(one->distinct, other->distinct);

	return fewer > 0 && fewer <= SAMPLED_ROWS;
}

/* How many distinct keys the rows of both sides are spread over. */
static double
shared_keys(const HwcJoinGraph *graph, const Key *one, const Key *other)
{
	const Key *wider = one->distinct > other->distinct ? one : other;
	const Key *narrower = wider == one ? other : one;
	double remaining = Min(wider->distinct, first_input(graph, wider->inputs)->rows);

	if (wider->distinct == 0)
		return Min(unfiltered_rows(first_input(graph, one->inputs)),
				   unfiltered_rows(first_input(graph, other->inputs)));
	return is_one_narrower(one, other) ? Max(narrower->distinct, remaining) : wider->distinct;
}

static Pairing *
pairing_of(List **pairings, HwcInputs left, HwcInputs right)
{
	Pairing *pairing;
	ListCell *cell;

	foreach(cell, *pairings)
	{
		pairing = lfirst(cell);
		if (pairing->edge.left == left && pairing->edge.right == right)
			return pairing;
	}
	pairing = palloc(sizeof(Pairing));
	*pairing = (Pairing){.edge = {.left = left, .right = right}, .product = 1};
	*pairings = lappend(*pairings, pairing);
	return pairing;
}

static void
add_equality(const HwcJoinGraph *graph, List **pairings, const Key *one, const Key *other,
			 int class)
{
	const Key *left = one->inputs < other->inputs ? one : other;
	const Key *right = left == one ? other : one;
	Pairing *pairing;
	double keys;

	if (left->inputs == 0 || (left->inputs & right->inputs) != 0)
		return;
	pairing = pairing_of(pairings, left->inputs, right->inputs);
	if (bms_is_member(class, pairing->edge.classes))
		return;
	keys = Max(shared_keys(graph, left, right), 1);
	pairing->edge.wider = left->distinct > right->distinct ? left->inputs : right->inputs;
	pairing->edge.max_share = pairing->edge.classes == NULL && is_one_narrower(left, right)
								  ? 1 / Min(left->distinct, right->distinct)
								  : 0;
	pairing->edge.classes = bms_add_member(pairing->edge.classes, class);
	pairing->left_columns = bms_add_member(pairing->left_columns, left->column);
	pairing->right_columns = bms_add_member(pairing->right_columns, right->column);
	pairing->largest = Max(pairing->largest, keys);
	pairing->product *= keys;
}

static void
add_class(const HwcJoinGraph *graph, List **pairings, const EquivalenceClass *class, int number)
{
	Key *keys = palloc(sizeof(Key) * list_length(class->ec_members));
	int nkeys = 0;
	ListCell *cell;

	foreach(cell, class->ec_members)
	{
		const EquivalenceMember *member = lfirst(cell);

		if (member->em_is_child)
			continue;
		keys[nkeys] = make_key(graph, (Node *) member->em_expr, member->em_relids);
		for (int k = 0; k < nkeys; k++)
			add_equality(graph, pairings, &keys[k], &keys[nkeys], number);
		nkeys++;
	}
}

/* The rows of the table, if these columns include a unique key, or else 0. */
static double
rows_if_unique(const HwcJoinGraph *graph, HwcInputs side, const Bitmapset *columns)
{
	const RelOptInfo *rel = first_input(graph, side)->rel;
	ListCell *cell;

	foreach(cell, pg_popcount32(side) == 1 ? rel->indexlist : NIL)
	{
		const IndexOptInfo *index = lfirst(cell);
		int covered = 0;

		while (covered < index->nkeycolumns && index->indexkeys[covered] > 0 &&
			   bms_is_member(index->indexkeys[covered], columns))
			covered++;
		if (index->unique && index->indpred == NIL && covered == index->nkeycolumns)
			return rel->tuples;
	}
	return 0;
}

/* The distinct combinations of all keys.  Without a unique key, they are taken to be related. */
static double
combined_keys(const HwcJoinGraph *graph, const Pairing *pairing)
{
	double unique = Max(rows_if_unique(graph, pairing->edge.left, pairing->left_columns),
						rows_if_unique(graph, pairing->edge.right, pairing->right_columns));
	double most = Max(unfiltered_rows(first_input(graph, pairing->edge.left)),
					  unfiltered_rows(first_input(graph, pairing->edge.right)));

	if (unique > 0)
		return Max(Min(pairing->product, unique), pairing->largest);
	return Max(Min(sqrt(pairing->product * pairing->largest), most), pairing->largest);
}

/* Edges for several columns come first, and then those that expect the most rows. */
static int
compare_edges(const ListCell *one, const ListCell *other)
{
	const HwcJoinEdge *a = lfirst(one);
	const HwcJoinEdge *b = lfirst(other);
	int wider = bms_num_members(b->classes) - bms_num_members(a->classes);

	return wider != 0 ? wider : (a->share < b->share) - (a->share > b->share);
}

/* Core's estimators need to be told of two sides, and any will do for an inner join. */
static double
condition_share(PlannerInfo *root, RestrictInfo *clause)
{
	int first = bms_next_member(clause->clause_relids, -1);
	SpecialJoinInfo join = {.type = T_SpecialJoinInfo, .jointype = JOIN_INNER};

	join.min_lefthand = join.syn_lefthand = bms_make_singleton(first);
	join.min_righthand = join.syn_righthand =
		bms_del_member(bms_copy(clause->clause_relids), first);
	return clause_selectivity(root, (Node *) clause, 0, JOIN_INNER, &join);
}

/* Adds a clause that no equivalence class stands for, as an outer join's. */
static void
add_clause(HwcJoinGraph *graph, List **pairings, RestrictInfo *clause, int class)
{
	HwcInputs inputs = inputs_of(graph, clause->clause_relids);
	HwcJoinEdge *edge;

	if (pg_popcount32(inputs) < 2 || HWC_IS_CLONED_CLAUSE(clause))
		return;
	if (clause->can_join && OidIsValid(clause->hashjoinoperator))
	{
		Key left = make_key(graph, get_leftop(clause->clause), clause->left_relids);
		Key right = make_key(graph, get_rightop(clause->clause), clause->right_relids);

		add_equality(graph, pairings, &left, &right, class);
		return;
	}
	edge = palloc(sizeof(HwcJoinEdge));
	*edge = (HwcJoinEdge){.left = inputs,
						  .share = Max(condition_share(graph->root, clause), MIN_CONDITION_SHARE),
						  .test_ns = hwc_price_condition(graph->root, (Node *) clause->clause)};
	graph->conditions = lappend(graph->conditions, edge);
}

static void
add_edges(HwcJoinGraph *graph)
{
	List *pairings = NIL;
	List *clauses = NIL;
	int classes = 0;
	ListCell *cell;

	foreach(cell, graph->root->eq_classes)
	{
		const EquivalenceClass *class = lfirst(cell);

		if (!class->ec_has_const && bms_membership(class->ec_relids) == BMS_MULTIPLE)
			add_class(graph, &pairings, class, classes++);
	}
	for (int i = 0; i < graph->ninputs; i++)
		clauses = list_concat_unique_ptr(clauses, graph->inputs[i].rel->joininfo);
	foreach(cell, clauses)
		add_clause(graph, &pairings, lfirst(cell), classes++);

	foreach(cell, pairings)
	{
		Pairing *pairing = lfirst(cell);
		HwcInputs both = pairing->edge.left | pairing->edge.right;

		pairing->edge.share = 1 / combined_keys(graph, pairing);
		graph->equalities = lappend(graph->equalities, &pairing->edge);
		for (int i = 0; i < graph->ninputs; i++)
			if (both & 1U << i)
				graph->inputs[i].neighbors |= both;
	}
	list_sort(graph->equalities, compare_edges);
}

static void
add_special_joins(HwcJoinGraph *graph)
{
	ListCell *cell;

	foreach(cell, graph->root->join_info_list)
	{
		const SpecialJoinInfo *info = lfirst(cell);
		HwcSpecialJoin *join = palloc(sizeof(HwcSpecialJoin));

		*join = (HwcSpecialJoin){.type = info->jointype,
								 .left = inputs_of(graph, info->min_lefthand),
								 .right = inputs_of(graph, info->min_righthand),
								 .may_deduplicate =
									 info->jointype == JOIN_SEMI && info->semi_can_hash &&
									 bms_equal(info->min_righthand, info->syn_righthand)};

		/* Otherwise the join lies above all these inputs, or within one. */
		if (join->left != 0 && join->right != 0 && (join->left & join->right) == 0)
			graph->special_joins = lappend(graph->special_joins, join);
	}
}

static void
add_look_ups(HwcJoinGraph *graph, HwcJoinInput *input)
{
	ListCell *cell;

	foreach(cell, input->rel->pathlist)
	{
		Path *path = lfirst(cell);
		HwcLookUp look_up = {.path = path, .needs = inputs_of(graph, PATH_REQ_OUTER(path))};

		if (look_up.needs != 0 && (look_up.ns = hwc_price_look_up(graph->root, path)) >= 0)
			input->look_ups = lappend(input->look_ups,
									  memcpy(palloc(sizeof(look_up)), &look_up, sizeof(look_up)));
	}
}

HwcJoinGraph *
hwc_make_join_graph(PlannerInfo *root, List *rels)
{
	HwcJoinGraph *graph = palloc0(sizeof(HwcJoinGraph));
	ListCell *cell;

	graph->root = root;
	foreach(cell, rels)
		graph->inputs[graph->ninputs++] =
			(HwcJoinInput){.rel = lfirst(cell), .rows = expected_rows(lfirst(cell))};
	add_edges(graph);
	add_special_joins(graph);
	for (int i = 0; i < graph->ninputs; i++)
		add_look_ups(graph, &graph->inputs[i]);
	return graph;
}

/* This allows less than core does: the right side of a special join is joined first, and whole. */
bool
hwc_may_join(const HwcJoinGraph *graph, HwcInputs one, HwcInputs other,
			 const HwcSpecialJoin **special)
{
	HwcInputs both = one | other;
	ListCell *cell;

	*special = NULL;
	foreach(cell, graph->special_joins)
	{
		const HwcSpecialJoin *join = lfirst(cell);
		HwcInputs sides = join->left | join->right;

		if ((both & join->right) == 0 || hwc_includes(join->right, both) ||
			hwc_includes(one, sides) || hwc_includes(other, sides))
			continue;
		if (*special != NULL || !hwc_includes(both, join->left) ||
			(one != join->right && other != join->right))
			return false;
		*special = join;
	}
	return true;
}

/* All members of a class are equal within each set already, so each class counts once. */
double
hwc_matching_share(const HwcJoinGraph *graph, const HwcJoinTree *one, const HwcJoinTree *other)
{
	Bitmapset *counted = NULL;
	double share = 1;
	ListCell *cell;

	foreach(cell, graph->equalities)
	{
		const HwcJoinEdge *edge = lfirst(cell);
		HwcInputs sides = edge->left | edge->right;
		double rows = (edge->wider & one->inputs) ? one->rows : other->rows;
		double own = Max(edge->share, Min(edge->max_share, 1 / rows));

		if (!hwc_includes(one->inputs | other->inputs, sides) || hwc_includes(one->inputs, sides) ||
			hwc_includes(other->inputs, sides) || bms_is_subset(edge->classes, counted))
			continue;

		/* A second key between the same sets is seldom independent of the first. */
		share = counted == NULL ? own : Min(share, own) * sqrt(Max(share, own));
		counted = bms_add_members(counted, edge->classes);
	}
	bms_free(counted);
	return share;
}
