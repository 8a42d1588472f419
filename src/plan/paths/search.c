/*
 * search.c
 *	  Finds the fastest tree of joins, by dynamic programming over sets of inputs.
 *
 * It works on bit sets and a few figures, and so takes a small part of the time that core needs to
 * make paths for every set.  Of too many inputs, those with the smallest results are joined first.
 *
 * A join is a hash join or a nested loop over an index.  Each goes over to the other's way at run
 * time if the estimate was wrong, so the order is what matters most.  Sets that no equality
 * connects are joined only if one of them has no equality left at all.  A product without any
 * condition comes last, since a side that is expected to have one row may have thousands.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "optimizer/cost.h"
#include "port/pg_bitutils.h"

#include "compat.h"
#include "model/walk.h"
#include "plan/paths/paths.h"

/* The search takes three to the power of this many steps at most. */
#define MAX_PARTS 10

/* Estimates are more often too low than too high, which costs a nested loop most. */
#define LOOK_UP_DOUBT 1.5

/* An anti join is taken to leave at least this share of its rows. */
#define MIN_UNMATCHED_SHARE 0.25

/* What a hash table needs for each row besides its columns */
#define ENTRY_BYTES 16

typedef struct Search
{
	const HwcJoinGraph *graph;
	const double *figures;
	double memory;
} Search;

/* Two trees that may be joined.  A special join has its left side in "left". */
typedef struct Pair
{
	const HwcJoinTree *left;
	const HwcJoinTree *right;
	const HwcSpecialJoin *special;
	bool has_equality;
	double matches; /* the pairs that pass the equalities */
	double test_ns; /* for each of those */
	double passed;	/* the share of them that pass the other conditions */
} Pair;

/* The time of a side of which so many rows are used.  For an input, this chooses its scan. */
static double
side_ns(const HwcJoinTree *side, double rows, Path **scan, double *fill_ns)
{
	double ns = side->ns;
	const HwcScanWay *way = side->input ? hwc_fastest_way(side->input->ways, rows, &ns) : NULL;

	*scan = way ? way->path : NULL;
	*fill_ns += way ? way->fill_ns : side->fill_ns;
	return ns;
}

static void
keep_if_faster(HwcJoinTree *best, const HwcJoinTree *join)
{
	if (best->outer == NULL || join->ns < best->ns)
		*best = *join;
}

static HwcJoinTree
begin_join(const HwcJoinTree *result, const HwcJoinTree *outer, const HwcJoinTree *inner,
		   JoinType type)
{
	return (HwcJoinTree){.inputs = result->inputs,
						 .neighbors = result->neighbors,
						 .rows = result->rows,
						 .width = result->width,
						 .needs_core = outer->needs_core || inner->needs_core,
						 .type = type,
						 .outer = outer,
						 .inner = inner};
}

static bool
stops_at_first_match(JoinType type)
{
	return type == JOIN_SEMI || type == JOIN_ANTI;
}

/* Testing the pairs that match, and putting the result's rows together. */
static double
output_ns(const Search *search, const Pair *pair, const HwcJoinTree *join)
{
	double tested = pair->matches;
	double test_ns = pair->test_ns;

	if (stops_at_first_match(join->type))
		tested = Min(tested, pair->left->rows / pair->passed);
	else if (pair->special && stops_at_first_match(pair->special->type) &&
			 join->type != JOIN_UNIQUE_OUTER)
		test_ns += search->figures[HWC_FIG_BATCH_COLUMN]; /* each is marked as matched */
	return tested * test_ns +
		   join->rows * search->figures[HWC_FIG_BATCH_COLUMN] * (1 + join->width / 32);
}

static bool
keeps_outer_rows(JoinType type)
{
	return type == JOIN_LEFT || type == JOIN_FULL || type == JOIN_ANTI;
}

static void
try_hash_join(const Search *search, const Pair *pair, HwcJoinTree *best, JoinType type,
			  const HwcJoinTree *outer, const HwcJoinTree *inner)
{
	const double *figures = search->figures;
	HwcJoinTree join = begin_join(best, outer, inner, type);
	double bytes = inner->rows * (ENTRY_BYTES + inner->width);
	double missed = 1 - hwc_share(figures[HWC_FIG_L2_SIZE], bytes);
	double spilled = 1 - hwc_share(search->memory, bytes);
	double miss_ns = missed * figures[HWC_FIG_LLC_LATENCY] / 2;

	/* The others are dropped by the key filter. */
	double probes = keeps_outer_rows(type) ? outer->rows : Min(outer->rows, pair->matches);

	join.hashes = true;
	join.ns =
		side_ns(outer, probes, &join.outer_scan, &join.fill_ns) +
		side_ns(inner, inner->rows, &join.inner_scan, &join.fill_ns) +
		inner->rows * (figures[HWC_FIG_BATCH_BUILD_ROW] + miss_ns) +
		bytes / figures[HWC_FIG_FIRST_TOUCH] +
		outer->rows * (figures[HWC_FIG_BATCH_OPERATOR] + miss_ns / 8) +
		probes * (figures[HWC_FIG_BATCH_PROBE_ROW] + miss_ns) +
		spilled * (bytes + probes * (ENTRY_BYTES + outer->width)) / figures[HWC_FIG_FILE_WRITE] +
		output_ns(search, pair, &join);
	if (type == JOIN_UNIQUE_OUTER)
		join.ns += outer->rows * figures[HWC_FIG_GROUP_ROW];
	keep_if_faster(best, &join);
}

