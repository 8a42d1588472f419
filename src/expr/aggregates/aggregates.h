/*
 * aggregates.h
 *	  Aggregate functions over batches.
 *
 * A "transition" is one running state per group, which several aggregates may
 * share, as sum(x) and avg(x) do.  Common ones have a kernel that keeps a state of
 * its own and updates it a batch at a time.  The rest call the aggregate's own
 * functions.  Either way the state can be exported as core's transition value, so
 * that core's final, serial and combine functions all apply.
 */
#ifndef HWC_EXPR_AGGREGATES_AGGREGATES_H
#define HWC_EXPR_AGGREGATES_AGGREGATES_H

#include "nodes/execnodes.h"
#include "utils/memutils.h"

#include "vector/batch.h"

/*
 * Results and states of unknown size are made in portions of about this much.  With
 * larger ones, malloc would return the memory to the system after each.
 */
#define HWC_AGG_PORTION_BYTES ((Size) 64 << 10)

/* States that take more than this in all are fetched so many rows before they are needed. */
#define HWC_AGG_CACHED_BYTES ((Size) 512 << 10)
#define HWC_AGG_LOOKAHEAD 24

/*
 * Where the baseline CPU has a fused multiply-add, core's compiler may have used it.  That rounds
 * differently, so a kernel cannot be sure to match core's last digits.
 */
#ifdef __FP_FAST_FMA
#define HWC_CORE_MAY_FUSE true
#else
#define HWC_CORE_MAY_FUSE false
#endif

/*
 * A batch divided into far fewer parts than rows, each of one group, so that it can be summed by
 * part before the states are updated.  A part is a run of rows, or else all rows of one of a few
 * groups.
 */
typedef struct HwcAggParts
{
	int count;
	const uint32 *groups;
	const int32 *sizes;			/* may be 0 */
	const HwcRowNumber *starts; /* of the runs, and the end of the last; NULL if there are none */
} HwcAggParts;

/* A batch of input rows, and where to find the state of each row's group. */
typedef struct HwcAggRows
{
	HwcColumn *columns;
	int n;
	const uint32 *groups; /* each row's group; NULL if there is just one */
	uint32 ngroups;
	char *states;			  /* of group 0 */
	Size stride;			  /* bytes from one group's states to the next's */
	const HwcAggParts *parts; /* optional */
	HwcScratch *scratch;
} HwcAggRows;

typedef struct HwcTransition HwcTransition;

typedef struct HwcAggKernel
{
	Size state_size; /* a state starts as zeros */
	bool order_matters;
	bool final_may_raise; /* may the aggregate's final function fail on such a state? */
	bool takes_codes;	  /* may update() be given dictionary columns? */
	void (*prepare)(HwcTransition *transition); /* optional: sets "prepared" */
	void (*update)(HwcTransition *transition, HwcAggRows *rows);

	/*
	 * Converts a state to core's transition value, in the current memory context.  A kernel that
	 * collects its values has none, and finishes only the aggregate that it was chosen for.
	 */
	NullableDatum (*export)(HwcTransition *transition, void *state, HwcScratch *scratch);

	/*
	 * Optional shortcut: computes the result of the final or serial "function" straight from the
	 * state.  If it returns false, the state is exported and the function is called.
	 */
	bool (*finish)(HwcTransition *transition, void *state, Oid function, HwcScratch *scratch,
				   NullableDatum *result);

	/*
	 * The same for the numeric results of n states that are "stride" apart, which then need not be
	 * built as numerics.  A NULL gets 0.
	 */
	bool (*finish_scaled)(const char *states, Size stride, int n, Oid function, int128 *values,
						  uint8 *scales, bool *nulls);
} HwcAggKernel;

struct HwcTransition
{
	Aggref *aggref;
	const HwcAggKernel *kernel;
	int variant;
	void *prepared; /* the kernel's own */
	Size offset;	/* of the state within a group's */
	int nargs;
	int *args;	/* input columns */
	int filter; /* input column, or -1 */

