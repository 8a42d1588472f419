/*
 * plan.c
 *	  Decides whether index and bitmap scans, and nested loops over index scans, become hwc's.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "access/btree/reader.h"
#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "ops/index_join/index_join.h"
#include "ops/index_scan/index_scan.h"
#include "ops/replace.h"
#include "settings.h"

/* An Index Scan or an Index Only Scan, with all expressions but the keys on the table's columns. */
typedef struct IndexAccess
{
	Scan scan;
	Oid index;
	ScanDirection direction;
	List *keys;
	List *shown;
	List *columns;	/* see HwcIndexScanPlan */
	bool finds_one; /* do the keys fix all columns of a unique index? */
	bool direct;	/* can hwc's own reader look them up? */
} IndexAccess;

/* Rewrites the inner scan's conditions for the join. */
typedef struct Lifting
{
	const NestLoop *loop;
	List **inner_targetlist;
} Lifting;

static Node *
name_table_columns(Node *node, List *index_targetlist)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var) && ((Var *) node)->varno == INDEX_VAR)
		return (Node *) list_nth_node(TargetEntry, index_targetlist, ((Var *) node)->varattno - 1)
			->expr;
	return expression_tree_mutator(node, name_table_columns, index_targetlist);
}

static bool
describe_index_only(IndexOnlyScan *scan, Relation index, IndexAccess *access)
{
	ListCell *cell;

	foreach(cell, scan->indextlist)
	{
		const Var *column = (const Var *) lfirst_node(TargetEntry, cell)->expr;

		/* A name, for one, is stored as something else. */
		if (!IsA(column, Var) ||
			getBaseType(column->vartype) !=
				getBaseType(TupleDescAttr(index->rd_att, foreach_current_index(cell))->atttypid))
			return false;
		access->columns = lappend_int(access->columns, column->varattno);
	}
	access->scan.plan.targetlist =
		(List *) name_table_columns((Node *) scan->scan.plan.targetlist, scan->indextlist);
	access->scan.plan.qual =
		(List *) name_table_columns((Node *) scan->scan.plan.qual, scan->indextlist);
	access->shown = (List *) name_table_columns((Node *) scan->indexqual, scan->indextlist);
	return true;
}

static bool
finds_one(Relation index, List *keys)
{
	Bitmapset *fixed = NULL;
	ListCell *cell;

	foreach(cell, keys)
	{
		const OpExpr *key = lfirst(cell);
		const Var *column = IsA(key, OpExpr) ? linitial(key->args) : NULL;

		if (column && IsA(column, Var) &&
			get_op_opfamily_strategy(key->opno, index->rd_opfamily[column->varattno - 1]) ==
				BTEqualStrategyNumber)
			fixed = bms_add_member(fixed, column->varattno);
	}
	return index->rd_index->indisunique && index->rd_index->indimmediate &&
		   bms_num_members(fixed) == IndexRelationGetNumberOfKeyAttributes(index);
}

/* Returns why hwc cannot run the scan, or NULL. */
static const char *
describe_access(Plan *plan, const HwcPlace *place, IndexAccess *access)
{
	IndexScan *plain = IsA(plan, IndexScan) ? (IndexScan *) plan : NULL;
	IndexOnlyScan *only = (IndexOnlyScan *) plan;
	const char *refusal = hwc_table_refusal((Scan *) plan, place);
	Relation index;

	if (plain)
		*access = (IndexAccess){plain->scan, plain->indexid, plain->indexorderdir, plain->indexqual,
								plain->indexqualorig};
	else
		*access = (IndexAccess){only->scan, only->indexid, only->indexorderdir, only->indexqual};
	if (refusal)
		return refusal;
	if (plan->parallel_aware)
		return "workers divide the index among them";

	/* Another extension may have made the index up for the planner. */
	if (!SearchSysCacheExists1(INDEXRELID, ObjectIdGetDatum(access->index)))
		return "the index does not exist";

	index = index_open(access->index, AccessShareLock);
	if (index->rd_rel->relam != BTREE_AM_OID)
		refusal = "the index is no B-tree";
	else if (plain == NULL && !describe_index_only(only, index, access))
		refusal = "the index holds something other than the table's columns";
	else
	{
		access->finds_one = finds_one(index, access->keys);
		access->direct = hwc_btree_can_read(index, access->keys, access->direction) &&
						 !IsolationIsSerializable();
	}
	index_close(index, NoLock);

	/* The order of a scan that needs none is the index's too. */
	if (ScanDirectionIsNoMovement(access->direction))
		access->direction = ForwardScanDirection;
	return refusal;
}