/* What a left row takes, given that a semi or anti join stops at its first match. */
static double
until_match_ns(const Pair *pair, JoinType type, double first_ns, double all_ns)
{
	if (!stops_at_first_match(type) || all_ns <= first_ns)
		return all_ns;
	return first_ns +
		   (all_ns - first_ns) * hwc_share(pair->left->rows, pair->matches * pair->passed);
}

/* A bitmap collects all matches before it returns one. */
static double
look_up_ns(const Search *search, const Pair *pair, JoinType type, const HwcLookUp *look_up)
{
	return IsA(look_up->path, IndexPath)
			   ? until_match_ns(pair, type, search->figures[HWC_FIG_INDEX_SEARCH], look_up->ns)
			   : look_up->ns;
}

static void
try_look_ups(const Search *search, const Pair *pair, HwcJoinTree *best, JoinType type,
			 const HwcJoinTree *outer, const HwcJoinTree *inner)
{
	/* Without an equality the other way is no safer, since it cannot turn into look-ups. */
	double doubt = pair->has_equality ? LOOK_UP_DOUBT : 1;
	ListCell *cell;

	foreach(cell, inner->input && enable_nestloop ? inner->input->look_ups : NIL)
	{
		const HwcLookUp *look_up = lfirst(cell);
		HwcJoinTree join = begin_join(best, outer, inner, type);

		if (!hwc_includes(outer->inputs, look_up->needs))
			continue;
		join.inner_scan = look_up->path;
		join.ns = side_ns(outer, outer->rows, &join.outer_scan, &join.fill_ns) +
				  doubt * outer->rows * look_up_ns(search, pair, type, look_up) +
				  output_ns(search, pair, &join);
		if (type == JOIN_UNIQUE_OUTER)
			join.ns += outer->rows * search->figures[HWC_FIG_GROUP_ROW];
		keep_if_faster(best, &join);
	}
}

/* The fastest look-up into one of the inputs "wanted", from those that have been read. */
static const HwcLookUp *
next_look_up(const HwcJoinGraph *graph, HwcInputs wanted, HwcInputs *read)
{
	const HwcLookUp *next = NULL;
	int next_input = 0;
	ListCell *cell;

	for (int i = 0; i < graph->ninputs; i++)
		foreach(cell, (wanted & ~*read & 1U << i) ? graph->inputs[i].look_ups : NIL)
		{
			const HwcLookUp *look_up = lfirst(cell);

			if (hwc_includes(*read, look_up->needs) && (next == NULL || look_up->ns < next->ns))
			{
				next = look_up;
				next_input = i;
			}
		}
	if (next != NULL)
		*read |= 1U << next_input;
	return next;
}

/*
 * Where the right side of a special join is itself a join, core can run all of it for each left
 * row, as a chain of look-ups.  For few rows that beats any tree that joins the side whole.
 */
static void
try_chain(const Search *search, const Pair *pair, HwcJoinTree *best)
{
	const HwcJoinGraph *graph = search->graph;
	HwcJoinTree join = begin_join(best, pair->left, pair->right, pair->special->type);
	double search_ns = search->figures[HWC_FIG_INDEX_SEARCH];
	HwcInputs read = pair->left->inputs;
	const HwcLookUp *look_up;
	double first_ns = 0;
	double all_ns = 0;
	double rows = 1;

	while ((look_up = next_look_up(graph, pair->right->inputs, &read)) != NULL)
	{
		first_ns += search_ns;
		all_ns += rows * (search_ns + look_up->ns);
		rows *= look_up->path->rows;
	}
	if (first_ns == 0)
		return;

	/* The others, usually small, are scanned each time. */
	for (int i = 0; i < graph->ninputs; i++)
		if (pair->right->inputs & ~read & 1U << i)
			all_ns += Max(graph->inputs[i].rel->tuples, graph->inputs[i].rows) *
					  search->figures[HWC_FIG_ROW];

	join.needs_core = true;
	join.ns = side_ns(pair->left, pair->left->rows, &join.outer_scan, &join.fill_ns) +
			  LOOK_UP_DOUBT * pair->left->rows * until_match_ns(pair, join.type, first_ns, all_ns) +
			  output_ns(search, pair, &join);
	keep_if_faster(best, &join);
}

