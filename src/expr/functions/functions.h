/*
 * functions.h
 *	  Kernels that stand in for core's strict functions, found by function OID.
 *
 * A kernel computes a function for a whole batch.  It neither raises an error nor has an effect.
 * What it cannot answer exactly as core would, it declines, and core's function gets those rows.
 * Results belong to the call's scratch.
 */
#ifndef HWC_EXPR_FUNCTIONS_FUNCTIONS_H
#define HWC_EXPR_FUNCTIONS_FUNCTIONS_H

#include "fmgr.h"

#include "vector/batch.h"

#define HWC_MAX_KERNEL_ARGS 3

/* One call of a kernel: n rows of arguments, and room for n results. */
typedef struct HwcCall
{
	int n;
	int variant; /* from the kernel's table entry */
	HwcColumn *args[HWC_MAX_KERNEL_ARGS];
	bool constant[HWC_MAX_KERNEL_ARGS]; /* is the argument the same in every row? */
	int16 arg_lengths[HWC_MAX_KERNEL_ARGS];
	int16 result_length;
	HwcScratch *scratch;

	/* The caller allocates the values, and sets NULL in the rows where any argument is NULL. */
	HwcColumn *result;
	bool owns_nulls; /* false while result->nulls may be an argument's array */

	FunctionCallInfo function; /* core's function, with the collation */
	void **state;			   /* the kernel's own; NULL at first, and kept for the query */

	/* The rows that the kernel declined with hwc_leave_to_core() */
	HwcRowNumber *left;
	int nleft;
} HwcCall;

/*
 * A kernel returns false to decline the whole batch, as it must where core would raise an error.
 * In rows whose result is NULL the arguments hold arbitrary values, so pointers are not valid.
 */
typedef bool (*HwcKernel)(HwcCall *call);

/*
 * HWC_NEVER_RAISES promises that core's function raises no error, even though it is not marked
 * leakproof.  Damaged data and running out of memory or stack do not count.
 */
#define HWC_NEVER_RAISES 0x01
#define HWC_BYTEWISE 0x02		/* the kernel needs a deterministic collation */
#define HWC_OFTEN_DECLINES 0x04 /* core is called often, so memoize its results */

typedef struct HwcFunction
{
	Oid oid;
	HwcKernel kernel; /* may be NULL if there is a "coarsen" */
	int variant;
	int flags;

	/*
	 * Optional, for memoizing.  Returns the first argument without the detail that cannot affect
	 * the result, so that more rows share a key.  If it returns NULL, the batch is not memoized.
	 */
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

/* Such a table of the comparisons that the types' descriptors name.  It is never freed. */
extern const HwcFunction *hwc_make_comparison_functions(void);

/* The kernel for comparisons of signed integers.  Its variant is an HwcComparison. */
extern bool hwc_compare_signed(HwcCall *call);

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

/* Declares that the integers in the result are numerics with "scale" digits after the point. */
extern void hwc_result_is_decimal(HwcCall *call, int scale);

/* NULL if the function has no kernel under this collation. */
extern const HwcFunction *hwc_function_lookup(Oid function, Oid collation);

/* Can this call neither raise an error nor have an effect, whatever its arguments hold? */
extern bool hwc_function_is_harmless(Oid function, Oid collation, List *args);

/* Raises core's error unless the role may execute the function. */
extern void hwc_function_check_rights(Oid function, Oid role);

#endif