	/* The aggregate's own functions.  Those that it lacks, or that are not needed, are NULL. */
	FunctionCallInfo advance; /* the combine function in a final stage */
	FunctionCallInfo deserialize;
	FunctionCallInfo combine;
	Oid serial_function;
	bool combining;
	bool ignores_repeats; /* does a value that it has seen before leave the state as it is? */
	int text_order;		  /* an HwcTextOrder; known only for the minimum or maximum of strings */
	HwcStorage type;
	NullableDatum initial;
	struct AggStatePerTransData *description; /* for functions that ask about their aggregate */
	AggState *context;
};

/* The state of a transition without a kernel. */
typedef struct HwcCoreState
{
	Datum value;
	bool isnull;
	bool started;	/* has it been set to the aggregate's initial value? */
	bool has_value; /* while false, a strict function takes an input as the state */
} HwcCoreState;

/* How an aggregate's result comes from its transition. */
typedef struct HwcAggResult
{
	HwcTransition *transition;
	FunctionCallInfo function; /* final or serial; NULL if the state is the result */
	HwcStorage type;
	bool states_outlast; /* set by the owner: do states stay unchanged while results are used? */
} HwcAggResult;

static inline void *
hwc_agg_state(const HwcTransition *transition, const HwcAggRows *rows, uint32 group)
{
	return rows->states + group * rows->stride + transition->offset;
}

static inline void *
hwc_agg_row_state(const HwcTransition *transition, const HwcAggRows *rows, int row)
{
	return hwc_agg_state(transition, rows, rows->groups ? rows->groups[row] : 0);
}

/*
 * Runs the statement for each row i whose first argument is not NULL, in order, with its state.
 * Listing those rows first saves a branch that could not be predicted.
 */
#define HWC_FOR_EACH_VALUE(Type, transition, batch, ...)                                           \
	do                                                                                             \
	{                                                                                              \
		const uint32 *groups = (batch)->groups;                                                    \
		Size stride = (batch)->stride;                                                             \
		char *first = (batch)->states + (transition)->offset;                                      \
		HwcRowNumber room[HWC_BATCH_ROWS];                                                         \
		int npresent;                                                                              \
		const HwcRowNumber *present = hwc_agg_present_rows(transition, batch, room, &npresent);    \
		int prefetched = groups && (batch)->ngroups * stride > HWC_AGG_CACHED_BYTES                \
							 ? npresent - HWC_AGG_LOOKAHEAD                                        \
							 : 0;                                                                  \
                                                                                                   \
		for (int p = 0; p < npresent; p++)                                                         \
		{                                                                                          \
			int i = present[p];                                                                    \
			Type *state = (Type *) (first + (groups ? groups[i] * stride : 0));                    \
                                                                                                   \
			if (p < prefetched)                                                                    \
				__builtin_prefetch(first + groups[present[p + HWC_AGG_LOOKAHEAD]] * stride, 1);    \
			__VA_ARGS__;                                                                           \
		}                                                                                          \
	} while (0)

static inline Size
hwc_agg_state_bytes(const AggState *context)
{
	return MemoryContextMemAllocated(context->curaggcontext->ecxt_per_tuple_memory, true);
}

/* choose.c */
extern const HwcAggKernel *hwc_agg_kernel_for(const Aggref *aggref, int *variant);

/*
 * Does the aggregate have a kernel with a small state when it is not split?  Few final stages use
 * one.  Such a kernel passes over NULLs.
 */
extern bool hwc_agg_has_kernel(const Aggref *aggref);

/* Has it one, and can no group's result raise an error? */
extern bool hwc_agg_finishes_harmlessly(const Aggref *aggref);

/* Does it have one of the kernels that collect all values instead?  See collection.h. */
extern bool hwc_agg_collects(const Aggref *aggref);

/* Is it a built-in min() or max(), or their like? */
extern bool hwc_agg_is_extreme(const Aggref *aggref);

/* Might the result depend on the order of the rows? */
extern bool hwc_agg_order_matters(const Aggref *aggref);

/* parts.c.  Sets the rows' parts, in their scratch, if that pays. */
extern void hwc_agg_divide(HwcAggRows *rows);

/*
 * The number of each part's values that are not NULL, in the rows' scratch.  There must be parts.
 */
extern const int32 *hwc_agg_count_parts(const HwcAggRows *rows, const bool *nulls);

