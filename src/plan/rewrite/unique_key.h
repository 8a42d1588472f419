/*
 * unique_key.h
 *	  Finds columns of a table that tell all its rows apart.
 */
#ifndef HWC_PLAN_REWRITE_UNIQUE_KEY_H
#define HWC_PLAN_REWRITE_UNIQUE_KEY_H

#include "nodes/parsenodes.h"

/* Is the clause's expression a plain column of this entry of the range table? */
extern bool hwc_clause_is_column_of(const Query *query, SortGroupClause *clause, int table);

/* Those of the SortGroupClauses on which no two rows of the table are equal, or NIL. */
extern List *hwc_unique_key_among(const Query *query, List *clauses, int table);

/* If so, no index proves anything, whenever the plan was made. */
extern bool hwc_may_see_keys_twice(void);

#endif
