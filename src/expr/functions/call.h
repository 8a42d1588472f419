/*
 * call.h
 *	  What a function's kernel is given, and how it delivers its result.
 */
#ifndef HWC_EXPR_FUNCTIONS_CALL_H
#define HWC_EXPR_FUNCTIONS_CALL_H

#include "fmgr.h"

#include "vector/batch.h"

#define HWC_MAX_KERNEL_ARGS 4

/* One call of a kernel: n rows of arguments, and room for n results. */
typedef struct HwcCall
{
	int n;
	int nargs;
	int variant; /* from the kernel's table entry */
	HwcColumn *args[HWC_MAX_KERNEL_ARGS];
	bool constant[HWC_MAX_KERNEL_ARGS]; /* is the argument the same in every row? */
	int16 arg_lengths[HWC_MAX_KERNEL_ARGS];
	HwcColumn **all_args; /* for a variadic function, which may have more */
	int16 result_length;
	HwcScratch *scratch;

	/*
	 * The caller allocates the values, and sets NULL where a strict function has a NULL argument.
	 */
	HwcColumn *result;
	bool owns_nulls; /* false while result->nulls may be an argument's array */

	FunctionCallInfo function; /* core's function, with the collation; NULL for a construct */
	void **state;			   /* the kernel's own; NULL at first, and kept for the query */

	/* The rows that the kernel declined with hwc_leave_to_core() */
	HwcRowNumber *left;
	int nleft;
} HwcCall;

static inline int64 *
hwc_arg_ints(const HwcCall *call, int arg)
{
	return (int64 *) call->args[arg]->values;
}

static inline int64 *
hwc_result_ints(const HwcCall *call)
{
	return (int64 *) call->result->values;
}

/*
 * For a kernel that skips NULL rows, whose stray values could make a later one decline the batch.
 */
static inline void
hwc_result_clear(const HwcCall *call)
{
	memset(call->result->values, 0, sizeof(Datum) * call->n);
}

/* Declines one row, which then goes to core's function. */
static inline void
hwc_leave_to_core(HwcCall *call, int row)
{
	if (call->left == NULL)
		call->left = hwc_scratch_array(call->scratch, HwcRowNumber, call->n);
	call->left[call->nleft++] = (HwcRowNumber) row;
}

extern void hwc_result_set_null(HwcCall *call, int row);

/* For a comparison, whose variant is an HwcComparison.  Each sign is that of a difference. */
extern void hwc_result_from_signs(HwcCall *call, const int64 *signs);

/* Declares that the integers in the result are numerics with "scale" digits after the point. */
extern void hwc_result_is_decimal(HwcCall *call, int scale);

#endif
