/*
 * shape.h
 *	  What can be told of a query before it is planned.
 */
#ifndef HWC_PLAN_SHAPE_H
#define HWC_PLAN_SHAPE_H

#include "nodes/parsenodes.h"

/* What a backend remembers of the queries that differ only in their constants. */
typedef struct HwcShape
{
	uint32 hash;
	int cheap_plans;   /* in a row, up to the last */
	int64 planning_ns; /* the least that core has taken; 0 before the first */
} HwcShape;

/* NULL unless other plans of the query might be worth a look. */
extern HwcShape *hwc_shape_to_plan_again(Query *query, int options);

typedef struct HwcQuerySurvey
{
	int tables;
	bool any_large;
	bool any_ordered; /* might an index be read whole, just for its order? */
	uint32 hash;	  /* of all but the constants */
} HwcQuerySurvey;

extern HwcQuerySurvey hwc_survey_query(Query *query);

/* If not, only the cache can make another plan better. */
static inline bool
hwc_has_choice_of_joins(const HwcQuerySurvey *survey)
{
	return survey->tables > 1 || survey->any_ordered;
}

/* Would planning it a second time call a user's function, or ask a foreign server? */
extern bool hwc_planning_could_be_noticed(Query *query);

#endif
