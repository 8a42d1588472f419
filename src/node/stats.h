/*
 * stats.h
 *	  This connection's totals per operator, as hwc_stats() shows them.
 */
#ifndef HWC_NODE_STATS_H
#define HWC_NODE_STATS_H

/* The row for hwc_fdw, on either side of a connection */
#define HWC_REMOTE_TOTALS "remote"

/* The row for the nodes that move rows between processes */
#define HWC_EXCHANGE_TOTALS "exchange"

typedef struct HwcTotals
{
	const char *name;
	int64 executions; /* plan nodes that ran; rescans and workers do not add to it */
	int64 rows;		  /* rows that they returned */
	int64 spills;	  /* times that one went to disk */
} HwcTotals;

/* The row of this name, a string constant.  A new name gets a row after all others. */
extern HwcTotals *hwc_totals_of(const char *name);

#endif
