/*
 * functions.h
 *	  Kernels that stand in for core's strict functions, found by function OID.
 */
#ifndef HWC_EXPR_FUNCTIONS_FUNCTIONS_H
#define HWC_EXPR_FUNCTIONS_FUNCTIONS_H

#include "fmgr.h"

#include "vector/batch.h"

#define HWC_MAX_KERNEL_ARGS 3

typedef struct HwcCall
{
	int n;
	int variant; /* from the kernel's table entry */
	HwcColumn *args[HWC_MAX_KERNEL_ARGS];
	bool constant[HWC_MAX_KERNEL_ARGS]; /* is the argument the same in every row? */
	int16 arg_lengths[HWC_MAX_KERNEL_ARGS];
	int16 result_length;
	HwcScratch *scratch;

	/* Comes with room for the values, and with the NULLs of all arguments. */
	HwcColumn *result;
	bool owns_nulls;

	FunctionCallInfo function; /* core's, with the collation */
	void **state;			   /* the kernel's own; NULL at first, and kept for the query */

	/* See hwc_leave_to_core() */
	HwcRowNumber *left;
	int nleft;
} HwcCall;

/*
 * Returns false to decline the batch: where core would raise an error, and for
 * unusual input.  Rows whose result is NULL hold arbitrary arguments.
 */
typedef bool (*HwcKernel)(HwcCall *call);

/*
 * HWC_NEVER_RAISES is a promise about core's function, although that is not leakproof.  It leaves
 * aside damaged data, and running out of memory or stack.
 */
#define HWC_NEVER_RAISES 0x01
#define HWC_BYTEWISE 0x02		/* the kernel needs a deterministic collation */
#define HWC_OFTEN_DECLINES 0x04 /* so core's results are worth remembering */

typedef struct HwcFunction
{
	Oid oid;
	HwcKernel kernel; /* may be NULL if there is a "coarsen" */
	int variant;
	int flags;

	/* Optional: the first argument without what the result cannot show, or NULL if unknown. */
	HwcColumn *(*coarsen)(HwcCall *call);
} HwcFunction;

#define HWC_COMPARISONS(prefix, suffix, kernel, variant, flags)                                    \
	{prefix##EQ##suffix, kernel, (variant) | HWC_EQ, flags},                                       \
		{prefix##NE##suffix, kernel, (variant) | HWC_NE, flags},                                   \
		{prefix##LT##suffix, kernel, (variant) | HWC_LT, flags},                                   \
		{prefix##LE##suffix, kernel, (variant) | HWC_LE, flags},                                   \
		{prefix##GT##suffix, kernel, (variant) | HWC_GT, flags},                                   \
	{                                                                                              \
		prefix##GE##suffix, kernel, (variant) | HWC_GE, flags                                      \
	}

/* Each ends with an entry whose oid is invalid. */
extern const HwcFunction hwc_integer_functions[];
extern const HwcFunction hwc_float_functions[];
extern const HwcFunction hwc_numeric_functions[];
extern const HwcFunction hwc_datetime_functions[];
extern const HwcFunction hwc_text_functions[];
extern const HwcFunction hwc_case_functions[];
extern const HwcFunction hwc_jsonb_functions[];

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

/* Declines one row, which then goes to core's function. */
static inline void
hwc_leave_to_core(HwcCall *call, int row)
{
	if (call->left == NULL)
		call->left = hwc_scratch_array(call->scratch, HwcRowNumber, call->n);
	call->left[call->nleft++] = (HwcRowNumber) row;
}

extern void hwc_result_set_null(HwcCall *call, int row);

/* Turns the result into a narrow decimal column with the integers that it holds. */
extern void hwc_result_is_decimal(HwcCall *call, int scale);

/* NULL if the function has no kernel under this collation. */
extern const HwcFunction *hwc_function_lookup(Oid function, Oid collation);

/* Can this call neither raise an error nor have an effect, whatever its arguments hold? */
extern bool hwc_function_is_harmless(Oid function, Oid collation, List *args);

/* Raises core's error unless the role may execute the function. */
extern void hwc_function_check_rights(Oid function, Oid role);

#endif
