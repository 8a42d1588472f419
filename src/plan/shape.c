/*
 * shape.c
 *	  Looks at a query before it is planned, to tell whether hwc might want another plan.
 *
 * Every statement comes by here.  Most read one table and are short, so those are told apart
 * without a walk over the query.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/rel.h"

#include "plan/shape.h"
#include "settings.h"

/* With no table of this size, core's plan is good enough once its nodes adapt. */
#define MIN_PAGES 100

#define NUM_SHAPES 512

/* Of so many forms, a backend remembers that they have had to start over. */
#define NUM_FAILED_FORMS 64

typedef struct Survey
{
	bool any_large;
	uint32 hash;
} Survey;

static uint32 failed_forms[NUM_FAILED_FORMS];
static uint64 failures;

static bool
survey_tables(Node *node, Survey *survey)
{
	if (node == NULL)
		return false;
	if (IsA(node, TargetEntry))
		node = (Node *) ((TargetEntry *) node)->expr;
	survey->hash = hash_combine(survey->hash, IsA(node, Var)	  ? ((Var *) node)->varattno
											  : IsA(node, OpExpr) ? ((OpExpr *) node)->opno
																  : nodeTag(node));

	/*
	 * Half of the nodes are leaves, and a short statement would notice the walker's calls for them.
	 */
	if (IsA(node, Var) || IsA(node, Const) || IsA(node, Param) || IsA(node, RangeTblRef))
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, survey_tables, survey,
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, survey_tables, survey);

	if (((RangeTblEntry *) node)->rtekind == RTE_RELATION)
	{
		Relation table = RelationIdGetRelation(((RangeTblEntry *) node)->relid);

		if (table == NULL)
			return false;
		survey->hash = hash_combine(survey->hash, RelationGetRelid(table));
		survey->any_large |=
			hwc_force || table->rd_rel->relpages >= MIN_PAGES || table->rd_rel->relhassubclass;
		RelationClose(table);
	}
	return false;
}

static Survey
survey_query(Query *query)
{
	Survey survey = {0};

	survey_tables((Node *) query, &survey);
	return survey;
}

uint32
hwc_form_of(Query *query)
{
	return survey_query(query).hash;
}

void
hwc_avoid_risks_in(Query *query)
{
	failed_forms[failures++ % NUM_FAILED_FORMS] = hwc_form_of(query);
}

bool
hwc_avoids_risks_in(Query *query)
{
	uint32 form = failures > 0 ? hwc_form_of(query) : 0;

	for (uint64 f = 0; f < Min(failures, NUM_FAILED_FORMS); f++)
		if (failed_forms[f] == form)
			return true;
	return false;
}

/* Tells apart the forms of query on one table that an application is most likely to mix. */
static uint32
hash_of_outline(const Query *query, Oid table)
{
	const Node *condition = query->jointree->quals;
	uint32 hash = table << 8 | list_length(query->targetList) << 3 | query->hasAggs << 2 |
				  (query->sortClause != NIL) << 1 | (query->limitCount != NULL);

	hash = hash_combine(hash, query->commandType << 1 | (query->rowMarks != NIL));
	if (condition != NULL && IsA(condition, BoolExpr))
		condition = linitial(((const BoolExpr *) condition)->args);
	if (condition != NULL)
		hash = hash_combine(hash, IsA(condition, OpExpr) ? ((const OpExpr *) condition)->opno
														 : nodeTag(condition));
	return hash;
}

HwcShape *
hwc_shape_with(uint32 hash)
{
	static HwcShape shapes[NUM_SHAPES];
	HwcShape *shape = &shapes[murmurhash32(hash) % NUM_SHAPES];

	if (shape->hash != hash)
		*shape = (HwcShape){.hash = hash};
	return shape;
}

/* ON CONFLICT and a list of several rows add to the range table, but give nothing to choose. */
static bool
inserts_given_rows(const Query *query)
{
	List *sources = query->jointree->fromlist;
	const RangeTblRef *source = sources ? linitial(sources) : NULL;

	return query->commandType == CMD_INSERT && !query->hasSubLinks && query->cteList == NIL &&
		   (source == NULL || (list_length(sources) == 1 && IsA(source, RangeTblRef) &&
							   rt_fetch(source->rtindex, query->rtable)->rtekind == RTE_VALUES));
}

HwcShape *
hwc_shape_of(Query *query, int options)
{
	const RangeTblEntry *first = query->rtable ? linitial(query->rtable) : NULL;
	Survey survey;

	if (!hwc_replan_enabled || (options & (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL)))
		return NULL;
	if (list_length(query->rtable) < 2 && !query->hasSubLinks && !query->hasModifyingCTE &&
		(first == NULL || first->rtekind == RTE_RELATION))
		return first && !hwc_force && query->commandType != CMD_INSERT
				   ? hwc_shape_with(hash_of_outline(query, first->relid))
				   : NULL;
	if (inserts_given_rows(query))
		return NULL;

	survey = survey_query(query);
	return survey.any_large ? hwc_shape_with(survey.hash) : NULL;
}
