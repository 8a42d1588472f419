/*
 * derivation.h
 *	  Which expressions have results that are worth caching like a column.
 */
#ifndef HWC_CACHE_DERIVATION_H
#define HWC_CACHE_DERIVATION_H

#include "nodes/primnodes.h"

/* A chain of costly immutable calls on one column, such as (doc->>'price')::numeric */
typedef struct HwcDerivation
{
	Var *column;
	char *definition; /* of the calls; equal only if the results are */
	double row_ns;	  /* about what they take */
	double gained_ns; /* how much longer they take in core, at least */
} HwcDerivation;

/* False for any other expression, which is found out quickly. */
extern bool hwc_find_derivation(Expr *expr, HwcDerivation *derivation);

#endif
