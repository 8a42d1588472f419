/*
 * state.h
 *	  What the picker's files share.
 *
 * A picker serves its owners in one of these ways:
 *
 *	 look-ups		core's plan, once for each owner
 *	 a batch		one search of an index for all owners, whose rows are then sorted
 *	 a pass			the same with the source's rows that may have the keys of many more owners
 *	 kept rows		all of the source's rows, sorted once
 *
 * The last three fill a store, which is then searched for each owner.  The picker turns to the last
 * way once the others have cost, beyond what searches would have, as much as keeping the rows does.
 */
#ifndef HWC_OPS_LATERAL_STATE_H
#define HWC_OPS_LATERAL_STATE_H

#include "machine/clock.h"
#include "node/input.h"
#include "ops/lateral/picker.h"
#include "store/keyed/keyed_rows.h"

/* The sums in HwcNodeStats.  The first three count owners. */
enum
{
	HWC_PICKED_BY_LOOK_UP,
	HWC_PICKED_BY_PASS,
	HWC_PICKED_FROM_KEPT,
	HWC_PICKER_KEPT_ROWS
};

/* What an equality or a bound compares a column with. */
typedef struct HwcPickerOperand
{
	int column;
	HwcComparison how; /* with the column on the left */
	int parameter;	   /* the owners' column that it is, or -1 */
	ExprState *expr;
	HwcStorage type;
} HwcPickerOperand;

struct HwcPicker
{
	HwcNode *node;
	const HwcPickerPlan *plan;
	Oid role; /* that started the executor */
	int eflags;
	int ncolumns;
	HwcStorage *types;
	ExprContext *econtext;
	TupleTableSlot *slot; /* for a row of a store */
	ExprState *others;

	int nkeys;
	int noperands;
	HwcPickerOperand *operands; /* the equalities', and then the bounds' */

	PlanState *look_up;
	Bitmapset *varying; /* the plan's parameters */
	int64 look_ups;

	/* These are made on demand. */
	HwcNode *batch_look_up;
	HwcKeyedRows *by_owner; /* for its rows */
	HwcKeyedRows *by_key;	/* for the source's */

	HwcInput source;
	bool is_kept;
	bool has_served;
	double wasted_ns; /* by not having kept the rows */
	double keeping_ns;
	double search_ns;
	double batch_ns; /* what look-ups in batches have taken */
	int64 batch_owners;
	double rows_per_owner; /* that the last batch or pass found */
	double pass_ns;		   /* what the last pass took, or the first should */

	/* The owners that a pass is for */
	int most_announced;
	int nannounced;
	uint64 *bloom; /* of their codes; made on demand */
	uint32 bloom_words;
	bool has_announced_rows; /* does "by_key" have all of theirs? */

	/* The current owners */
	const HwcBatch *owners;
	int first;
	int end;
	HwcColumn *values;	 /* of the operands, from the first owner on */
	HwcKeyedRows *store; /* NULL for look-ups */
	HwcKeyedBatch sought;
	HwcScratch owner_memory;

	int owner;
	bool is_open;  /* has its search or look-up begun? */
	int64 npicked; /* for it */
	int timing;	   /* how many look-ups its own stands for */

	HwcPicked picked;
	HwcScratch scratch;
};

/* ways.c */
extern void hwc_picker_init_ways(HwcPicker *picker);

/* Chooses the way for the current owners, and sets "store" and "sought". */
extern void hwc_picker_choose_way(HwcPicker *picker);

/* A wait for the disk or the processor is no reason to read the whole table, so it is left out. */
static inline int64
hwc_picker_clock(void)
{
	return hwc_read_clock(CLOCK_THREAD_CPUTIME_ID);
}

/* Gives the executor's parameters this owner's values. */
static inline void
hwc_picker_set_parameters(HwcPicker *picker, int owner)
{
	ListCell *cell;

	if (picker->owners == NULL)
		return;
	foreach(cell, picker->plan->parameters)
	{
		const HwcColumn *column = &picker->owners->columns[foreach_current_index(cell)];
		ParamExecData *parameter = &picker->econtext->ecxt_param_exec_vals[lfirst_int(cell)];

		parameter->value = column->values[owner];
		parameter->isnull = hwc_is_null(column, owner);
	}
}

#endif
