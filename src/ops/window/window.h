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

/* The operator's items in custom_private */
typedef enum HwcWindowPrivate
{
	HWC_WINDOW_OPERATORS,	   /* OidList: the keys' equality operators */
	HWC_WINDOW_COLLATIONS,	   /* OidList */
	HWC_WINDOW_PARTITION_KEYS, /* Integer: how many of the keys are not ORDER BY's */
	HWC_WINDOW_FRAME,		   /* Integer: FRAMEOPTION_ flags */
	HWC_WINDOW_HARMLESS,	   /* Boolean: may it work ahead of a lazy parent? */
	HWC_WINDOW_IN_RANGE,	   /* OidList: for RANGE offsets, two functions and their collation */
	HWC_WINDOW_ASCENDING,	   /* Boolean: and their key's order */
	HWC_WINDOW_NULLS_FIRST	   /* Boolean */
} HwcWindowPrivate;

/* And in custom_exprs */
typedef enum HwcWindowExprs
{
	HWC_WINDOW_KEYS,		 /* List of Var */
	HWC_WINDOW_START_OFFSET, /* Const, or NULL */
	HWC_WINDOW_END_OFFSET,
	HWC_WINDOW_RUN_CONDITION /* List; NIL in the top window, where it is part of the filter */
} HwcWindowExprs;

extern const HwcNodeMethods hwc_window_methods;

static inline bool
hwc_frame_is_partition(int frame, bool is_ordered)
{
	return (frame & FRAMEOPTION_START_UNBOUNDED_PRECEDING) &&
		   ((frame & FRAMEOPTION_END_UNBOUNDED_FOLLOWING) ||
			(!is_ordered && !(frame & FRAMEOPTION_ROWS) && (frame & FRAMEOPTION_END_CURRENT_ROW)));
}

/* Is this one of core's own window functions, with constants where HwcWindow needs them? */
extern bool hwc_window_function_is_supported(Oid function, List *args);

#endif
