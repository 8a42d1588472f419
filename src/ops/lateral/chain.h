/*
 * chain.h
 *	  The input of a correlated aggregate, as left joins to the numbered outer rows.
 *
 * Link 0 of the chain numbers the outer rows, and each further one is a left nested loop over the
 * one before.  So every outer row gives at least one row, and those that the subquery would not
 * have had are told by a NULL.  Until hwc_chain_resolve(), a Var's varno is the link at which its
 * column enters, plus one.
 */
#ifndef HWC_OPS_LATERAL_CHAIN_H
#define HWC_OPS_LATERAL_CHAIN_H

#include "ops/replace.h"

typedef struct HwcOrderKey
{
	Expr *value;
	Oid operator;
	Oid collation;
	bool nulls_first;
} HwcOrderKey;

typedef struct HwcChain
{
	const Plan *model; /* the node whose costs and parameter sets the links get */
	List *links;
	List *parameters;  /* NestLoopParams: what the subquery's parameters stand for */
	Bitmapset *passed; /* those of them that a link sets */

	Var *row_number;
	List *guards; /* the conditions under which a row is one of the subquery's */
	List *order;  /* HwcOrderKeys: that of its rows, where the links may not keep it */
	bool has_failed;
} HwcChain;

/* Starts with the loop's outer side and parameters, and returns that side's columns. */
extern List *hwc_chain_begin(HwcChain *chain, const NestLoop *loop);

/* Adds links for a plan, which it may change, and returns the plan's outputs. */
extern List *hwc_chain_add(HwcChain *chain, Plan *plan);

/* A node's expression in the chain's terms, given the outputs of its children. */
extern Node *hwc_chain_translate(HwcChain *chain, Node *expr, List *outer, List *inner);

/* The same for its target list, as plain expressions. */
extern List *hwc_chain_outputs(HwcChain *chain, const Plan *plan, List *outer, List *inner);

/*
 * An expression for a parent of the last link.  The links then pass up the columns that it reads.
 */
extern Node *hwc_chain_resolve(HwcChain *chain, Node *expr);

#endif
