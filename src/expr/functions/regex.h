/*
 * regex.h
 *	  What the planner may assume about a regular expression.
 */
#ifndef HWC_EXPR_FUNCTIONS_REGEX_H
#define HWC_EXPR_FUNCTIONS_REGEX_H

#include "nodes/primnodes.h"

/* Is it ~ or one of its like, with a valid constant pattern that the kernel decides alone? */
extern bool hwc_regex_is_harmless(const OpExpr *op);

#endif
