/*
 * sources.h
 *	  A plan node's expression in terms of the columns of tables.
 */
#ifndef HWC_MODEL_SOURCES_H
#define HWC_MODEL_SOURCES_H

#include "nodes/plannodes.h"

/*
 * Returns a copy whose Vars all name user columns of tables in the statement's range table.  It is
 * NULL if the expression needs more than those to be evaluated, or calls a volatile function.
 */
extern Node *hwc_in_terms_of_tables(const PlannedStmt *statement, const Plan *plan, Node *expr);

#endif
