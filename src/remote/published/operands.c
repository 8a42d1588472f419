/*
 * operands.c
 *	  Keeps block skipping from raising an error that no row would have raised.
 *
 * In "a = 5 AND b = 100 / $1", core divides only once it finds a row with a = 5.  So an operand
 * that could raise an error, or run a subquery, skips no blocks at first.  The scan reads on,
 * and tests each block against the operand's guard.  Once a row has passed that, the operand
 * has been evaluated anyway, and can be used on the remaining blocks.
 */
#include "postgres.h"

#include "expr/stage.h"
#include "inspect/harm.h"
#include "remote/fdw/shipping.h"
#include "remote/fdw/subqueries.h"
#include "remote/published/operands.h"

typedef struct Watch
{
	HwcOperand *operand;
	const EState *estate;
	Bitmapset *parameters;
	bool harmless; /* once those have values */
	HwcStage guard;
} Watch;

List *
hwc_operands_watch(const HwcPruner *pruner, TupleDesc desc, PlanState *parent)
{
	List *watches = NIL;
	ListCell *cell;

	foreach(cell, pruner->operands)
	{
		HwcOperand *operand = lfirst(cell);
		Bitmapset *parameters = hwc_executor_parameters(operand->expr);
		bool harmless = hwc_expr_is_harmless_given(operand->expr, parameters);
		Watch *watch;

		/* The first row reaches one without a guard, and the planner has worked out a time. */
		if (operand->guard == NIL || hwc_is_local_time(operand->expr) ||
			(harmless && bms_is_empty(parameters)))
			continue;
		watch = palloc(sizeof(Watch));
		*watch = (Watch){.operand = operand,
						 .estate = parent->state,
						 .parameters = parameters,
						 .harmless = harmless};
		hwc_stage_init(&watch->guard, hwc_program_create(parent, desc, NULL, true), operand->guard,
					   NIL);
		watches = lappend(watches, watch);
	}
	return watches;
}

void
hwc_operands_hold_back(List *watches)
{
	ListCell *cell;

	foreach(cell, watches)
	{
		Watch *watch = lfirst(cell);

		hwc_stage_reset(&watch->guard);
		watch->operand->held_back =
			!watch->harmless || hwc_subquery_is_pending(watch->parameters, watch->estate);
	}
}

bool
hwc_operands_release(List *watches, HwcImageReader *reader, uint32 block,
					 const HwcColumnBytes *bytes)
{
	bool released = false;
	ListCell *cell;

	foreach(cell, watches)
	{
		Watch *watch = lfirst(cell);
		HwcRowNumber passed[HWC_BATCH_ROWS];

		/* A batch decodes only the rows that are first asked for, so each guard gets a new one. */
		if (watch->operand->held_back &&
			hwc_stage_select(&watch->guard, hwc_image_read_block(reader, block, bytes), false,
							 passed) > 0)
		{
			watch->operand->held_back = false;
			released = true;
		}
	}
	return released;
}
