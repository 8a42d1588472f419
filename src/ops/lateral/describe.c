/*
 * describe.c
 *	  Takes apart a Limit over one table, whether a Sort or an index puts its rows in order.
 *
 * Until the plans are made, all expressions name the columns as core's scan does.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "catalog/pg_am.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "inspect/parameters.h"
#include "model/walk.h"
#include "ops/index_scan/plan.h"
#include "ops/lateral/plan.h"
#include "ops/scan/scan.h"
#include "settings.h"
#include "store/keyed/keyed_rows.h"
#include "store/search/words.h"

typedef struct Subquery
{
	const HwcPlace *place;
	int varno;
	Memoize *memoize; /* optional */
	Limit *limit;
	Sort *sort; /* optional; it may be incremental */
	Scan *scan;
	List *index_conditions;
	Bitmapset *varying;
	Node *leading_key; /* of the order, or NULL */

	List *columns;			   /* the source's target list */
	List *fixed;			   /* its filter */
	bool index_has_equalities; /* all of them */
	bool index_has_others;	   /* conditions that the kept rows cannot be searched by */
	HwcPickerPlan *picker;
} Subquery;

static int64
count_of(const Limit *limit)
{
	const Const *count = (const Const *) limit->limitCount;

	if (count == NULL || !IsA(count, Const) || count->constisnull || limit->limitOffset != NULL ||
		limit->limitOption == LIMIT_OPTION_WITH_TIES)
		return 0;
	return DatumGetInt64(count->constvalue);
}

/* Finds the nodes.  Only the top one may have initplans, which its replacement takes over. */
static bool
find_nodes(Plan *plan, Subquery *query)
{
	if (IsA(plan, Memoize))
	{
		query->memoize = (Memoize *) plan;
		plan = outerPlan(plan);
	}
	if (!IsA(plan, Limit) || count_of((Limit *) plan) <= 0)
		return false;
	query->limit = (Limit *) plan;
	plan = outerPlan(plan);
	if (IsA(plan, Sort) || IsA(plan, IncrementalSort))
	{
		query->sort = (Sort *) plan;
		plan = outerPlan(plan);
	}
	query->scan = (Scan *) plan;

	if (IsA(plan, IndexScan) && ((IndexScan *) plan)->indexorderby == NIL)
	{
		query->picker->index = ((IndexScan *) plan)->indexid;
		query->index_conditions = ((IndexScan *) plan)->indexqualorig;
	}
	else if (IsA(plan, IndexOnlyScan) && ((IndexOnlyScan *) plan)->indexorderby == NIL)
	{
		query->picker->index = ((IndexOnlyScan *) plan)->indexid;
		query->index_conditions = ((IndexOnlyScan *) plan)->indexqual;
	}
	else if (IsA(plan, BitmapHeapScan) && query->sort && IsA(outerPlan(plan), BitmapIndexScan))
	{
		query->picker->index = ((BitmapIndexScan *) outerPlan(plan))->indexid;
		query->index_conditions = ((BitmapIndexScan *) outerPlan(plan))->indexqualorig;
	}
	else if (!IsA(plan, SeqScan) || query->sort == NULL)
		return false;
	return plan->initPlan == NIL && outerPlan(query->limit)->initPlan == NIL &&
		   !plan->parallel_aware && !contain_subplans((Node *) hwc_plan_expressions(plan));
}

static Node *
name_table_columns(Node *node, Subquery *query)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var) && ((Var *) node)->varno == INDEX_VAR)
		return (Node *) list_nth_node(TargetEntry, ((IndexOnlyScan *) query->scan)->indextlist,
									  ((Var *) node)->varattno - 1)
			->expr;
	return expression_tree_mutator(node, name_table_columns, query);
}

static Node *
name_source_columns(Node *node, Subquery *query)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
		return (Node *) hwc_column_for(node, &query->columns, query->varno);
	return expression_tree_mutator(node, name_source_columns, query);
}

static Node *
without_relabeling(Node *node)
{
	return IsA(node, RelabelType) ? (Node *) ((RelabelType *) node)->arg : node;
}

static Var *
source_column(Node *expr, Subquery *query)
{
	return hwc_column_for(without_relabeling(expr), &query->columns, query->varno);
}

