/*
 * terms.h
 *	  Finds the parts of a join's conditions that an index can search for.
 *
 * The result is an OR of ANDs of terms, which every pair that passes the conditions satisfies.
 */
#ifndef HWC_OPS_LOOP_JOIN_TERMS_H
#define HWC_OPS_LOOP_JOIN_TERMS_H

#include "nodes/primnodes.h"

typedef enum HwcSideName
{
	HWC_OUTER,
	HWC_INNER
} HwcSideName;

#define HWC_NUM_SIDES 2

/* Compares a "key" of the outer row with one of the inner row. */
typedef struct HwcJoinTerm
{
	Oid opno;
	Oid collation;
	bool is_hashed;
	HwcSideName left;
	Expr *keys[HWC_NUM_SIDES];
	bool null_passes[HWC_NUM_SIDES];
	bool nulls_are_equal;
} HwcJoinTerm;

/* A List of Lists of HwcJoinTerms, or NIL.  Keys that only core can compute need "takes_risk". */
extern List *hwc_find_arms(List *conditions, bool takes_risk);

#endif
