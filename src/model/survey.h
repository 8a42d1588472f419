/*
 * survey.h
 *	  What the model found each node of a plan to be asked for, so that nodes can be judged alone.
 */
#ifndef HWC_MODEL_SURVEY_H
#define HWC_MODEL_SURVEY_H

#include "model/predict.h"

extern HwcPredictor *hwc_survey_plan(PlannedStmt *statement, HwcCacheView cache);

/* Numbers a new node that reads all rows of a surveyed one, as often as its parent did. */
extern void hwc_survey_insert(HwcPredictor *survey, Plan *plan, const Plan *child);

/* Surveys a subplan anew, as one that runs once to its end. */
extern void hwc_survey_single_run(HwcPredictor *survey, Plan *plan);

/* The same for a new plan, whose nodes it numbers first. */
extern void hwc_survey_new_plan(HwcPredictor *survey, Plan *plan);

/* Gives the statement another executor parameter, and returns its number. */
extern int hwc_survey_new_parameter(HwcPredictor *survey, Oid type);

/* The nanoseconds of a surveyed node, with all below it. */
extern double hwc_surveyed_ns(const HwcPredictor *survey, const Plan *plan);

extern double hwc_surveyed_loops(const HwcPredictor *survey, const Plan *plan);

/* The rows that it is asked for, in all loops and processes. */
extern double hwc_surveyed_rows(const HwcPredictor *survey, const Plan *plan);

/* Does the node run repeatedly, on rows that may be too few to repay a restart of hwc's? */
extern bool hwc_loops_may_be_brief(const HwcPredictor *survey, const Plan *plan);

/*
 * Is it a scan whose parent copies tuples whole, and whose filter may pass far more than estimated?
 */
extern bool hwc_guesses_whole_tuples(const HwcPredictor *survey, const Plan *plan);

/* Does storing so many rows in core take longer than setting up a few of hwc's nodes? */
extern bool hwc_rows_repay_setup(double rows);

/* The nanoseconds that a node would take in a surveyed one's place, down to the given inputs. */
extern double hwc_predict_in_place(HwcPredictor *survey, Plan *plan, List *inputs,
								   bool feeds_batches);

/*
 * The same for a whole tree with the subplans that it calls, but not its initplans.  If there are
 * workers, it is run by them and the leader.
 */
extern double hwc_predict_tree(const HwcPredictor *survey, Plan *plan, const Plan *surveyed,
							   int workers);

#endif
