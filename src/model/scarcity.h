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
} HwcScarcity;

/* Looks at core's plan, before any node of it has been replaced. */
extern HwcScarcity *hwc_find_scarcity(const PlannedStmt *statement);

/* Runs the predictor over its statement with so few rows. */
extern void hwc_walk_scarce(HwcPredictor *predictor, const HwcScarcity *scarcity);

#endif
