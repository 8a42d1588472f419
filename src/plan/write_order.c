/*
 * write_order.c
 *	  Tells whether the order in which a statement writes its rows could show in its result.
 *
 * SQL promises no order, but a row that is joined with several others is updated from the first of
 * them.  Such a statement gets its rows in core's order.  unique_checks.c has the other such case.
 *
 * A row is joined at most once if it "fixes" all other relations.  A column is fixed by an equality
 * with what is fixed already, and a relation by the columns of a unique key or of its grouping.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "plan/unique_checks.h"
#include "plan/write_order.h"

/* One level of the query */
typedef struct Level
{
	Query *query;
	const struct Level *parent;
	List *conditions;
	Bitmapset *open;	 /* the relations that are not fixed yet */
	Bitmapset **columns; /* by relation: its fixed columns, as positive attribute numbers */
} Level;

static bool fixes_all(Level *level);

static void
collect(Level *level, Node *node)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(node, RangeTblRef))
		level->open = bms_add_member(level->open, ((RangeTblRef *) node)->rtindex);
	else if (IsA(node, FromExpr))
	{
		foreach(cell, ((FromExpr *) node)->fromlist)
			collect(level, lfirst(cell));
		level->conditions = lappend(level->conditions, ((FromExpr *) node)->quals);
	}
	else
	{
		JoinExpr *join = castNode(JoinExpr, node);

		collect(level, join->larg);
		collect(level, join->rarg);
		if (join->jointype == JOIN_INNER || join->jointype == JOIN_LEFT)
			level->conditions = lappend(level->conditions, join->quals);
	}
}

static Level
level_of(Query *query, const Level *parent)
{
	Level level = {.query = query,
				   .parent = parent,
				   .columns = palloc0(sizeof(Bitmapset *) * (list_length(query->rtable) + 1))};

	collect(&level, (Node *) query->jointree);
	return level;
}

static bool
is_fixed(const Level *level, Node *expr)
{
	ListCell *cell;

	foreach(cell, pull_vars_of_level(expr, 0))
	{
		const Var *var = lfirst(cell);

		if (rt_fetch(var->varno, level->query->rtable)->rtekind == RTE_JOIN ||
			(bms_is_member(var->varno, level->open) &&
			 !bms_is_member(Max(var->varattno, 0), level->columns[var->varno])))
			return false;
	}
	return true;
}

/* Returns whether that is news. */
static bool
fix_column(Level *level, Node *expr)
{
	const Var *var = (const Var *) strip_implicit_coercions(expr);

	if (!IsA(var, Var) || var->varlevelsup > 0 || var->varattno <= 0 ||
		bms_is_member(var->varattno, level->columns[var->varno]))
		return false;
	level->columns[var->varno] = bms_add_member(level->columns[var->varno], var->varattno);
	return true;
}

/* Returns whether the conditions have fixed another column. */
static bool
apply_equalities(Level *level, List *conditions)
{
	bool has_news = false;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, conditions)
	{
		const OpExpr *test = lfirst(cell);

		if (is_andclause(test))
			has_news |= apply_equalities(level, ((const BoolExpr *) test)->args);
		else if (is_opclause(test) && op_mergejoinable(test->opno, exprType(linitial(test->args))))
		{
			has_news |=
				is_fixed(level, lsecond(test->args)) && fix_column(level, linitial(test->args));
			has_news |=
				is_fixed(level, linitial(test->args)) && fix_column(level, lsecond(test->args));
		}
	}
	return has_news;
}

static bool
is_key_among(Relation index, const Bitmapset *columns)
{
	Form_pg_index form = index->rd_index;

	for (int k = 0; k < form->indnkeyatts; k++)
		if (!bms_is_member(form->indkey.values[k], columns))
			return false;
	return form->indisunique && form->indimmediate && form->indisvalid &&
		   RelationGetIndexPredicate(index) == NIL;
}

static bool
are_among(List *clauses, const Query *query, const Bitmapset *outputs)
{
	ListCell *cell;

	foreach(cell, clauses)
		if (!bms_is_member(get_sortgroupclause_tle(lfirst(cell), query->targetList)->resno,
						   outputs))
			return false;
	return true;
}

