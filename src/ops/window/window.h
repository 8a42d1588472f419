/*
 * window.h
 *	  HwcWindow, which replaces WindowAgg.
 *
 * Its window functions stand in the plan as Aggrefs, since EXPLAIN can show a
 * WindowFunc only below core's node.
 */
#ifndef HWC_OPS_WINDOW_WINDOW_H
#define HWC_OPS_WINDOW_WINDOW_H

#include "node/node.h"

/* How a RANGE frame's offsets are compared with its one ordering key */
typedef struct HwcRangePlan
{
	Oid start_function; /* in_range functions */
	Oid end_function;
	Oid collation;
	bool ascending;
	bool nulls_first;
} HwcRangePlan;

typedef struct HwcWindowPlan
{
	List *keys; /* Vars: PARTITION BY's, then ORDER BY's */
	int npartition_keys;
	List *operators;	 /* OidList: the keys' equality operators */
	List *collations;	 /* OidList */
	int frame;			 /* FRAMEOPTION_ flags */
	Const *start_offset; /* or NULL */
	Const *end_offset;	 /* or NULL */
	HwcRangePlan range;
	List *run_condition; /* NIL in the top window, where it is part of the filter */
	bool harmless;		 /* may it work ahead of a lazy parent? */
} HwcWindowPlan;

static inline const HwcWindowPlan *
hwc_window_plan(const HwcNode *node)
{
	return node->data;
}

extern const HwcOperator hwc_window_operator;
extern const HwcNodeMethods hwc_window_methods;

/* plan.c.  Do its results depend on the order in which rows happen to come, as row_number() OVER ()
 * does? */
extern bool hwc_window_shows_row_order(WindowAgg *window);

/* divide.c */
extern Plan *hwc_divide_window(Plan *plan, const struct HwcSplit *split,
							   struct HwcDivision *division);

/* cost.c */
extern void hwc_predict_core_window(struct HwcWork *work);
extern void hwc_predict_window(struct HwcWork *work);

static inline bool
hwc_frame_is_partition(int frame, bool is_ordered)
{
	return (frame & FRAMEOPTION_START_UNBOUNDED_PRECEDING) && !(frame & FRAMEOPTION_EXCLUSION) &&
		   ((frame & FRAMEOPTION_END_UNBOUNDED_FOLLOWING) ||
			(!is_ordered && !(frame & FRAMEOPTION_ROWS) && (frame & FRAMEOPTION_END_CURRENT_ROW)));
}

/* Is this one of core's own window functions, with constants where HwcWindow needs them? */
extern bool hwc_window_function_is_supported(Oid function, List *args);

#endif
