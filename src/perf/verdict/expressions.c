/*
 * expressions.c
 *	  Finds nodes whose time goes into evaluating something costly for each row.
 *
 * Samples show the time in functions written in SQL or a procedural language.  What is compiled
 * into the server leaves no such trace, so it is blamed for the time that the node takes beyond
 * what plain rows would.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "compat.h"
#include "ops/sort/sort.h"
#include "perf/verdict/conditions.h"

/* Generous times for a row with simple expressions, and for a comparison of bytes in a sort */
#define PLAIN_ROW_NS 100
#define PLAIN_BATCHED_ROW_NS 30
#define PLAIN_COMPARISON_NS 20
#define PLAIN_BATCHED_COMPARISON_NS 5

/* A built-in function is costly if it is declared to cost as much as a user's. */
#define COSTLY 100

/* The statistics give a value in the TOAST table the width of its pointer. */
#define TOAST_POINTER_WIDTH 18
#define COMPRESSED_WIDTH 500

#define MAX_NAMED_FUNCTIONS 3

typedef struct Calls
{
	List *routines; /* OidLists: in SQL or a procedural language */
	List *compiled; /* others that are not built in, or are declared costly */
	List *regexes;
	List *arguments; /* the Vars that functions take */
	bool has_subplan;
	char *needless; /* a routine that gets no column, and so may give the same for every row */
} Calls;

static bool
note_function(Oid function, void *context)
{
	Calls *calls = context;
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Form_pg_proc form;

	if (tuple == NULL)
		return false;
	form = (Form_pg_proc) GETSTRUCT(tuple);
	if (form->prolang != INTERNALlanguageId && form->prolang != ClanguageId)
		calls->routines = list_append_unique_oid(calls->routines, function);
	else if (function < FirstGenbkiObjectId && strstr(NameStr(form->proname), "regex"))
		calls->regexes = list_append_unique_oid(calls->regexes, function);
	else if (function >= FirstNormalObjectId || form->procost >= COSTLY)
		calls->compiled = list_append_unique_oid(calls->compiled, function);
	ReleaseSysCache(tuple);
	return false;
}

static bool
note_calls(Node *node, Calls *calls)
{
	List *args = NIL;
	ListCell *cell;

	if (node == NULL)
		return false;
	check_functions_in_node(node, note_function, calls);
	if (IsA(node, FuncExpr))
	{
		args = ((FuncExpr *) node)->args;
		if (!contain_var_clause(node) && !((FuncExpr *) node)->funcretset &&
			list_member_oid(calls->routines, ((FuncExpr *) node)->funcid))
			calls->needless = get_func_name(((FuncExpr *) node)->funcid);
	}
	else if (IsA(node, OpExpr))
		args = ((OpExpr *) node)->args;
	foreach(cell, args)
		if (IsA(lfirst(cell), Var))
			calls->arguments = lappend(calls->arguments, lfirst(cell));
	calls->has_subplan |= IsA(node, SubPlan);
	return expression_tree_walker(node, note_calls, calls);
}

static Calls
calls_of(const HwcNodeReport *node)
{
	Calls calls = {0};

	note_calls((Node *) hwc_expressions_of(node), &calls);
	return calls;
}

static double
excess_ns(const HwcNodeReport *node)
{
	return hwc_working_ns(node) - node->spent.of[HWC_IN_ROUTINES] -
		   hwc_rows_read(node) * (node->batched ? PLAIN_BATCHED_ROW_NS : PLAIN_ROW_NS);
}

static char *
name_functions(List *functions)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, functions)
		if (list_length(names) < MAX_NAMED_FUNCTIONS)
			names = lappend(names, format_procedure(lfirst_oid(cell)));
	return hwc_join_words(names, " and ");
}

bool
hwc_find_function(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	Calls calls = calls_of(node);
	double in_routines = calls.routines ? node->spent.of[HWC_IN_ROUTINES] : 0;
	double in_compiled = calls.compiled && !calls.has_subplan ? excess_ns(node) : 0;
	bool is_routine = in_routines >= in_compiled;

	finding->ns = Min(Max(in_routines, in_compiled), node->own_ns);
	if (finding->ns <= 0)
		return false;
	finding->evidence = psprintf("it calls %s for %s rows",
								 name_functions(is_routine ? calls.routines : calls.compiled),
								 hwc_format_count(hwc_rows_read(node)));
	finding->sql = hwc_propose_index(node);
	if (finding->sql)
		finding->advice = "Add an index, so that fewer rows need the call";
	else if (is_routine && (node->tag == T_FunctionScan || hwc_rows_read(node) < 10))
		finding->advice = "Report on the statements inside the function; auto_explain shows them "
						  "with log_nested_statements";
	else if (is_routine && calls.needless)
		finding->advice = psprintf("If it gives the same for every row, write (SELECT %s(...)), "
								   "which calls it once",
								   quote_identifier(calls.needless));
	else if (is_routine)
		finding->advice =
			"Write its work into the query, as an expression or a join. A LANGUAGE sql "
			"function of one expression is written in for you";
	else
		finding->advice = "Store its result in a generated column, or call it for fewer rows";
	return true;
}