/* Is it the row_number() of a window whose partition is among the outputs? */
static bool
numbers_rows_within(const Expr *expr, const Query *query, const Bitmapset *outputs)
{
	const WindowFunc *call = (const WindowFunc *) expr;

	return IsA(expr, WindowFunc) && call->winfnoid == F_ROW_NUMBER &&
		   are_among(list_nth_node(WindowClause, query->windowClause, (int) call->winref - 1)
						 ->partitionClause,
					 query, outputs);
}

/* Has the subquery at most one row for given values of these outputs? */
static bool
outputs_fix_row(Query *query, const Level *parent, const Bitmapset *outputs)
{
	Level level;
	List *targetlist;
	bool is_one_row;
	ListCell *cell;

	if (query->distinctClause != NIL && are_among(query->distinctClause, query, outputs))
		return true;
	if (query->commandType != CMD_SELECT || query->setOperations != NULL || query->hasTargetSRFs ||
		query->groupingSets != NIL)
		return false;

	level = level_of(query, parent);
	targetlist = hwc_target_list_on_inputs(query);
	foreach(cell, targetlist)
	{
		const TargetEntry *output = lfirst(cell);

		if (!bms_is_member(output->resno, outputs))
			continue;
		if (numbers_rows_within(output->expr, query, outputs))
			return true;
		fix_column(&level, (Node *) output->expr);
	}
	is_one_row = fixes_all(&level);

	/* The other keys of a grouping often follow from the first, as a name does from an id. */
	foreach(cell, query->groupClause)
	{
		const TargetEntry *key = get_sortgroupclause_tle(lfirst(cell), targetlist);

		if (!bms_is_member(key->resno, outputs) && !is_fixed(&level, (Node *) key->expr))
			return false;
	}
	return is_one_row || query->groupClause != NIL || query->hasAggs;
}

static bool
columns_fix_with_query(const Level *level, const RangeTblEntry *entry, const Bitmapset *columns)
{
	ListCell *cell;

	for (Index up = 0; up < entry->ctelevelsup; up++)
		level = level->parent;
	foreach(cell, level->query->cteList)
	{
		const CommonTableExpr *with = lfirst(cell);

		if (strcmp(with->ctename, entry->ctename) == 0)
			return outputs_fix_row((Query *) with->ctequery, level, columns);
	}
	return false;
}

static bool
columns_fix_relation(const Level *level, int relation)
{
	const RangeTblEntry *entry = rt_fetch(relation, level->query->rtable);
	const Bitmapset *columns = level->columns[relation];

	check_stack_depth();
	switch (entry->rtekind)
	{
		case RTE_RELATION:
			/* A unique index does not cover the children of plain inheritance. */
			return !(entry->inh && entry->relkind == RELKIND_RELATION &&
					 has_subclass(entry->relid)) &&
				   hwc_has_index(entry, is_key_among, columns);
		case RTE_SUBQUERY:
			return outputs_fix_row(entry->subquery, level, columns);
		case RTE_CTE:
			return columns_fix_with_query(level, entry, columns);
		default:
			return false;
	}
}

static bool
fixes_all(Level *level)
{
	bool has_news = true;

	while (has_news && !bms_is_empty(level->open))
	{
		has_news = false;
		while (apply_equalities(level, level->conditions))
			CHECK_FOR_INTERRUPTS();
		for (int r = -1; (r = bms_next_member(level->open, r)) >= 0;)
			if (columns_fix_relation(level, r))
			{
				level->open = bms_del_member(level->open, r);
				has_news = true;
			}
	}
	return bms_is_empty(level->open);
}

static bool
picks_among_joined_rows(Query *query, const Level *parent)
{
	Level level = level_of(query, parent);

	level.open = bms_del_member(level.open, query->resultRelation);
	return !is_fixed(&level, (Node *) list_make2(query->targetList, query->returningList)) &&
		   !fixes_all(&level);
}

/* MERGE raises an error if it would change a row twice, whichever comes first. */
static bool
order_shows(Query *query, const Level *parent)
{
	return (query->commandType == CMD_MERGE && hwc_may_reinsert_unique_value(query)) ||
		   ((query->commandType == CMD_UPDATE || query->commandType == CMD_DELETE) &&
			picks_among_joined_rows(query, parent));
}

bool
hwc_write_order_shows(Query *query)
{
	ListCell *cell;

	foreach(cell, query->cteList)
		if (order_shows((Query *) lfirst_node(CommonTableExpr, cell)->ctequery,
						&(Level){.query = query}))
			return true;
	return order_shows(query, NULL);
}
