/*
 * shapes.c
 *	  Finds ways of writing a query that force a slow plan, and says how else to write it.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "ops/limit/limit.h"
#include "perf/verdict/conditions.h"

/* A filter or an OFFSET is wasteful if it drops so many rows for each that it keeps. */
#define WASTEFUL 10

/* A subquery that reads fewer rows for each call finds them by an index, which a join won't beat.
 */
#define MANY_ROWS_PER_CALL 100

static double
rows_examined_within(const HwcNodeReport *node)
{
	double rows = node->actual.examined;
	ListCell *cell;

	foreach(cell, node->children)
		rows += rows_examined_within(lfirst(cell));
	return rows;
}

static bool
is_repeated(const HwcCase *facts, const HwcNodeReport *node)
{
	return node->repetition != HWC_NOT_REPEATED &&
		   (!facts->report->ran ||
			(node->actual.loops >= HWC_MANY_LOOPS &&
			 rows_examined_within(node) >= MANY_ROWS_PER_CALL * node->actual.loops));
}

static char *
say_repeated(const HwcCase *facts, const HwcNodeReport *node)
{
	return psprintf(
		"this subquery runs for each row%s",
		facts->report->ran ? psprintf(", %s times", hwc_format_count(node->actual.loops)) : "");
}

/* An index for a scan that takes most of the tree's time, or NULL. */
static char *
index_within(const HwcNodeReport *node, double tree_ns)
{
	char *sql = node->own_ns > tree_ns / 2 ? hwc_propose_index(node) : NULL;
	ListCell *cell;

	foreach(cell, node->children)
		sql = sql ? sql : index_within(lfirst(cell), tree_ns);
	return sql;
}

bool
hwc_find_not_in(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	if (node->repetition != HWC_REPEATED_LIST || !is_repeated(facts, node))
		return false;

	/* The time of searching the subquery's rows is charged to the parent node. */
	finding->ns = hwc_tree_ns(node) + node->parent->own_ns;
	finding->evidence = say_repeated(facts, node);
	finding->advice = "Write NOT IN as NOT EXISTS, which means the same if neither side has NULLs, "
					  "and IN as EXISTS";
	return true;
}

bool
hwc_find_correlated_subquery(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	if (node->repetition == HWC_REPEATED_LIST || !is_repeated(facts, node))
		return false;
	finding->ns = hwc_tree_ns(node);
	finding->evidence = say_repeated(facts, node);
	finding->sql = index_within(node, finding->ns);
	finding->advice = psprintf(
		"%s%s",
		node->repetition == HWC_REPEATED_SCALAR
			? "Compute it for all keys at once, with GROUP BY or DISTINCT ON, and LEFT JOIN that"
			: "Number the rows once, with row_number() OVER (PARTITION BY the key), and join "
			  "those within the LIMIT",
		finding->sql ? ". Or add an index" : "");
	return true;
}

typedef struct JoinTerms
{
	bool has_or;
	bool has_equality; /* between the sides, and outside any OR */
} JoinTerms;

static bool
note_join_terms(Node *node, JoinTerms *terms)
{
	if (node == NULL)
		return false;
	if (IsA(node, List))
		return expression_tree_walker(node, note_join_terms, terms);
	terms->has_or |= is_orclause(node);
	if (is_opclause(node) && list_length(((OpExpr *) node)->args) == 2)
		terms->has_equality |=
			op_hashjoinable(((OpExpr *) node)->opno, exprType(get_leftop(node))) &&
			contain_var_clause(get_leftop(node)) && contain_var_clause(get_rightop(node));
	return false;
}

static void
advise_on_join_filter(const HwcNodeReport *join, HwcFinding *finding)
{
	Plan *plan = join->state->plan;
	bool has_keys = hwc_explained_text(join, "Hash Cond") ||
					hwc_explained_text(join, "Merge Cond") ||
					hwc_explained_text(join, "Index Cond") ||
					(IsA(plan, NestLoop) && ((NestLoop *) plan)->nestParams != NIL);
	JoinTerms terms = {0};

	note_join_terms((Node *) hwc_expressions_of(join), &terms);
	if (!has_keys && terms.has_equality)
	{
		finding->advice =
			"The planner expected few rows here. Try a hash join, for this query alone";
		finding->sql = "SET enable_nestloop = off;";
	}
	else if (terms.has_or)
		finding->advice = "Join once for each side of the OR, and combine the results with UNION";
	else if (has_keys)
		finding->advice = "Each key has many rows. Add an equality that narrows them, or look each "
						  "match up in an index on the key and the filter's column, with LATERAL "
						  "(... ORDER BY that column LIMIT 1)";
	else
		finding->advice =
			"Give the join an equality, such as on the day or the bucket that both "
			"sides fall into, or index the compared column so that it can be searched";
}

bool
hwc_find_join_filter(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	double removed = node->removed_by_join_filter;
	const char *filter = hwc_explained_text(node, "Join Filter");
	const HwcNodeReport *inner = hwc_input_of(node, 1);
	double pairs = removed + node->actual.rows;

	if (filter == NULL || inner == NULL || removed < HWC_MANY_ROWS ||
		removed < WASTEFUL * node->actual.rows || removed < 2 * hwc_input_of(node, 0)->actual.rows)
		return false;

	finding->ns = (node->own_ns + (inner->actual.rows >= removed ? hwc_repeated_ns(inner) : 0)) *
				  removed / pairs;
	finding->evidence =
		psprintf("its join filter %s removes %s rows and keeps %s", hwc_abridge(filter),
				 hwc_format_count(removed), hwc_format_count(node->actual.rows));
	advise_on_join_filter(node, finding);
	return true;
}

/* The time of the nodes that work only for the rows that are asked of them. */
static double
streaming_ns(const HwcNodeReport *node)
{
	NodeTag kind = hwc_kind_of(node->state->plan);
	const HwcNodeReport *outer = hwc_input_of(node, 0);
	const HwcNodeReport *inner = hwc_input_of(node, 1);

	/* A sort for a small LIMIT is cheaper, but it still needs all of its input. */
	if (kind == T_Sort)
		return node->own_ns;
	if (kind == T_Agg || kind == T_Hash)
		return 0;
	return node->own_ns + (outer ? streaming_ns(outer) : 0) + (inner ? streaming_ns(inner) : 0);
}

bool
hwc_find_offset(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	Plan *plan = node->state->plan;
	const HwcNodeReport *input = hwc_input_of(node, 0);
	double skipped;

	if (hwc_kind_of(plan) != T_Limit || input == NULL ||
		(node->batched ? (Node *) hwc_limit_plan(hwc_node_of(node->state))->offset
					   : ((Limit *) plan)->limitOffset) == NULL)
		return false;
	skipped = input->actual.rows - node->actual.rows;
	if (skipped < HWC_MANY_ROWS || skipped < WASTEFUL * node->actual.rows)
		return false;
	finding->ns = streaming_ns(node);
	finding->evidence =
		psprintf("its OFFSET computes and throws away about %s rows", hwc_format_count(skipped));
	finding->advice = "Start each page after the last one's key, in place of OFFSET: WHERE key > "
					  "last ORDER BY key LIMIT n, with an index on the key";
	return true;
}