static CustomScan *
make_index_scan(IndexAccess *access, const HwcPlace *place, List *parameters)
{
	HwcIndexScanPlan data = {.index = access->index,
							 .direction = access->direction,
							 .columns = access->columns,
							 .keys = access->keys,
							 .shown = access->shown};
	ListCell *cell;

	foreach(cell, parameters)
	{
		const NestLoopParam *parameter = lfirst(cell);

		data.params = lappend_int(data.params, parameter->paramno);
		data.sources = lappend_int(data.sources, parameter->paramval->varattno - 1);
	}
	return hwc_make_scan(&access->scan, &hwc_index_scan_operator, &data, place);
}

/* A parent that may stop early may also want to mark a row, or to go back. */
static const char *
refusal_at(const HwcPlace *place)
{
	if (!hwc_index_enabled)
		return "hwc.enable_index is off";
	if (!place->feeds_batches && place->demand == HWC_DEMAND_SOME)
		return "its parent reads rows, and may stop or go back";
	return NULL;
}

Plan *
hwc_replace_index_scan(Plan *plan, const HwcPlace *place)
{
	const char *refusal = refusal_at(place);
	IndexAccess access;

	if (refusal || (refusal = describe_access(plan, place, &access)) != NULL)
		return hwc_refuse(plan, refusal);
	return hwc_if_faster(plan, make_index_scan(&access, place, NIL), place);
}

Plan *
hwc_replace_bitmap_scan(BitmapHeapScan *bitmap, const HwcPlace *place)
{
	Plan *plan = &bitmap->scan.plan;
	const char *refusal = refusal_at(place);
	CustomScan *node;

	if (refusal || (refusal = hwc_table_refusal(&bitmap->scan, place)) != NULL)
		return hwc_refuse(plan, refusal);
	if (plan->parallel_aware)
		return hwc_refuse(plan, "workers divide the bitmap among them");
	if (!hwc_expr_is_harmless((Node *) bitmap->bitmapqualorig) ||
		!hwc_runs_in_batches((Node *) bitmap->bitmapqualorig))
		return hwc_refuse(plan, "its index conditions cannot be checked in batches");

	node = hwc_make_scan(&bitmap->scan, &hwc_bitmap_scan_operator,
						 &(HwcBitmapScanPlan){.recheck = bitmap->bitmapqualorig}, place);
	return hwc_if_faster(plan, node, place);
}

static const NestLoopParam *
parameter_of(const NestLoop *loop, const Node *node)
{
	ListCell *cell;

	if (!IsA(node, Param) || ((const Param *) node)->paramkind != PARAM_EXEC)
		return NULL;
	foreach(cell, loop->nestParams)
		if (lfirst_node(NestLoopParam, cell)->paramno == ((const Param *) node)->paramid)
			return lfirst(cell);
	return NULL;
}

static bool
uses_parameters(Node *node, NestLoop *loop)
{
	if (node == NULL)
		return false;
	return parameter_of(loop, node) || expression_tree_walker(node, uses_parameters, loop);
}

static Node *
lift(Node *node, Lifting *lifting)
{
	List **targetlist = lifting->inner_targetlist;
	ListCell *cell;

	if (node == NULL)
		return NULL;
	if (parameter_of(lifting->loop, node))
		return (Node *) parameter_of(lifting->loop, node)->paramval;
	if (!IsA(node, Var))
		return expression_tree_mutator(node, lift, lifting);

	foreach(cell, *targetlist)
		if (equal(lfirst_node(TargetEntry, cell)->expr, node))
			return (Node *) makeVarFromTargetEntry(INNER_VAR, lfirst(cell));
	*targetlist = lappend(
		*targetlist,
		makeTargetEntry((Expr *) node, (AttrNumber) (list_length(*targetlist) + 1), NULL, false));
	return (Node *) makeVarFromTargetEntry(INNER_VAR, llast(*targetlist));
}

