/*
 * totals.h
 *	  Makes the expressions with which one aggregation sums up the results of another.
 */
#ifndef HWC_OPS_AGG_TOTALS_H
#define HWC_OPS_AGG_TOTALS_H

#include "nodes/plannodes.h"

/*
 * Totals replace some functions by others, which must not change who may run the statement.  False
 * if the right to execute one of them has been granted or revoked.  A later change ends the plan.
 */
extern bool hwc_may_use_totals(PlannedStmt *statement);

/* A copy of the aggregate that takes this argument, or none, and has no FILTER or DISTINCT. */
extern Aggref *hwc_applied_to(const Aggref *model, Expr *argument);

/* For an integer or a numeric. */
extern Aggref *hwc_sum_of(Expr *value);

/* Counts rows if "value" is NULL.  The result may be declared an integer, if it is sure to fit. */
extern Aggref *hwc_count_of(Expr *value, Oid type);

extern bool hwc_is_float_sum(const Aggref *aggref);

/* Casts between bigint and numeric. */
extern Expr *hwc_as_bigint(Expr *value);
extern Expr *hwc_as_numeric(Expr *value);

extern Expr *hwc_zero_for_null(Expr *bigint);

/* The quotient of two numerics, which has the digits that avg() gives. */
extern Expr *hwc_average_of(Expr *sum, Expr *count);

#endif