bool
hwc_find_regex(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	if (calls_of(node).regexes == NIL)
		return false;
	finding->ns = excess_ns(node);
	finding->evidence =
		psprintf("it runs a regular expression on %s rows", hwc_format_count(hwc_rows_read(node)));
	finding->sql = hwc_propose_index(node);
	finding->advice = finding->sql
						  ? "Put a LIKE before it that rules most rows out, or add an index"
						  : "Use LIKE, split_part() or the like, or store the result in "
							"a generated column";
	return true;
}

/* The scan that a Var of the node comes from.  It then is that scan's Var.  NULL if unknown. */
static const HwcNodeReport *
trace_to_scan(const HwcNodeReport *node, const Var **var)
{
	while (node && ((*var)->varno == OUTER_VAR || (*var)->varno == INNER_VAR))
	{
		List *outputs;

		node = hwc_input_of(node, (*var)->varno == INNER_VAR);
		if (node == NULL)
			return NULL;
		outputs = node->batched ? ((CustomScan *) node->state->plan)->custom_scan_tlist
								: node->state->plan->targetlist;
		if ((*var)->varattno < 1 || (*var)->varattno > list_length(outputs))
			return NULL;
		*var = (const Var *) list_nth_node(TargetEntry, outputs, (*var)->varattno - 1)->expr;
		if (!IsA(*var, Var))
			return NULL;
	}
	return node && hwc_table_of(node) && (*var)->varattno > 0 &&
				   (*var)->varno == (int) ((Scan *) node->state->plan)->scanrelid
			   ? node
			   : NULL;
}

static bool
is_mostly_toasted(Relation table, AttrNumber attribute)
{
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), attribute - 1);
	int32 width = get_attavgwidth(RelationGetRelid(table), attribute);
	Relation toast;
	BlockNumber pages;

	if (column->attlen != -1 || !OidIsValid(table->rd_rel->reltoastrelid) ||
		(width != 0 && width < TOAST_POINTER_WIDTH))
		return false;
	toast = relation_open(table->rd_rel->reltoastrelid, AccessShareLock);
	pages = RelationGetNumberOfBlocks(toast);
	relation_close(toast, AccessShareLock);
	return pages > RelationGetNumberOfBlocks(table) || (pages > 0 && width >= COMPRESSED_WIDTH);
}

bool
hwc_find_detoasting(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	List *arguments = calls_of(node).arguments;
	ListCell *cell;

	foreach(cell, arguments)
	{
		const Var *var = lfirst(cell);
		const HwcNodeReport *scan = trace_to_scan(node, &var);

		if (scan == NULL || !is_mostly_toasted(hwc_table_of(scan), var->varattno))
			continue;
		finding->ns = excess_ns(node) + node->spent.of[HWC_IO];
		finding->evidence = psprintf(
			"it fetches and decompresses the large values of %s.%s for %s rows", scan->relation,
			quote_identifier(
				get_attname(RelationGetRelid(hwc_table_of(scan)), var->varattno, false)),
			hwc_format_count(hwc_rows_read(node)));
		finding->sql = hwc_propose_index(node);
		finding->advice = psprintf("Keep the part that the query needs in a generated column%s",
								   finding->sql ? ", or add an index" : "");
		return true;
	}
	return false;
}

/* Later keys are compared only to break ties, so the first one decides. */
static Oid
first_sort_collation(const HwcNodeReport *node)
{
	const Plan *plan = node->state->plan;

	if (IsA(plan, Sort))
		return ((const Sort *) plan)->collations[0];
	if (hwc_operator_of(plan) == &hwc_sort_operator)
		return linitial_oid(hwc_sort_plan(hwc_node_of(node->state))->collations);
	return InvalidOid;
}

bool
hwc_find_collation(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	Oid collation = first_sort_collation(node);
	const char *name = OidIsValid(collation) ? get_collation_name(collation) : NULL;
	double rows = hwc_rows_read(node);

	if (rows < HWC_MANY_ROWS || name == NULL || hwc_collation_is_c(collation))
		return false;
	finding->ns = hwc_working_ns(node) -
				  rows * log2(Max(node->actual.rows / node->actual.loops, 2)) *
					  (node->batched ? PLAIN_BATCHED_COMPARISON_NS : PLAIN_COMPARISON_NS);
	finding->evidence = psprintf("it compares %s strings by the rules of collation %s",
								 hwc_format_count(rows), quote_identifier(name));
	finding->advice = "If the order of bytes will do, add COLLATE \"C\" to the sort key. If not, "
					  "an index on the key holds the order ready";
	return true;
}