static Bitmapset *
parameters_of(const NestLoop *loop)
{
	Bitmapset *parameters = NULL;
	ListCell *cell;

	foreach(cell, loop->nestParams)
		parameters = bms_add_member(parameters, lfirst_node(NestLoopParam, cell)->paramno);
	return parameters;
}

/* Only the index's keys get the parameters, so no subplan may read them by itself. */
static bool
is_read_by_subplan(const Bitmapset *parameters, const PlannedStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->subplans)
		if (lfirst(cell) && bms_overlap(((Plan *) lfirst(cell))->extParam, parameters))
			return true;
	return false;
}

static bool
reads_variable_length(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return get_typlen(((Var *) node)->vartype) < 0;
	return expression_tree_walker(node, reads_variable_length, context);
}

/* Does finding and filtering a key's row again cost no more than a hit in core's Memoize? */
static bool
is_as_cheap_as_cache(const IndexAccess *access, const Bitmapset *parameters)
{
	Node *filter = (Node *) access->scan.plan.qual;

	return access->finds_one && hwc_expr_is_harmless_given(filter, parameters) &&
		   (hwc_force || (access->direct && hwc_runs_in_batches(filter) &&
						  !reads_variable_length(filter, NULL)));
}

static const char *
join_refusal(NestLoop *loop, const IndexAccess *access, const HwcPlace *place)
{
	const Plan *inner = &access->scan.plan;
	Bitmapset *parameters = parameters_of(loop);
	JoinType type = loop->join.jointype;
	bool reads_all_pairs = type == JOIN_INNER && (!loop->join.inner_unique || access->finds_one);
	Node *outputs = (Node *) list_make2(loop->join.plan.targetlist, loop->join.plan.qual);

	if (inner->initPlan != NIL || innerPlan(loop)->initPlan != NIL ||
		is_read_by_subplan(parameters, place->statement) ||
		uses_parameters((Node *) inner->targetlist, loop) ||
		!uses_parameters((Node *) access->keys, loop))
		return "more than the inner scan's keys and filter depends on the outer row";
	if (hwc_uses_special_columns((Node *) hwc_plan_expressions(&loop->join.plan)) ||
		(type == JOIN_SEMI && hwc_attributes_of(outputs, INNER_VAR) != NULL))
		return "it reads a system column, the whole row, or a semi join's match";
	if (!hwc_expr_is_harmless_given((Node *) list_make2(access->shown, inner->targetlist),
									parameters) ||
		(!reads_all_pairs &&
		 !hwc_expr_is_harmless_given((Node *) list_make2(inner->qual, loop->join.joinqual),
									 parameters)))
		return "working ahead could raise an error that core would not";

	/* To keep the outer rows' order, the join would have to try one entry at a time. */
	if (loop->join.inner_unique && (type == JOIN_INNER || type == JOIN_LEFT) &&
		!access->finds_one && (inner->qual != NIL || loop->join.joinqual != NIL))
		return "it stops at a key's only match, which the index alone does not find";
	if (IsA(innerPlan(loop), Memoize) && !is_as_cheap_as_cache(access, parameters))
		return "its inner side is cached";
	if (!hwc_force && place->lazy &&
		!(hwc_streams_batches(outerPlan(loop)) &&
		  hwc_runs_in_batches((Node *) list_make3(inner->qual, loop->join.joinqual, outputs))))
		return "its rows would come one at a time";
	return NULL;
}

