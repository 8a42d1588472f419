/*
 * picker.h
 *	  Finds the first rows for each of some outer rows, which it calls their "owners".
 */
#ifndef HWC_OPS_LATERAL_PICKER_H
#define HWC_OPS_LATERAL_PICKER_H

#include "ops/lateral/lateral.h"

typedef struct HwcPicker HwcPicker;

/* Rows that have been picked, in the order of their owners. */
typedef struct HwcPicked
{
	int nrows;
	HwcRowNumber owners[HWC_BATCH_ROWS];
	HwcColumn *columns; /* the source's; only the wanted ones are set */
} HwcPicked;

/* It lives in the current memory context, and uses the node's statistics. */
extern HwcPicker *hwc_picker_create(HwcNode *node, const HwcPickerPlan *plan, PlanState *source,
									int eflags);

/*
 * One pass over the table can serve the owners of many batches.  If this returns true, the caller
 * may announce those batches, for as long as that returns true, and must then settle.  It starts on
 * just those before it calls this again, which it does before any other batch.
 */
extern bool hwc_picker_wants_owners(HwcPicker *picker, bool eager);
extern bool hwc_picker_announce(HwcPicker *picker, const HwcBatch *owners);
extern void hwc_picker_settle(HwcPicker *picker);

/* A quarter of the node's memory is the caller's, for the rows that it has announced. */
#define HWC_ANNOUNCED_SHARE 4

/*
 * Starts on rows "first" to "end" - 1 of a batch with a flat column for each of the plan's
 * parameters, which must stay valid.  Without a batch, there is one owner: the parameters as they
 * are.
 */
extern void hwc_picker_start(HwcPicker *picker, const HwcBatch *owners, int first, int end);

/*
 * The next rows, which are valid until the next call; or NULL.  With "pads", an owner without rows
 * gets one of NULLs.
 */
extern const HwcPicked *hwc_picker_next(HwcPicker *picker, const Bitmapset *wanted, bool pads);

/* The same for the only owner, a row at a time. */
extern TupleTableSlot *hwc_picker_next_row(HwcPicker *picker);

/* For the node's rescan.  The kept rows stay unless the source's parameters have changed. */
extern void hwc_picker_rescan(HwcPicker *picker);
extern void hwc_picker_end(HwcPicker *picker);

/* explain.c */
extern void hwc_explain_picker(HwcNode *node, const HwcPickerPlan *plan, List *ancestors,
							   struct ExplainState *es);
extern void hwc_explain_picking(HwcNode *node, const HwcNodeStats *stats, struct ExplainState *es);

#endif