/* Sorts the inner rows, and searches them for each outer row. */
static void
try_loop(const Search *search, const Pair *pair, HwcJoinTree *best, JoinType type,
		 const HwcJoinTree *outer, const HwcJoinTree *inner)
{
	HwcJoinTree join = begin_join(best, outer, inner, type);

	join.ns = side_ns(outer, outer->rows, &join.outer_scan, &join.fill_ns) +
			  side_ns(inner, inner->rows, &join.inner_scan, &join.fill_ns) +
			  inner->rows * search->figures[HWC_FIG_STORE_ROW] +
			  outer->rows * search->figures[HWC_FIG_BATCH_PROBE_ROW] * log2(1 + inner->rows) +
			  output_ns(search, pair, &join);
	keep_if_faster(best, &join);
}

static void
try_methods(const Search *search, const Pair *pair, HwcJoinTree *best, JoinType type,
			const HwcJoinTree *outer, const HwcJoinTree *inner)
{
	bool suits_loops = type != JOIN_FULL &&
					   (outer == pair->left || type == JOIN_INNER || type == JOIN_UNIQUE_OUTER);

	if (pair->has_equality)
		try_hash_join(search, pair, best, type, outer, inner);
	else if (suits_loops && enable_nestloop)
		try_loop(search, pair, best, type, outer, inner);
	if (suits_loops)
		try_look_ups(search, pair, best, type, outer, inner);
}

/* The result's rows, if so many pairs pass all conditions. */
static double
result_rows(const Pair *pair, double pairs)
{
	double left = pair->left->rows;

	switch (pair->special ? pair->special->type : JOIN_INNER)
	{
		case JOIN_LEFT:
			return Max(pairs, left);
		case JOIN_FULL:
			return Max(pairs, Max(left, pair->right->rows));
		case JOIN_SEMI:
			return Min(pairs, left);
		case JOIN_ANTI:
			return Max(left - pairs, MIN_UNMATCHED_SHARE * left);
		default:
			return pairs;
	}
}

static bool
exists(const HwcJoinTree *tree)
{
	return tree->input != NULL || tree->outer != NULL;
}

static bool
has_no_equality_left(const HwcJoinTree *tree)
{
	return hwc_includes(tree->inputs, tree->neighbors);
}

/* Does no condition of any kind connect it with other inputs? */
static bool
stands_alone(const HwcJoinGraph *graph, const HwcJoinTree *tree)
{
	ListCell *cell;

	foreach(cell, graph->conditions)
	{
		const HwcJoinEdge *edge = lfirst(cell);

		if ((edge->left & tree->inputs) != 0 && !hwc_includes(tree->inputs, edge->left))
			return false;
	}
	return has_no_equality_left(tree);
}

static bool
has_equality(const HwcJoinGraph *graph, const HwcJoinTree *one, const HwcJoinTree *other)
{
	ListCell *cell;

	foreach(cell, (one->neighbors & other->inputs) ? graph->equalities : NIL)
	{
		const HwcJoinEdge *edge = lfirst(cell);

		if ((hwc_includes(one->inputs, edge->left) && hwc_includes(other->inputs, edge->right)) ||
			(hwc_includes(one->inputs, edge->right) && hwc_includes(other->inputs, edge->left)))
			return true;
	}
	return false;
}

/* Describes the join of two trees, but for its matches.  False if they are not to be joined. */
static bool
make_pair(const HwcJoinGraph *graph, const HwcJoinTree *one, const HwcJoinTree *other, Pair *pair)
{
	bool has_condition = false;
	ListCell *cell;

	if (!exists(one) || !exists(other))
		return false;
	*pair = (Pair){.has_equality = has_equality(graph, one, other), .passed = 1};
	if (!(pair->has_equality || has_no_equality_left(one) || has_no_equality_left(other)) ||
		!hwc_may_join(graph, one->inputs, other->inputs, &pair->special))
		return false;
	pair->left = pair->special && pair->special->right == one->inputs ? other : one;
	pair->right = pair->left == one ? other : one;
	foreach(cell, graph->conditions)
	{
		const HwcJoinEdge *edge = lfirst(cell);

		if (hwc_includes(one->inputs | other->inputs, edge->left) &&
			!hwc_includes(one->inputs, edge->left) && !hwc_includes(other->inputs, edge->left))
		{
			pair->passed *= edge->share;
			pair->test_ns += edge->test_ns;
			has_condition = true;
		}
	}
	return pair->has_equality || has_condition ||
		   (stands_alone(graph, one) && stands_alone(graph, other));
}

