/*
 * scarcity.h
 *	  What a plan would take if every estimate that rests on a guess were far too high.
 */
#ifndef HWC_MODEL_SCARCITY_H
#define HWC_MODEL_SCARCITY_H

#include "model/predict.h"

typedef struct HwcScarcity
{
	const PlannedStmt *statement;
	int nnodes;
	double *shares;		/* by plan_node_id: the part of the estimated rows that is left */
	double *most_calls; /* by plan_id - 1 */
	Bitmapset *initplan_params;
	bool may_be_empty;		  /* do the statistics suggest that the input of a join has no rows? */
	bool has_guarded_subplan; /* is one in an arm of a CASE, COALESCE, AND or OR? */
} HwcScarcity;

/* Looks at core's plan, before any node of it has been replaced. */
extern HwcScarcity *hwc_find_scarcity(const PlannedStmt *statement);

/* The nanoseconds of that plan with so few rows, whether its nodes have been replaced or not. */
extern double hwc_predict_scarce(PlannedStmt *statement, const HwcScarcity *scarcity,
								 HwcCacheView cache);

/* Runs the predictor over its statement with so few rows. */
extern void hwc_walk_scarce(HwcPredictor *predictor, const HwcScarcity *scarcity);

#endif