Plan *
hwc_replace_index_join(NestLoop *loop, const HwcPlace *place)
{
	Plan *plan = &loop->join.plan;
	Plan *inner = IsA(innerPlan(plan), Memoize) ? outerPlan(innerPlan(plan)) : innerPlan(plan);
	HwcPlace below = *place;
	IndexAccess access;
	Lifting lifting = {loop, &access.scan.plan.targetlist};
	const char *refusal;
	List *filter;
	List *conditions;
	HwcIndexJoinPlan data;
	CustomScan *node;
	int own = 0;

	if (!hwc_index_enabled || !hwc_join_enabled)
		return hwc_refuse(plan, "hwc.enable_index or hwc.enable_join is off");
	if (!IsA(inner, IndexScan) && !IsA(inner, IndexOnlyScan))
		return hwc_refuse(plan, "its inner side is no index scan");
	below.cursor_reaches = false;
	if ((refusal = describe_access(inner, &below, &access)) != NULL ||
		(refusal = join_refusal(loop, &access, place)) != NULL)
		return hwc_refuse(plan, refusal);

	/* The join takes over the filter from where it needs the outer row, which keeps its order. */
	filter = access.scan.plan.qual;
	while (own < list_length(filter) && !uses_parameters(list_nth(filter, own), loop))
		own++;
	access.scan.plan.qual = list_truncate(list_copy(filter), own);
	access.scan.plan.targetlist = list_copy(access.scan.plan.targetlist);
	conditions = (List *) lift((Node *) list_copy_tail(filter, own), &lifting);
	conditions = list_concat(conditions, loop->join.joinqual);
	data = (HwcIndexJoinPlan){.type = loop->join.jointype,
							  .inner_unique = loop->join.inner_unique,
							  .outer_harmless = hwc_plan_is_harmless(outerPlan(plan)),
							  .shown = (List *) lift((Node *) access.shown, &lifting),
							  .conditions = conditions};

	below.all_used = false;
	below.used =
		hwc_attributes_of((Node *) list_make3(plan->targetlist, plan->qual, conditions), INNER_VAR);
	node = hwc_make_node(plan, &hwc_index_join_operator, &data, place);
	innerPlan(node) = &make_index_scan(&access, &below, loop->nestParams)->scan.plan;
	return hwc_if_faster(plan, node, place);
}

static const HwcPlanField index_scan_fields[] = {
	HWC_SCALAR_FIELD(HwcIndexScanPlan, index), HWC_SCALAR_FIELD(HwcIndexScanPlan, direction),
	HWC_NODE_FIELD(HwcIndexScanPlan, columns), HWC_EXPR_FIELD(HwcIndexScanPlan, keys),
	HWC_EXPR_FIELD(HwcIndexScanPlan, shown),   HWC_NODE_FIELD(HwcIndexScanPlan, params),
	HWC_NODE_FIELD(HwcIndexScanPlan, sources), HWC_END_OF_FIELDS,
};

const HwcOperator hwc_index_scan_operator = {
	.custom_scan = {"HwcIndexScan", hwc_node_create},
	.methods = &hwc_index_scan_methods,
	.fields = index_scan_fields,
	.data_size = sizeof(HwcIndexScanPlan),
};

static const HwcPlanField bitmap_scan_fields[] = {
	HWC_EXPR_FIELD(HwcBitmapScanPlan, recheck),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_bitmap_scan_operator = {
	.custom_scan = {"HwcBitmapScan", hwc_node_create},
	.methods = &hwc_bitmap_scan_methods,
	.fields = bitmap_scan_fields,
	.data_size = sizeof(HwcBitmapScanPlan),
};

static const HwcPlanField index_join_fields[] = {
	HWC_SCALAR_FIELD(HwcIndexJoinPlan, type),
	HWC_SCALAR_FIELD(HwcIndexJoinPlan, inner_unique),
	HWC_SCALAR_FIELD(HwcIndexJoinPlan, outer_harmless),
	HWC_EXPR_FIELD(HwcIndexJoinPlan, shown),
	HWC_EXPR_FIELD(HwcIndexJoinPlan, conditions),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_index_join_operator = {
	.custom_scan = {"HwcIndexJoin", hwc_node_create},
	.methods = &hwc_index_join_methods,
	.fields = index_join_fields,
	.data_size = sizeof(HwcIndexJoinPlan),
};
