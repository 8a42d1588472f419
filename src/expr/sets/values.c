/*
 * values.c
 *	  The kernel for VALUES, whose arguments are its items, row after row.
 */
#include "postgres.h"

#include "expr/sets/set_call.h"

static bool
start_rows(HwcSetCall *call)
{
	*(int *) call->state = 0;
	return true;
}

static int
read_rows(HwcSetCall *call, int at, int most)
{
	int *next = call->state;
	int n;

	for (n = 0; n < most && *next < call->nargs; n++)
		for (int c = 0; c < call->desc->natts; c++)
		{
			const NullableDatum *item = &call->args[(*next)++];

			call->columns[c].values[at + n] = item->value;
			call->columns[c].nulls[at + n] = item->isnull;
		}
	return n;
}

const HwcSetKernel hwc_values_kernel = {
	.start = start_rows, .read = read_rows, .state_size = sizeof(int), .cost = HWC_SET_TRIVIAL};
