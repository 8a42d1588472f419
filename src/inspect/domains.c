/*
 * domains.c
 *	  Looks into the constraints of domains.
 *
 * Core keeps a cast to a domain in the leader, and trusts that parallel mode does its constraints
 * no harm.  But one may write, or catch an exception, which is an error there before PostgreSQL 17.
 * That must not happen to a statement that stock runs without workers.  A function such as
 * jsonb_populate_record() checks domains too, and nothing keeps it in the leader.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "inspect/domains.h"

List *
hwc_checks_of_domain(Oid domain)
{
	DomainConstraintRef *reference = palloc(sizeof(DomainConstraintRef));
	List *checks = NIL;
	ListCell *cell;

	InitDomainConstraintRef(domain, reference, CurrentMemoryContext, false);
	foreach(cell, reference->constraints)
		checks = lappend(checks, lfirst_node(DomainConstraintState, cell)->check_expr);
	return checks;
}

/* "worst" is the worst label that does no harm. */
static bool
is_worse_function(Oid function, void *worst)
{
	char label = func_parallel(function);

	return label != PROPARALLEL_SAFE && label != *(char *) worst;
}

static bool
has_worse_call(Node *node, char *worst)
{
	if (node == NULL)
		return false;
	if (IsA(node, CoerceToDomain) &&
		has_worse_call((Node *) hwc_checks_of_domain(((CoerceToDomain *) node)->resulttype), worst))
		return true;
	return check_functions_in_node(node, is_worse_function, worst) ||
		   expression_tree_walker(node, has_worse_call, worst);
}

/* The types of the values that one of this type is made of */
static List *
parts_of_type(Oid type)
{
	List *parts = NIL;
	TupleDesc desc;

	switch (get_typtype(type))
	{
		case TYPTYPE_DOMAIN:
			return list_make1_oid(getBaseType(type));
		case TYPTYPE_RANGE:
			return list_make1_oid(get_range_subtype(type));
		case TYPTYPE_MULTIRANGE:
			return list_make1_oid(get_multirange_range(type));
		case TYPTYPE_COMPOSITE:
			desc = lookup_rowtype_tupdesc(type, -1);
			for (int a = 0; a < desc->natts; a++)
				parts = lappend_oid(parts, TupleDescAttr(desc, a)->atttypid);
			ReleaseTupleDesc(desc);
			return parts;
		default:
			return list_make1_oid(get_element_type(type));
	}
}

/* May only the leader make a value of one of these types? */
static bool
any_needs_leader(List *types)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, types)
	{
		Oid type = lfirst_oid(cell);

		if (type >= FirstNormalObjectId &&
			((get_typtype(type) == TYPTYPE_DOMAIN &&
			  has_worse_call((Node *) hwc_checks_of_domain(type), &(char){PROPARALLEL_SAFE})) ||
			 any_needs_leader(parts_of_type(type))))
			return true;
	}
	return false;
}

/* Those of the values that the node may make from text or JSON, with no cast to show for it. */
static List *
types_made_by(Node *node)
{
	if (IsA(node, RangeTblFunction))
		return ((RangeTblFunction *) node)->funccoltypes;
	if (IsA(node, TableFunc))
		return ((TableFunc *) node)->coltypes;
	if (IsA(node, FuncExpr) || IsA(node, CoerceViaIO) || HWC_IS_SQL_JSON(node))
		return list_make1_oid(exprType(node));
	return NIL;
}

static bool
has_unsafe_check(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, has_unsafe_check, NULL, 0);
	if (IsA(node, CoerceToDomain) &&
		has_worse_call((Node *) hwc_checks_of_domain(((CoerceToDomain *) node)->resulttype),
					   &(char){PROPARALLEL_RESTRICTED}))
		return true;
	return any_needs_leader(types_made_by(node)) ||
		   expression_tree_walker(node, has_unsafe_check, NULL);
}

bool
hwc_checks_unsafe_domain(Query *query)
{
	return has_unsafe_check((Node *) query, NULL);
}
