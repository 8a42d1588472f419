/*
 * domains.c
 *	  Looks into the constraints of domains.
 *
 * Core keeps a cast to a domain in the leader, and trusts that parallel mode does its constraints
 * no harm.  But one may write, or catch an exception, which is an error there before PostgreSQL 17.
 * That must not happen to a statement that stock runs without workers.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "nodes/execnodes.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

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

static bool
is_unsafe_function(Oid function, void *context)
{
	return func_parallel(function) == PROPARALLEL_UNSAFE;
}

static bool
has_unsafe_check(Node *node, bool *is_in_check)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, has_unsafe_check, is_in_check, 0);
	if (*is_in_check && check_functions_in_node(node, is_unsafe_function, NULL))
		return true;
	if (IsA(node, CoerceToDomain) &&
		has_unsafe_check((Node *) hwc_checks_of_domain(((CoerceToDomain *) node)->resulttype),
						 &(bool){true}))
		return true;
	return expression_tree_walker(node, has_unsafe_check, is_in_check);
}

bool
hwc_casts_to_unsafe_domain(Query *query)
{
	return has_unsafe_check((Node *) query, &(bool){false});
}
