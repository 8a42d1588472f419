/*
 * set_call.h
 *	  Calls of set-returning functions, and VALUES lists, whose rows are read into columns.
 *
 * A call is started with one row's arguments, and its set is then read in pieces of any length.  As
 * with other functions, a kernel neither raises an error nor has an effect: it declines the
 * arguments for which core might, and core's function then gets them.
 */
#ifndef HWC_EXPR_SETS_SET_CALL_H
#define HWC_EXPR_SETS_SET_CALL_H

#include "nodes/execnodes.h"

#include "vector/column.h"

typedef struct HwcSetCall HwcSetCall;

/* What it takes to compute a set again, beside finding it among the earlier ones. */
typedef enum HwcSetCost
{
	HWC_SET_TRIVIAL,
	HWC_SET_CHEAP, /* about as much */
	HWC_SET_DEAR
} HwcSetCost;

typedef struct HwcSetKernel
{
	Oid oid;

	/* Returns false to decline.  A function's arguments are not NULL. */
	bool (*start)(HwcSetCall *call);

	/* Writes up to "most" rows from position "at" on.  Fewer mean that the set has ended. */
	int (*read)(HwcSetCall *call, int at, int most);

	Size state_size;
	int ncolumns; /* of a function's result */
	HwcSetCost cost;
	bool copies; /* do its rows take memory in "results"? */
	int variant;
} HwcSetKernel;

struct HwcSetCall
{
	const HwcSetKernel *kernel; /* or NULL */
	void *state;				/* the kernel's */
	struct HwcCoreSet *core;	/* NULL for VALUES */
	const HwcSetKernel *reader; /* of the set that has been started; NULL at its end */

	/* The constant arguments are filled in.  The owner sets the others, called inputs. */
	int nargs;
	NullableDatum *args;
	List *inputs;
	int *input_positions;

	TupleDesc desc;
	HwcStorage *types;

	/* Set by the owner.  The columns are flat, and their NULL flags have been cleared. */
	HwcColumn *columns;
	const bool *is_wanted; /* by column: the others may get any value */
	HwcScratch *held;	   /* lasts until the set has ended and its rows have been used */
	HwcScratch *results;   /* lasts until the rows have been used */
};

/*
 * A "source" is a RangeTblFunction for a call in FROM, a FuncExpr for one in a target list, or a
 * List of the rows of VALUES.
 */
extern const HwcSetKernel *hwc_set_kernel(Node *source);
extern List *hwc_set_inputs(Node *source);

/* NULL for a call in FROM of a named row type, whose columns may change after planning. */
extern TupleDesc hwc_set_columns(Node *source);

/* Checks the right to call the function. */
extern HwcSetCall *hwc_set_call_create(Node *source, EState *estate);

/* If "speculative", returns false unless a kernel takes the arguments and none is TOASTed. */
extern bool hwc_set_call_start(HwcSetCall *call, bool speculative);

/* Abandons the set, if one is being read. */
extern void hwc_set_call_stop(HwcSetCall *call);

/* See HwcSetKernel. */
static inline int
hwc_set_call_read(HwcSetCall *call, int at, int most)
{
	int n = call->reader ? call->reader->read(call, at, most) : 0;

	if (n < most)
		call->reader = NULL;
	return n;
}

/* For kernels: the first argument with a full header, aligned, and valid as long as "held". */
extern void *hwc_set_call_varlena(HwcSetCall *call);

/* Each table ends with an entry whose oid is invalid. */
extern const HwcSetKernel hwc_series_kernels[];
extern const HwcSetKernel hwc_array_set_kernels[];
extern const HwcSetKernel hwc_jsonb_set_kernels[];
extern const HwcSetKernel hwc_values_kernel;

/* core.c.  Calls the function itself, as a Function Scan or a ProjectSet would. */
extern void hwc_core_set_init(HwcSetCall *call, FuncExpr *function, bool is_in_from,
							  EState *estate);
extern void hwc_core_set_start(HwcSetCall *call);
extern void hwc_core_set_stop(HwcSetCall *call);

#endif