/*
 * Their sums.  NULL if there are no parts, or if the values are so large that one could overflow.
 */
extern const int64 *hwc_agg_sum_parts(const HwcAggRows *rows, const int64 *values,
									  const bool *nulls);

/* The rows whose first argument is not NULL.  They may be listed in "room". */
extern const HwcRowNumber *hwc_agg_present_rows(const HwcTransition *transition,
												const HwcAggRows *rows, HwcRowNumber *room,
												int *count);

/* kernels.c */
extern const HwcAggKernel hwc_count_kernel;
extern const HwcAggKernel hwc_integer_sum_kernel;
extern const HwcAggKernel hwc_float_sum_kernel;
extern const HwcAggKernel hwc_moments_kernel;

/* extremes.c */
#define HWC_EXTREME_MAXIMUM 0x01
#define HWC_EXTREME_UNSIGNED 0x02
#define HWC_EXTREME_REAL 0x04
extern const HwcAggKernel hwc_extreme_kernel;
extern const HwcAggKernel hwc_float_extreme_kernel;
extern const HwcAggKernel hwc_decimal_extreme_kernel;
extern const HwcAggKernel hwc_enum_extreme_kernel;

/* intervals.c */
extern const HwcAggKernel hwc_interval_sum_kernel;
extern const HwcAggKernel hwc_interval_extreme_kernel;

/* Does the work of the transition function of a string's min() or max(), or returns false. */
extern bool hwc_choose_string(const HwcTransition *transition, Datum *kept, Datum offered);

/* decimal.c */
#define HWC_DECIMAL_INTEGER_INPUT 0x01
#define HWC_DECIMAL_SQUARES 0x02
extern const HwcAggKernel hwc_decimal_sum_kernel;
extern const HwcAggKernel hwc_decimal_combining_kernel; /* the final stage of the above */
extern const HwcAggKernel hwc_decimal_squares_kernel;

/* collection.c and json_collection.c */
extern const HwcAggKernel hwc_string_agg_kernel;
extern const HwcAggKernel hwc_array_agg_kernel;
extern const HwcAggKernel hwc_json_agg_kernel;
extern const HwcAggKernel hwc_jsonb_agg_kernel;

/* core.c */
extern const HwcAggKernel hwc_core_kernel;

/* Lists the rows that pass the transition's filter, and returns how many. */
extern int hwc_agg_filter_rows(const HwcTransition *transition, HwcAggRows *rows,
							   HwcRowNumber *selected);

/* Calls the transition function on the arguments that are in transition->advance. */
extern void hwc_core_advance(HwcTransition *transition, HwcCoreState *state);

/* Calls one of the aggregate's functions on a first argument. */
extern NullableDatum hwc_core_call(HwcTransition *transition, FunctionCallInfo function,
								   NullableDatum argument);

/* setup.c.  Makes the AggState that aggregate functions expect as their caller, which owns the
 * states. */
extern AggState *hwc_agg_context_create(EState *estate);
extern void hwc_transition_init(HwcTransition *transition, Aggref *aggref, AggState *context);
extern void hwc_agg_result_init(HwcAggResult *result, Aggref *aggref, HwcTransition *transition);

/* Can the aggregate take its result from a transition that was set up for another? */
static inline bool
hwc_transition_serves(const HwcTransition *transition, const Aggref *aggref)
{
	return transition->aggref->aggtransno == aggref->aggtransno &&
		   (transition->kernel->export || transition->aggref->aggfnoid == aggref->aggfnoid);
}

/*
 * If the aggregate has moving functions, makes the result and its transition use them.
 * "inverse" then takes rows out of the same state.
 */
extern void hwc_agg_use_moving_functions(HwcAggResult *result, HwcTransition *inverse);

/* results.c.  The result of one group, given the start of its states. */
extern NullableDatum hwc_agg_result(const HwcAggResult *result, char *states, HwcScratch *scratch);

/* The results of n groups, whose states are "stride" apart.  Numeric ones may be scaled. */
extern HwcColumn hwc_agg_results(const HwcAggResult *result, char *states, Size stride, int n,
								 HwcScratch *scratch);

#endif
