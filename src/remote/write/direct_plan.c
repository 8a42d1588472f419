/*
 * direct_plan.c
 *	  Finds the statements that a server can run by itself, and plans them.
 *
 * That is always cheaper than fetching the rows and sending them back, so no costs are compared.
 * The remote query is made from the statement's join tree, and takes the place of whatever plan
 * core has chosen.  Of a partitioned table, each shard's scan is replaced separately.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "foreign/foreign.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/appendinfo.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "utils/partcache.h"
#include "utils/rel.h"

#include "compat.h"
#include "remote/fdw/plan.h"
#include "remote/fdw/plan_paths.h"
#include "remote/fdw/subqueries.h"
#include "remote/fdw/versions.h"
#include "remote/write/direct.h"
#include "remote/write/returned.h"
#include "settings.h"

static const HwcPlanField direct_fields[] = {
	HWC_SCALAR_FIELD(HwcDirect, table),
	HWC_SCALAR_FIELD(HwcDirect, varno),
	HWC_NODE_FIELD(HwcDirect, assigned),
	HWC_NODE_FIELD(HwcDirect, nulled),
	HWC_NODE_FIELD(HwcDirect, returned),
	HWC_NODE_FIELD(HwcDirect, carried),
	HWC_SCALAR_FIELD(HwcDirect, skips_conflicts),
	HWC_SCALAR_FIELD(HwcDirect, sets_count),
	HWC_END_OF_FIELDS,
};

typedef struct Planner
{
	PlannerInfo *root;
	Oid server;
	bool joins;
	HwcDirect direct;
	HwcShipping needs; /* HWC_SHIP_NEVER once anything stands in the way */
} Planner;

/* A part of the join tree */
typedef struct Source
{
	Node *from;
	List *conditions; /* as in HwcRemoteQuery */
	Relids visible;
} Source;

HwcDirect
hwc_direct_of_plan(const ForeignScan *plan)
{
	HwcDirect direct = {.query = hwc_query_of_plan(plan)};

	hwc_unpack_fields(direct_fields, llast(plan->fdw_private), NIL, &direct);
	return direct;
}

static void
require(Planner *planner, bool condition)
{
	if (!condition)
		planner->needs = HWC_SHIP_NEVER;
}

static void
require_shippable(Planner *planner, Expr *expr, Relids visible)
{
	if (planner->needs != HWC_SHIP_NEVER)
	{
		HwcShipping needs = hwc_shipping_of(expr, visible);

		planner->needs = Max(planner->needs, needs);
	}
	require(planner, hwc_executor_parameters((Node *) expr) == NULL);
}

/* The server may join in another order, and so evaluate a condition on other rows. */
static void
require_conditions(Planner *planner, List *conditions, Relids visible)
{
	ListCell *cell;

	foreach(cell, conditions)
	{
		require_shippable(planner, lfirst(cell), visible);
		require(planner, !planner->joins || !hwc_may_raise(lfirst(cell)));
	}
}

static Source
table_source(Planner *planner, Index varno)
{
	const RelOptInfo *rel = planner->root->simple_rel_array[varno];
	const RangeTblEntry *entry = planner_rt_fetch(varno, planner->root);
	HwcRemoteQuery *query = &planner->direct.query;
	RangeTblRef *from = makeNode(RangeTblRef);

	require(planner, rel && !entry->inh && hwc_plans_queries(rel->fdwroutine) &&
						 rel->serverid == planner->server && rel->userid == query->user);
	query->tables = lappend_oid(query->tables, entry->relid);
	query->varnos = lappend_int(query->varnos, (int) varno);
	from->rtindex = (int) varno;
	return (Source){.from = (Node *) from, .visible = bms_make_singleton((int) varno)};
}

static Source
join_sources(Planner *planner, JoinType type, Source left, Source right, List *conditions)
{
	JoinExpr *join = makeNode(JoinExpr);
	Relids both = bms_union(left.visible, right.visible);

	require_conditions(planner, conditions, both);
	join->jointype = type;
	join->rarg = right.from;
	join->quals = (Node *) list_concat_copy(right.conditions, conditions);
	if (type == JOIN_SEMI || type == JOIN_ANTI)
	{
		left.conditions = lappend(left.conditions, join);
		return left;
	}
	require(planner, type == JOIN_INNER || type == JOIN_LEFT);
	join->larg = left.from;
	return (Source){.from = (Node *) join, .conditions = left.conditions, .visible = both};
}

