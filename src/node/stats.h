/*
 * stats.h
 *	  This connection's totals per operator, as hwc_stats() shows them.
 */
#ifndef HWC_NODE_STATS_H
#define HWC_NODE_STATS_H

typedef enum HwcOperatorId
{
	HWC_OP_SCAN,
	HWC_OP_JOIN,
	HWC_OP_SORT,
	HWC_OP_AGG,
	HWC_OP_REMOTE,
	HWC_OP_WINDOW,
	HWC_NUM_OPERATORS
} HwcOperatorId;

typedef struct HwcTotals
{
	int64 executions; /* plan nodes that ran; rescans and workers do not add to it */
	int64 rows;		  /* rows that they returned */
	int64 spills;	  /* times that one went to disk */
} HwcTotals;

extern HwcTotals hwc_totals[HWC_NUM_OPERATORS];

#endif
