/*
 * functions.h
 *	  Kernels that stand in for core's functions, found by function OID.
 *
 * A kernel computes a function for a whole batch.  It neither raises an error nor has an effect.
 * What it cannot answer exactly as core would, it declines, and core's function gets those rows.
 * Results belong to the call's scratch.
 */
#ifndef HWC_EXPR_FUNCTIONS_FUNCTIONS_H
#define HWC_EXPR_FUNCTIONS_FUNCTIONS_H

#include "nodes/primnodes.h"

#include "expr/functions/call.h"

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
#define HWC_ONLY_SCREENS 0x08	/* core gets all but the easy rows, so plans count on no kernel */
#define HWC_NEEDS_UTF8 0x10		/* the kernel is only for databases in that encoding */

/* Where the kernel's argument is an integer with few values, it is faster to look results up. */
#define HWC_PREFERS_LOOK_UP 0x80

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

	/* Optional, for planning.  False if the kernel would decline most rows with these arguments. */
	bool (*suits)(const struct HwcFunction *entry, Oid collation, List *args);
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
extern const HwcFunction hwc_time_arithmetic_functions[];
extern const HwcFunction hwc_time_zone_functions[];
extern const HwcFunction hwc_interval_functions[];
extern const HwcFunction hwc_rounding_functions[];
extern const HwcFunction hwc_comparison_functions[];
extern const HwcFunction hwc_array_functions[];
extern const HwcFunction hwc_text_functions[];
extern const HwcFunction hwc_text_order_functions[];
extern const HwcFunction hwc_text_search_functions[];
extern const HwcFunction hwc_like_functions[];
extern const HwcFunction hwc_regex_functions[];
extern const HwcFunction hwc_case_functions[];
extern const HwcFunction hwc_jsonb_functions[];
extern const HwcFunction hwc_json_builders[];

/* Such a table of the comparisons that the types' descriptors name.  It is never freed. */
extern const HwcFunction *hwc_make_comparison_functions(void);

/* The kernel for comparisons of signed integers.  Its variant is an HwcComparison. */
extern bool hwc_compare_signed(HwcCall *call);

/* NULL if the function has no kernel under this collation. */
extern const HwcFunction *hwc_function_lookup(Oid function, Oid collation);

/*
 * The kernels of "constructs", which are expressions that a function's OID does not describe.  Each
 * returns NULL if there is none.  A kernel whose construct is not strict sets the result's NULLs.
 */
extern const HwcFunction *hwc_cast_kernel(const CoerceViaIO *cast);
extern const HwcFunction *hwc_greatest_kernel(const MinMaxExpr *choice);
extern const HwcFunction *hwc_array_search_kernel(const ScalarArrayOpExpr *search);
extern const HwcFunction *hwc_array_operator_kernel(const OpExpr *op);
extern const HwcFunction *hwc_array_subscript_kernel(const SubscriptingRef *reference);

/* For floor(x / y) and its like.  Also lists the kernel's arguments. */
extern const HwcFunction *hwc_rounded_quotient_kernel(const FuncExpr *call, List **operands);

/* Does the call have a kernel that can be expected to take most rows? */
extern bool hwc_function_has_kernel(Oid function, Oid collation, List *args);

/* Can this call neither raise an error nor have an effect, whatever its arguments hold? */
extern bool hwc_function_is_harmless(Oid function, Oid collation, List *args);

/* Raises core's error unless the role may execute the function. */
extern void hwc_function_check_rights(Oid function, Oid role);

#endif