static void
add_order(Subquery *query, Node *expr, HwcSortClause clause)
{
	HwcPickerPlan *picker = query->picker;

	if (picker->order == NIL)
		query->leading_key = without_relabeling(expr);
	picker->order = lappend_int(picker->order, source_column(expr, query)->varattno - 1);
	picker->operators = lappend_oid(picker->operators, clause.ordering_op);
	picker->collations = lappend_oid(picker->collations, clause.collation);
	picker->nulls_first = lappend_int(picker->nulls_first, clause.nulls_first);
}

static void
order_as_sort(Subquery *query)
{
	const Sort *sort = query->sort;

	for (int k = 0; k < sort->numCols; k++)
		add_order(query,
				  (Node *) list_nth_node(TargetEntry, query->scan->plan.targetlist,
										 sort->sortColIdx[k] - 1)
					  ->expr,
				  (HwcSortClause){.ordering_op = sort->sortOperators[k],
								  .collation = sort->collations[k],
								  .nulls_first = sort->nullsFirst[k]});
}

static bool
has_equality_on(List *keys, Relation index, int column)
{
	ListCell *cell;

	foreach(cell, keys)
	{
		const OpExpr *key = lfirst(cell);

		if (IsA(key, OpExpr) && castNode(Var, linitial(key->args))->varattno == column + 1 &&
			get_op_opfamily_strategy(key->opno, index->rd_opfamily[column]) ==
				BTEqualStrategyNumber)
			return true;
	}
	return false;
}

/* The plan does not say which of the index's columns the ORDER BY names, so all count. */
static bool
order_as_index(Subquery *query, Relation index)
{
	IndexScan *plain = IsA(query->scan, IndexScan) ? (IndexScan *) query->scan : NULL;
	IndexOnlyScan *only = (IndexOnlyScan *) query->scan;
	bool backward = ScanDirectionIsBackward(plain ? plain->indexorderdir : only->indexorderdir);

	query->picker->reverses_ties = backward;
	for (int c = 0; c < IndexRelationGetNumberOfKeyAttributes(index); c++)
	{
		AttrNumber attribute = index->rd_index->indkey.values[c];
		bool descending = ((index->rd_indoption[c] & INDOPTION_DESC) != 0) != backward;
		Var *column;

		if (has_equality_on(plain ? plain->indexqual : only->indexqual, index, c))
			continue;
		if (attribute <= 0)
			return false;
		column =
			plain ? makeVar((int) plain->scan.scanrelid, attribute, InvalidOid, -1, InvalidOid, 0)
				  : makeVar(INDEX_VAR, (AttrNumber) (c + 1), InvalidOid, -1, InvalidOid, 0);
		get_atttypetypmodcoll(index->rd_index->indrelid, attribute, &column->vartype,
							  &column->vartypmod, &column->varcollid);
		add_order(query, (Node *) column,
				  (HwcSortClause){
					  .ordering_op = get_opfamily_member(
						  index->rd_opfamily[c], index->rd_opcintype[c], index->rd_opcintype[c],
						  descending ? BTGreaterStrategyNumber : BTLessStrategyNumber),
					  .collation = index->rd_indcollation[c],
					  .nulls_first =
						  ((index->rd_indoption[c] & INDOPTION_NULLS_FIRST) != 0) != backward});
		if (!OidIsValid(llast_oid(query->picker->operators)))
			return false;
	}
	return true;
}

/* A scan of a partial index leaves out the conditions that its predicate implies. */
static bool
consult_index(Subquery *query)
{
	Relation index;
	bool is_usable;

	/* Another extension may have made the index up for the planner. */
	if (!SearchSysCacheExists1(INDEXRELID, ObjectIdGetDatum(query->picker->index)))
		return false;
	index = index_open(query->picker->index, AccessShareLock);
	is_usable =
		index->rd_rel->relam == BTREE_AM_OID && (query->sort || order_as_index(query, index));
	query->fixed = RelationGetIndexPredicate(index);
	ChangeVarNodes((Node *) query->fixed, 1, (int) query->scan->scanrelid, 0);
	index_close(index, NoLock);
	return is_usable;
}

