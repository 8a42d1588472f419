/*
 * mark.h
 *	  What a plan tells the executor's hooks about its statement.
 */
#ifndef HWC_ADMIN_STATEMENTS_MARK_H
#define HWC_ADMIN_STATEMENTS_MARK_H

#include "nodes/plannodes.h"

typedef enum HwcSide
{
	HWC_SIDE_HWC,
	HWC_SIDE_SAMPLE,  /* stock's plan, because of hwc.sample_stock */
	HWC_SIDE_WITHHELD /* stock's plan, for any other reason */
} HwcSide;

typedef struct HwcMark
{
	int64 id; /* 0 if it was not computed, and the plan has to be made again for that */
	HwcSide side;
	bool is_counted;
	int reason; /* a number from reason.h */
} HwcMark;

extern void hwc_mark_plan(PlannedStmt *statement, HwcMark mark);

/* False if the plan has none. */
extern bool hwc_read_mark(const PlannedStmt *statement, HwcMark *mark);

/* Drops this connection's cached plans with the same id and side. */
extern void hwc_drop_marked_plans(HwcMark mark);

#endif
