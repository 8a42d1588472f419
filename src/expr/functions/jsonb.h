/*
 * jsonb.h
 *	  jsonb's subscripts, as the call that they stand for.
 */
#ifndef HWC_EXPR_FUNCTIONS_JSONB_H
#define HWC_EXPR_FUNCTIONS_JSONB_H

#include "nodes/primnodes.h"

/*
 * doc['a'][0] gives the same as jsonb_extract_path(doc, 'a', '0').  Returns those two arguments, or
 * NIL unless the expression is such a one with constants.
 */
extern List *hwc_jsonb_subscripts_as_path(const Expr *expr);

#endif