static Source
source_of(Planner *planner, Node *node)
{
	const JoinExpr *join = (const JoinExpr *) node;
	Source source = {NULL};
	ListCell *cell;

	if (IsA(node, RangeTblRef))
		return table_source(planner, ((RangeTblRef *) node)->rtindex);
	if (IsA(node, JoinExpr))
	{
		source = source_of(planner, join->larg);
		return join_sources(planner, join->jointype, source, source_of(planner, join->rarg),
							(List *) join->quals);
	}
	foreach(cell, castNode(FromExpr, node)->fromlist)
	{
		Source item = source_of(planner, lfirst(cell));

		source = source.from ? join_sources(planner, JOIN_INNER, source, item, NIL) : item;
	}
	require(planner, source.from != NULL);
	require_conditions(planner, (List *) ((FromExpr *) node)->quals, source.visible);
	source.conditions = list_concat(source.conditions, (List *) ((FromExpr *) node)->quals);
	return source;
}

/* Where the scan of a partition or child is in the plan, or NULL */
static Plan **
find_member(ModifyTable *plan, Index varno)
{
	Plan *append = outerPlan(plan);
	ListCell *cell;

	/* A Result computes the new values, and could fail on the rows that come back. */
	if (IsA(append, Result) && outerPlan(append) && plan->returningLists == NIL)
		append = outerPlan(append);
	if (!IsA(append, Append))
		return NULL;
	foreach(cell, ((Append *) append)->appendplans)
		if (IsA(lfirst(cell), ForeignScan) && ((Scan *) lfirst(cell))->scanrelid == varno)
			return (Plan **) &lfirst(cell);
	return NULL;
}

static Source
member_source(Planner *planner, const RelOptInfo *rel)
{
	Source source = table_source(planner, rel->relid);

	source.conditions = extract_actual_clauses(rel->baserestrictinfo, false);
	require(planner, !planner->joins &&
						 list_length(source.conditions) == list_length(rel->baserestrictinfo));
	require_conditions(planner, source.conditions, source.visible);
	return source;
}

/* Written as a cast, the function that checks a string's length would cut the string instead. */
static Expr *
with_strict_length(Expr *value)
{
	FuncExpr *call = (FuncExpr *) value;

	if (!IsA(value, FuncExpr) || call->funcformat != COERCE_IMPLICIT_CAST ||
		list_length(call->args) != 3)
		return value;
	call = copyObject(call);
	call->funcformat = COERCE_EXPLICIT_CALL;
	return (Expr *) call;
}

static void
plan_values(Planner *planner, Relation table, CmdType operation, Relids visible)
{
	HwcDirect *direct = &planner->direct;
	List *entries = planner->root->processed_tlist;
	List *attributes = NIL;
	Bitmapset *keys = NULL;
	ListCell *cell;

	if (operation == CMD_UPDATE)
		get_translated_update_targetlist(planner->root, direct->varno, &entries, &attributes);

	/* The server does not know which rows belong in a shard. */
	pull_varattnos((Node *) RelationGetPartitionQual(table), 1, &keys);
	foreach(cell, entries)
	{
		const TargetEntry *entry = lfirst(cell);
		Form_pg_attribute column;

		if (entry->resjunk)
			continue;
		column = TupleDescAttr(
			RelationGetDescr(table),
			(attributes ? list_nth_int(attributes, foreach_current_index(cell)) : entry->resno) -
				1);
		require(planner,
				!column->attgenerated &&
					!bms_is_member(column->attnum - FirstLowInvalidHeapAttributeNumber, keys));
		if (column->attisdropped)
			continue;
		if (IsA(entry->expr, Const) && ((Const *) entry->expr)->constisnull)
		{
			direct->nulled = lappend_int(direct->nulled, column->attnum);
			continue;
		}
		require_shippable(planner, entry->expr, visible);
		direct->assigned = lappend_int(direct->assigned, column->attnum);
		direct->query.outputs = lappend(direct->query.outputs, with_strict_length(entry->expr));
	}
	require(planner, direct->assigned != NIL || direct->nulled != NIL);
}

static void
plan_returning(Planner *planner, Relation table, List *returning, Relids visible)
{
	HwcDirect *direct = &planner->direct;
	List *own = NIL;
	ListCell *cell;

	foreach(cell, pull_var_clause((Node *) returning, PVC_INCLUDE_PLACEHOLDERS))
	{
		Var *var = lfirst(cell);

		if (IsA(var, Var) && (Index) var->varno == direct->varno)
			own = lappend(own, var);
		else
		{
			require_shippable(planner, (Expr *) var, visible);
			direct->carried = list_append_unique(direct->carried, var);
		}
	}
	direct->returned = hwc_returned_attributes(table, own);
}

static bool
may_write_remotely(const Query *query)
{
	return query->commandType != CMD_SELECT &&
		   (rt_fetch(query->resultRelation, query->rtable)->relkind != RELKIND_RELATION ||
			rt_fetch(query->resultRelation, query->rtable)->inh);
}

