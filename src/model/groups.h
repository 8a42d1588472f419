/*
 * groups.h
 *	  How many combinations of values some columns of a finished plan have, and how often.
 */
#ifndef HWC_MODEL_GROUPS_H
#define HWC_MODEL_GROUPS_H

#include "model/predict.h"

/* For the outputs of one of core's nodes, numbered from 1.  Where unknown, each row is a group. */
extern double hwc_estimate_groups(const HwcPredictor *predictor, const Plan *plan,
								  const Bitmapset *columns);

/* The rows in the largest of those groups.  Where unknown, all rows are in one. */
extern double hwc_estimate_largest_group(const HwcPredictor *predictor, const Plan *plan,
										 const Bitmapset *columns);

#endif