static bool
is_bound(const OpExpr *comparison, Node *column, const Subquery *query)
{
	const HwcPickerPlan *picker = query->picker;
	HwcWordComparison words;

	return equal(without_relabeling(column), query->leading_key) &&
		   hwc_ordering(get_opcode(linitial_oid(picker->operators)), InvalidOid).kind ==
			   HWC_KIND_SIGNED &&
		   hwc_compare_by_words(comparison->opno, comparison->inputcollid, &words) &&
		   words.left.type->kind == HWC_KIND_SIGNED &&
		   words.left.type->calendar == words.right.type->calendar;
}

static void
add_condition(Subquery *query, Node *condition, bool is_of_index)
{
	HwcPickerPlan *picker = query->picker;
	int side = hwc_column_side(condition, query->varying);
	OpExpr *comparison = side < 0 ? NULL : copyObject((OpExpr *) condition);
	ListCell *column = side < 0 ? NULL : list_nth_cell(comparison->args, side);

	if (!bms_overlap(hwc_expr_parameters(condition, query->place->statement), query->varying))
		query->fixed = lappend(query->fixed, condition);
	else if (comparison != NULL && hwc_keyed_rows_accept(hwc_equality_kind(
									   comparison->opfuncid, comparison->inputcollid)))
	{
		lfirst(column) = source_column(lfirst(column), query);
		picker->equalities = lappend(picker->equalities, comparison);
		query->index_has_equalities &= is_of_index;
	}
	else if (comparison != NULL && is_bound(comparison, lfirst(column), query))
	{
		lfirst(column) = source_column(lfirst(column), query);
		picker->bounds = lappend(picker->bounds, comparison);
	}
	else
	{
		picker->others = lappend(picker->others, name_source_columns(condition, query));
		query->index_has_others |= is_of_index;
	}
}

/* A node that only passes on its child's columns, over another child. */
static Plan *
copy_over(const void *original, Plan *child)
{
	Plan *copy = copyObjectImpl(original);

	copy->lefttree = child;
	copy->initPlan = NIL;
	copy->targetlist = hwc_references_to(child->targetlist, OUTER_VAR);
	return copy;
}

static Plan *
make_look_up(const Subquery *query)
{
	Plan *plan = copyObject(&query->scan->plan);

	plan->targetlist = query->columns;
	if (query->sort != NULL)
	{
		plan = copy_over(query->sort, plan);
		for (int k = 0; k < query->sort->numCols; k++)
			((Sort *) plan)->sortColIdx[k] =
				(AttrNumber) (list_nth_int(query->picker->order, k) + 1);
	}
	return query->memoize ? copy_over(query->memoize, copy_over(query->limit, plan)) : plan;
}

NestLoopParam *
hwc_loop_parameter(int number, Var *value)
{
	NestLoopParam *parameter = makeNode(NestLoopParam);

	parameter->paramno = number;
	parameter->paramval = value;
	return parameter;
}

/* The scan for batches of keys, without the part of its filter that the picker applies. */
static Plan *
make_batch_look_up(Subquery *query)
{
	HwcPlace below = *query->place;
	Plan *plan = copyObject(&query->scan->plan);
	List *parameters = NIL;
	HwcIndexAccess access;
	ListCell *cell;

	plan->targetlist = query->columns;
	plan->qual = list_intersection(plan->qual, query->fixed);

	below.all_used = true;
	below.under_gather = false;
	if (IsA(plan, BitmapHeapScan)
			? hwc_describe_bitmap_access((BitmapHeapScan *) plan, query->varying, &below, &access)
			: hwc_describe_index_access(plan, &below, &access))
		return NULL;
	foreach(cell, query->picker->parameters)
	{
		AttrNumber column = (AttrNumber) (foreach_current_index(cell) + 1);

		parameters =
			lappend(parameters,
					hwc_loop_parameter(lfirst_int(cell),
									   makeVar(OUTER_VAR, column, InvalidOid, -1, InvalidOid, 0)));
	}
	return &hwc_make_index_scan(&access, &below, parameters)->scan.plan;
}