/* A remote statement would see what another part of this one has written. */
static bool
is_only_writer(const PlannerInfo *root)
{
	int writers;
	ListCell *cell;

	while (root->parent_root)
		root = root->parent_root;
	writers = may_write_remotely(root->parse);
	foreach(cell, root->parse->cteList)
		writers += may_write_remotely((Query *) lfirst_node(CommonTableExpr, cell)->ctequery);
	return writers <= 1;
}

/* The node above finds its inputs by position and name, but uses only tableoid and the carried. */
static List *
blank_targetlist(List *targetlist, const HwcDirect *direct)
{
	List *blank = NIL;
	ListCell *cell;

	foreach(cell, targetlist)
	{
		TargetEntry *entry = flatCopyTargetEntry(lfirst(cell));
		Node *expr = (Node *) entry->expr;
		bool is_table = IsA(expr, Var) && ((Var *) expr)->varattno == TableOidAttributeNumber &&
						(Index) ((Var *) expr)->varno == direct->varno && direct->carried == NIL;

		if (!is_table && !IsA(expr, Const) && !list_member(direct->carried, expr))
			entry->expr =
				(Expr *) makeNullConst(exprType(expr), exprTypmod(expr), exprCollation(expr));
		blank = lappend(blank, entry);
	}
	return blank;
}

static Plan *
make_plan(const Planner *planner, CmdType operation, const Plan *old)
{
	const HwcDirect *direct = &planner->direct;
	List *private = lappend(hwc_pack_fields(hwc_query_fields, &direct->query, NULL),
							hwc_pack_fields(direct_fields, direct, NULL));
	ForeignScan *scan =
		make_foreignscan(blank_targetlist(old->targetlist, direct), NIL, direct->varno, NIL,
						 copyObject(private), add_to_flat_tlist(NIL, direct->carried), NIL, NULL);

	scan->operation = operation;
	scan->resultRelation = direct->varno;
	scan->fs_server = planner->server;
	scan->fs_relids = bms_make_singleton((int) direct->varno);
	scan->fsSystemCol = true;
	scan->scan.plan.startup_cost = old->startup_cost;
	scan->scan.plan.total_cost = old->total_cost;
	scan->scan.plan.plan_rows = old->plan_rows;
	scan->scan.plan.plan_width = old->plan_width;
	return &scan->scan.plan;
}

bool
hwc_direct_plan(PlannerInfo *root, ModifyTable *plan, Index varno, int position)
{
	RangeTblEntry *entry = planner_rt_fetch(varno, root);
	const RelOptInfo *rel = plan->operation == CMD_INSERT ? NULL : root->simple_rel_array[varno];
	Plan **place = rel && IS_OTHER_REL(rel) ? find_member(plan, varno) : &outerPlan(plan);
	Planner planner = {.root = root,
					   .joins = bms_membership(root->all_baserels) == BMS_MULTIPLE,
					   .direct = {.table = entry->relid,
								  .varno = varno,
								  .skips_conflicts = plan->onConflictAction == ONCONFLICT_NOTHING,
								  .sets_count = plan->canSetTag}};
	HwcRemoteQuery *query = &planner.direct.query;
	Relation table;
	Source source;

	if (!hwc_pushdown_enabled || place == NULL || root->qual_security_level > 0 ||
		root->parse->rowMarks != NIL || !is_only_writer(root))
		return false;

	/* A Result without a child makes one row of VALUES, or none at all. */
	if (IsA(*place, Result) && outerPlan(*place) == NULL)
		return false;

	planner.server = GetForeignTable(entry->relid)->serverid;
	query->user = rel ? rel->userid : HWC_ENTRY_USER(root->parse, entry);
	source = rel && IS_OTHER_REL(rel) ? member_source(&planner, rel)
									  : source_of(&planner, (Node *) root->parse->jointree);
	if (planner.needs == HWC_SHIP_NEVER)
		return false;
	query->from = source.from;
	query->conditions = source.conditions;

	table = table_open(entry->relid, NoLock);
	if (plan->operation != CMD_DELETE)
		plan_values(&planner, table, plan->operation, source.visible);
	if (plan->returningLists != NIL)
		plan_returning(&planner, table, list_nth(plan->returningLists, position), source.visible);
	table_close(table, NoLock);

	rel = root->simple_rel_array[linitial_int(query->varnos)];
	if (!hwc_server_meets(rel, query, planner.needs) ||
		!hwc_server_has_functions(rel, (Node *) hwc_query_expressions(query)))
		return false;
	*place = make_plan(&planner, plan->operation, *place);
	return true;
}
