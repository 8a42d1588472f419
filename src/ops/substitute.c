/*
 * substitute.c
 *	  Replaces parts of a finished plan's expressions.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "ops/substitute.h"

typedef struct Substitution
{
	List *from;
	List *to;
} Substitution;

/*
 * Two mentions of a parameter or a column may differ in what they note for EXPLAIN and for errors.
 */
static bool
is_same_value(const Node *a, const Node *b)
{
	if (IsA(a, Param) && IsA(b, Param))
		return ((const Param *) a)->paramkind == ((const Param *) b)->paramkind &&
			   ((const Param *) a)->paramid == ((const Param *) b)->paramid;
	if (IsA(a, Var) && IsA(b, Var))
		return ((const Var *) a)->varno == ((const Var *) b)->varno &&
			   ((const Var *) a)->varattno == ((const Var *) b)->varattno;
	return equal(a, b);
}

static Node *
substitute(Node *node, Substitution *substitution)
{
	ListCell *from;
	ListCell *to;

	if (node == NULL)
		return NULL;
	forboth(from, substitution->from, to, substitution->to)
		if (is_same_value(node, lfirst(from)))
			return copyObject(lfirst(to));
	return expression_tree_mutator(node, substitute, substitution);
}

Node *
hwc_substitute(Node *expr, List *from, List *to)
{
	return substitute(expr, &(Substitution){.from = from, .to = to});
}
