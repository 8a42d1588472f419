/*
 * shape.c
 *	  Looks at a query before it is planned, to tell whether other plans might be worth making.
 *
 * Every statement comes by here.  Most read one table and are short, so those are told apart
 * without a walk over the query.
 */
#include "postgres.h"

#include "access/transam.h"
#include "common/hashfn.h"
#include "nodes/nodeFuncs.h"
#include "utils/rel.h"

#include "plan/shape.h"
#include "settings.h"

/* With no table of this size, no plan takes long enough to repay planning again. */
#define MIN_PAGES 500

#define NUM_SHAPES 512

static bool
is_users_function(Oid function, void *context)
{
	return function >= FirstNormalObjectId;
}

static bool
could_be_noticed(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, could_be_noticed, context,
								 QTW_EXAMINE_RTES_BEFORE);
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->relkind == RELKIND_FOREIGN_TABLE;
	return check_functions_in_node(node, is_users_function, NULL) ||
		   expression_tree_walker(node, could_be_noticed, context);
}

bool
hwc_planning_could_be_noticed(Query *query)
{
	return could_be_noticed((Node *) query, NULL);
}

static bool
needs_order(const Query *query)
{
	return query->hasWindowFuncs || query->hasDistinctOn;
}

static bool
survey_tables(Node *node, HwcQuerySurvey *survey)
{
	if (node == NULL)
		return false;
	survey->hash = hash_combine(survey->hash, IsA(node, Var)	  ? ((Var *) node)->varattno
											  : IsA(node, OpExpr) ? ((OpExpr *) node)->opno
																  : nodeTag(node));
	if (IsA(node, Query))
	{
		survey->any_ordered |= needs_order((Query *) node);
		return query_tree_walker((Query *) node, survey_tables, survey,
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
	}
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, survey_tables, survey);

	if (((RangeTblEntry *) node)->rtekind == RTE_RELATION)
	{
		Relation table = RelationIdGetRelation(((RangeTblEntry *) node)->relid);

		if (table == NULL)
			return false;
		survey->tables++;
		survey->hash = hash_combine(survey->hash, RelationGetRelid(table));
		survey->any_large |=
			hwc_force || table->rd_rel->relpages >= MIN_PAGES || table->rd_rel->relhassubclass;
		RelationClose(table);
	}
	return false;
}

HwcQuerySurvey
hwc_survey_query(Query *query)
{
	HwcQuerySurvey survey = {0};

	survey_tables((Node *) query, &survey);
	return survey;
}

/* Tells apart the forms of query on one table that an application is most likely to mix. */
static uint32
hash_of_outline(const Query *query, Oid table)
{
	const Node *condition = query->jointree->quals;
	uint32 hash = table << 8 | list_length(query->targetList) << 3 | query->hasAggs << 2 |
				  (query->sortClause != NIL) << 1 | (query->limitCount != NULL);

	if (condition != NULL && IsA(condition, BoolExpr))
		condition = linitial(((const BoolExpr *) condition)->args);
	if (condition != NULL)
		hash = hash_combine(hash, IsA(condition, OpExpr) ? ((const OpExpr *) condition)->opno
														 : nodeTag(condition));
	return hash;
}

static HwcShape *
shape_with(uint32 hash)
{
	static HwcShape shapes[NUM_SHAPES];
	HwcShape *shape = &shapes[murmurhash32(hash) % NUM_SHAPES];

	if (shape->hash != hash)
		*shape = (HwcShape){.hash = hash};
	return shape;
}

HwcShape *
hwc_shape_to_plan_again(Query *query, int options)
{
	const RangeTblEntry *first = query->rtable ? linitial(query->rtable) : NULL;
	bool looks_for_cache = hwc_cache_enabled && !hwc_force;
	HwcQuerySurvey survey;

	if (!hwc_replan_enabled || (options & (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL)) ||
		(query->commandType != CMD_SELECT && query->commandType != CMD_INSERT))
		return NULL;
	if (list_length(query->rtable) < 2 && !query->hasSubLinks && !needs_order(query) &&
		(first == NULL || first->rtekind == RTE_RELATION))
		return first && looks_for_cache && query->commandType == CMD_SELECT
				   ? shape_with(hash_of_outline(query, first->relid))
				   : NULL;

	survey = hwc_survey_query(query);
	if (!survey.any_large || !(hwc_has_choice_of_joins(&survey) || looks_for_cache))
		return NULL;
	return shape_with(survey.hash);
}