static double
count_matches(const HwcJoinGraph *graph, const Pair *pair)
{
	return pair->left->rows * pair->right->rows *
		   hwc_matching_share(graph, pair->left, pair->right);
}

/* Describes the result.  Of several pairs that make it, the one that expects most rows counts. */
static void
estimate(const HwcJoinGraph *graph, const Pair *pair, HwcJoinTree *result)
{
	double rows = Min(result_rows(pair, count_matches(graph, pair) * pair->passed), HWC_MAX_ROWS);

	*result = (HwcJoinTree){.inputs = pair->left->inputs | pair->right->inputs,
							.neighbors = pair->left->neighbors | pair->right->neighbors,
							.rows = Max(rows, Max(result->rows, 1)),
							.width = pair->left->width + pair->right->width};
}

/* Offers "best" the ways to join a pair. */
static void
try_pair(const Search *search, Pair *pair, HwcJoinTree *best)
{
	JoinType type = pair->special ? pair->special->type : JOIN_INNER;
	JoinType reversed;

	if (best->inputs == 0)
		estimate(search->graph, pair, best);
	pair->matches = pair->special ? count_matches(search->graph, pair) : best->rows / pair->passed;
	try_methods(search, pair, best, type, pair->left, pair->right);
	if (hwc_reverse_join_type(type, &reversed))
		try_methods(search, pair, best, reversed, pair->right, pair->left);
	if (pair->special && pair->special->may_deduplicate)
		try_methods(search, pair, best, JOIN_UNIQUE_OUTER, pair->right, pair->left);
	if (pair->special && type != JOIN_FULL && pair->right->input == NULL && enable_nestloop)
		try_chain(search, pair, best);
}

/* Joins the two parts whose result is smallest.  False if no two may be. */
static bool
join_smallest(const Search *search, const HwcJoinTree **parts, int nparts)
{
	HwcJoinTree *smallest = palloc0(sizeof(HwcJoinTree));
	int first = 0;
	int second = 0;

	for (int a = 0; a < nparts; a++)
		for (int b = a + 1; b < nparts; b++)
		{
			HwcJoinTree join = {0};
			Pair pair;

			if (make_pair(search->graph, parts[a], parts[b], &pair))
				try_pair(search, &pair, &join);
			if (join.outer != NULL && (smallest->outer == NULL || join.rows < smallest->rows))
			{
				*smallest = join;
				first = a;
				second = b;
			}
		}
	parts[first] = smallest;
	parts[second] = parts[nparts - 1];
	return smallest->outer != NULL;
}

static const HwcJoinTree *
join_all(const Search *search, const HwcJoinTree **parts, int nparts)
{
	uint32 all = (1U << nparts) - 1;
	HwcJoinTree *trees = palloc0(sizeof(HwcJoinTree) * (all + 1));

	for (int p = 0; p < nparts; p++)
		trees[1U << p] = *parts[p];
	for (uint32 set = 1; set <= all; set++)
	{
		/* The highest part stays on one side, so that each pair of subsets comes once. */
		uint32 rest = set & ~pg_prevpower2_32(set);
		Pair pair;

		CHECK_FOR_INTERRUPTS();
		for (int p = 0; p < nparts && rest != 0; p++)
			if ((set & 1U << p) &&
				make_pair(search->graph, &trees[set & ~(1U << p)], &trees[1U << p], &pair))
				estimate(search->graph, &pair, &trees[set]);
		for (uint32 side = rest; side != 0; side = (side - 1) & rest)
			if (make_pair(search->graph, &trees[set & ~side], &trees[side], &pair))
				try_pair(search, &pair, &trees[set]);
	}
	return exists(&trees[all]) ? &trees[all] : NULL;
}

const HwcJoinTree *
hwc_search_joins(const HwcJoinGraph *graph)
{
	Search search = {
		.graph = graph, .figures = hwc_figures()->values, .memory = HWC_HASH_MEM_BYTES};
	const HwcJoinTree *parts[HWC_MAX_INPUTS];
	HwcJoinTree *leaves = palloc(sizeof(HwcJoinTree) * graph->ninputs);
	int nparts = graph->ninputs;

	for (int i = 0; i < graph->ninputs; i++)
	{
		const HwcJoinInput *input = &graph->inputs[i];

		leaves[i] = (HwcJoinTree){.inputs = 1U << i,
								  .neighbors = input->neighbors,
								  .rows = input->rows,
								  .width = input->rel->reltarget->width,
								  .input = input};
		parts[i] = &leaves[i];
	}
	for (; nparts > MAX_PARTS; nparts--)
		if (!join_smallest(&search, parts, nparts))
			return NULL;
	return join_all(&search, parts, nparts);
}
