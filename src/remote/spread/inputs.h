/*
 * inputs.h
 *	  What a plan keeps of the shuffles that go before a query.
 *
 * Expressions keep the Vars of the partitioned tables until hwc_query_over_inputs(), except in the
 * queries on the shards' own tables.
 */
#ifndef HWC_REMOTE_SPREAD_INPUTS_H
#define HWC_REMOTE_SPREAD_INPUTS_H

#include "cost/network.h"
#include "remote/fdw/query.h"

typedef enum HwcMovement
{
	HWC_ROWS_STAY,
	HWC_ROWS_EXCHANGED,
	HWC_ROWS_BROADCAST
} HwcMovement;

typedef struct HwcSpreadInput
{
	List *columns; /* what its outputs are to the query that reads it */

	/* A query on tables for each server, or one over "inputs" for all.  NIL if it is local. */
	List *servers; /* OidList */
	List *queries; /* packed HwcRemoteQuerys */
	List *inputs;  /* packed HwcSpreadInputs */

	/* The rest is as in HwcShuffleInput. */
	HwcMovement movement;
	List *keys;
	bool may_copy;
	bool may_filter;
	double rows;
} HwcSpreadInput;

/*
 * The "spread" of a member's query.  Only the first member has more than its position.  The plan of
 * the n-th local input, counted depth first, is the outer plan of the n-th member.
 */
typedef struct HwcSpreadPlan
{
	int position;
	List *servers; /* of the members */
	List *inputs;  /* packed HwcSpreadInputs */
	HwcNetworkWork network;
} HwcSpreadPlan;

extern const HwcPlanField hwc_spread_input_fields[];
extern const HwcPlanField hwc_spread_plan_fields[];

extern HwcSpreadInput hwc_spread_input_of(const List *packed);
extern HwcSpreadPlan hwc_spread_plan_of(const HwcRemoteQuery *query);

/* The position of an expression among an input's columns, from 0, or -1 */
extern int hwc_column_position(List *columns, const Expr *expr);

/* Adds the expression if it is not among them. */
extern List *hwc_columns_with(List *columns, Expr *expr);

/*
 * The aggregates whose results for parts of a group can be merged into this one's, or NIL.  The
 * parts of one with DISTINCT must have no value in common.
 */
extern List *hwc_parts_of_aggregate(const Aggref *aggregate);

/* The query with Vars that number the inputs and their columns, and that merges such parts */
extern HwcRemoteQuery hwc_query_over_inputs(HwcRemoteQuery query, List *inputs);

#endif
