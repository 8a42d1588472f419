/*
 * nodes.c
 *	  Makes core's plan nodes and their expressions, in the form that a finished plan has.
 *
 * New nodes share expressions with those that they are made from, and have no plan_node_id yet.
 */
#include "postgres.h"

#include "access/genam.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/relcache.h"

#include "inspect/inspect.h"
#include "ops/replace.h"
#include "ops/subquery/nodes.h"
#include "ops/substitute.h"
#include "types/type.h"

static Node *
swap_sides(Node *node, void *context)
{
	if (node == NULL)
		return NULL;
	node = expression_tree_mutator(node, swap_sides, context);
	if (IsA(node, Var))
		((Var *) node)->varno = ((Var *) node)->varno == OUTER_VAR ? INNER_VAR : OUTER_VAR;
	return node;
}

Node *
hwc_swap_sides(Node *expr)
{
	return swap_sides(expr, NULL);
}

Var *
hwc_output_column(Plan *plan, Expr *expr)
{
	TargetEntry *entry = tlist_member(expr, plan->targetlist);

	if (entry == NULL)
	{
		entry =
			makeTargetEntry(expr, (AttrNumber) (list_length(plan->targetlist) + 1), NULL, false);
		plan->targetlist = lappend(list_copy(plan->targetlist), entry);
	}
	return makeVarFromTargetEntry(OUTER_VAR, entry);
}

OpExpr *
hwc_commute(const OpExpr *call)
{
	OpExpr *commuted = makeNode(OpExpr);

	*commuted = *call;
	commuted->opno = get_commutator(call->opno);
	if (!OidIsValid(commuted->opno))
		return NULL;
	commuted->opfuncid = get_opcode(commuted->opno);
	commuted->args = list_make2(lsecond(call->args), linitial(call->args));
	return commuted;
}

bool
hwc_is_hashed_equality(const Expr *expr)
{
	const OpExpr *call = (const OpExpr *) expr;

	return IsA(expr, OpExpr) && list_length(call->args) == 2 &&
		   hwc_can_hash(call->opno, exprType(linitial(call->args))) && op_strict(call->opno) &&
		   !contain_subplans((Node *) call);
}

bool
hwc_is_table_scan(const Plan *plan)
{
	return IsA(plan, SeqScan) || IsA(plan, IndexScan) || IsA(plan, IndexOnlyScan) ||
		   IsA(plan, BitmapHeapScan);
}

/* Core drops the conditions that a partial index's predicate implies. */
static List *
with_predicate(List *conditions, Oid index_id, Index scanrelid)
{
	Relation index = index_open(index_id, AccessShareLock);
	List *predicate = RelationGetIndexPredicate(index);

	index_close(index, NoLock);
	ChangeVarNodes((Node *) predicate, 1, (int) scanrelid, 0);
	return list_concat_copy(conditions, predicate);
}

static Node *
name_table_columns(const IndexOnlyScan *scan, Node *expr)
{
	List *from = NIL;
	List *to = NIL;
	ListCell *cell;

	foreach(cell, scan->indextlist)
	{
		from = lappend(from, makeVarFromTargetEntry(INDEX_VAR, lfirst(cell)));
		to = lappend(to, lfirst_node(TargetEntry, cell)->expr);
	}
	return hwc_substitute(expr, from, to);
}

Plan *
hwc_make_sequential(const Plan *scan, int *nindexed)
{
	const IndexScan *index = (const IndexScan *) scan;
	const IndexOnlyScan *index_only = (const IndexOnlyScan *) scan;
	SeqScan *sequential = makeNode(SeqScan);
	Plan *plan = &sequential->scan.plan;
	Index scanrelid = ((const Scan *) scan)->scanrelid;
	List *indexed = NIL;

	*plan = *scan;
	NodeSetTag(plan, T_SeqScan);
	plan->lefttree = NULL;
	plan->initPlan = NIL;
	plan->parallel_aware = false;
	sequential->scan.scanrelid = scanrelid;
	if (IsA(scan, BitmapHeapScan))
		indexed = ((const BitmapHeapScan *) scan)->bitmapqualorig;
	else if (IsA(scan, IndexScan))
		indexed = with_predicate(index->indexqualorig, index->indexid, scanrelid);
	else if (IsA(scan, IndexOnlyScan))
	{
		indexed = with_predicate(
			(List *) name_table_columns(index_only, (Node *) index_only->recheckqual),
			index_only->indexid, scanrelid);
		plan->qual = (List *) name_table_columns(index_only, (Node *) plan->qual);
		plan->targetlist = (List *) name_table_columns(index_only, (Node *) plan->targetlist);
	}
	plan->qual = list_concat_copy(indexed, plan->qual);
	*nindexed = list_length(indexed);
	return plan;
}

static bool
reads_only(Node *expr, int varno)
{
	return hwc_attributes_of(expr, varno) != NULL &&
		   hwc_attributes_of(expr, varno == OUTER_VAR ? INNER_VAR : OUTER_VAR) == NULL;
}

/* The condition as "outer = inner", or NULL. */
static OpExpr *
as_hash_clause(Expr *condition)
{
	OpExpr *call = (OpExpr *) condition;

	if (!hwc_is_hashed_equality(condition))
		return NULL;
	if (reads_only(linitial(call->args), OUTER_VAR))
		return reads_only(lsecond(call->args), INNER_VAR) ? call : NULL;
	return reads_only(linitial(call->args), INNER_VAR) && reads_only(lsecond(call->args), OUTER_VAR)
			   ? hwc_commute(call)
			   : NULL;
}

static Hash *
make_hash(Plan *child, const Plan *join)
{
	Hash *hash = makeNode(Hash);

	hash->plan = hwc_plan_above(child, T_Hash);
	hash->plan.extParam = join->extParam;
	hash->plan.allParam = join->allParam;
	return hash;
}

Plan *
hwc_make_hash_join(const Plan *like, JoinType type, Plan *outer, Plan *inner, List *conditions)
{
	bool swaps = type == JOIN_INNER && inner->plan_rows > outer->plan_rows;
	HashJoin *join = makeNode(HashJoin);
	Plan *plan = &join->join.plan;
	Hash *hash = make_hash(swaps ? outer : inner, like);
	ListCell *cell;

	*plan = *like;
	NodeSetTag(plan, T_HashJoin);
	plan->lefttree = swaps ? inner : outer;
	plan->righttree = &hash->plan;
	join->join.jointype = type;
	if (swaps)
	{
		plan->targetlist = (List *) hwc_swap_sides((Node *) plan->targetlist);
		plan->qual = (List *) hwc_swap_sides((Node *) plan->qual);
		conditions = (List *) hwc_swap_sides((Node *) conditions);
	}

	foreach(cell, conditions)
	{
		OpExpr *clause = as_hash_clause(lfirst(cell));

		if (clause == NULL)
		{
			join->join.joinqual = lappend(join->join.joinqual, lfirst(cell));
			continue;
		}
		join->hashclauses = lappend(join->hashclauses, clause);
		join->hashoperators = lappend_oid(join->hashoperators, clause->opno);
		join->hashcollations = lappend_oid(join->hashcollations, clause->inputcollid);
		join->hashkeys = lappend(join->hashkeys, linitial(clause->args));
		hash->hashkeys = lappend(hash->hashkeys, hwc_swap_sides(lsecond(clause->args)));
	}
	return join->hashclauses != NIL ? plan : NULL;
}