static int
width_of(List *columns, Oid table)
{
	int total = 0;
	ListCell *cell;

	foreach(cell, columns)
	{
		Node *column = (Node *) lfirst_node(TargetEntry, cell)->expr;
		int width = IsA(column, Var) ? get_attavgwidth(table, ((Var *) column)->varattno) : 0;

		total += width > 0 ? width : get_typavgwidth(exprType(column), exprTypmod(column));
	}
	return total;
}

static Plan *
make_source(Subquery *query)
{
	SeqScan *scan = makeNode(SeqScan);
	Plan *plan = &scan->scan.plan;
	HwcRelationSize table = hwc_table_size(query->place->survey, query->scan->scanrelid);

	scan->scan = *query->scan;
	NodeSetTag(scan, T_SeqScan);
	plan->lefttree = NULL;
	plan->plan_rows = table.tuples;
	plan->targetlist = (List *) name_table_columns((Node *) query->columns, query);
	plan->plan_width = width_of(plan->targetlist, table.id);
	plan->qual = (List *) name_table_columns((Node *) query->fixed, query);
	plan->extParam = plan->allParam = hwc_node_parameters(plan, query->place->statement);
	return plan;
}

static bool
is_harmless(const Subquery *query, const Plan *source)
{
	const HwcPickerPlan *picker = query->picker;

	for (int k = 0; k < list_length(picker->order); k++)
		if (!hwc_keys_are_harmless(source, 1, &(AttrNumber){list_nth_int(picker->order, k) + 1},
								   &list_nth_cell(picker->operators, k)->oid_value,
								   &list_nth_cell(picker->collations, k)->oid_value))
			return false;
	return hwc_expr_is_harmless_given(
		(Node *) list_make3(source->targetlist, source->qual, picker->shown), query->varying);
}

static void
plan_look_ups(Subquery *query)
{
	HwcPickerPlan *picker = query->picker;

	/* Without an index, passes over the source for some keys do better, if there are keys. */
	if (OidIsValid(picker->index) || picker->equalities == NIL)
		picker->look_up = make_look_up(query);

	/* Core's plan reads all of a key's rows only for a full sort, and only once with a Memoize. */
	if (OidIsValid(picker->index) && hwc_index_enabled && picker->parameters != NIL &&
		query->sort != NULL && IsA(query->sort, Sort) && query->memoize == NULL &&
		query->index_has_equalities)
		picker->batch_look_up = make_batch_look_up(query);
}

bool
hwc_describe_picking(Plan *top, List *parameters, int varno, const HwcPlace *place,
					 HwcPicking *picking)
{
	HwcPickerPlan *picker = &picking->picker;
	Subquery query = {
		.place = place, .varno = varno, .picker = picker, .index_has_equalities = true};
	HwcPlace below = *place;
	ListCell *cell;

	*picking = (HwcPicking){.picker.parameters = parameters};
	below.cursor_reaches = false;
	if (!find_nodes(top, &query) || hwc_table_refusal(query.scan, &below) != NULL ||
		hwc_uses_special_columns((Node *) hwc_plan_expressions(&query.scan->plan)) ||
		(OidIsValid(picker->index) && !consult_index(&query)))
		return false;
	query.place = &below;
	query.varying = hwc_varying_parameters(&query.scan->plan, place->statement);
	picker->count = count_of(query.limit);
	if (query.sort != NULL)
		order_as_sort(&query);
	foreach(cell, query.index_conditions)
		add_condition(&query, lfirst(cell), true);
	foreach(cell, query.scan->plan.qual)
		add_condition(&query, lfirst(cell), false);
	picker->shown =
		list_concat(list_concat_copy(picker->equalities, picker->bounds), picker->others);
	picking->outputs = (List *) name_source_columns((Node *) query.scan->plan.targetlist, &query);

	picking->source = make_source(&query);
	if ((picker->equalities == NIL && picker->bounds == NIL) ||
		bms_overlap(picking->source->extParam, query.varying))
		return false;
	plan_look_ups(&query);
	picker->table_rows = query.index_has_others ? 0 : picking->source->plan_rows;
	picking->is_harmless = is_harmless(&query, picking->source);
	hwc_survey_insert(place->survey, picking->source, &query.scan->plan);
	return picker->table_rows > 0 || picker->batch_look_up != NULL;
}
