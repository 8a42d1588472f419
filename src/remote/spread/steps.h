/*
 * steps.h
 *	  What the members of a running plan share.  It lives in the executor's memory.
 *
 * A query over inputs is a step, which has one shuffle for those of its inputs that move.
 */
#ifndef HWC_REMOTE_SPREAD_STEPS_H
#define HWC_REMOTE_SPREAD_STEPS_H

#include "remote/exchange/coordinator.h"
#include "remote/fdw/scan.h"
#include "remote/spread/inputs.h"

#define HWC_MAX_STEP_INPUTS 2

/* A query that makes the rows of an input on one server */
typedef struct HwcStepSource
{
	Oid server;
	HwcRemoteQuery query;
	bool types_known; /* see declared.h */
	List *converted;
} HwcStepSource;

typedef struct HwcStepInput
{
	HwcSpreadInput plan;
	TupleDesc desc;
	List *sources;
	struct HwcSpreadStep *step; /* whose inputs the sources read, if they read no tables */
	int carrier;				/* of a local input: the member whose outer plan makes it */
} HwcStepInput;

typedef struct HwcSpreadStep
{
	int ninputs;
	HwcStepInput inputs[HWC_MAX_STEP_INPUTS];
	List *participants; /* OidList */
	HwcShuffle *shuffle;
} HwcSpreadStep;

typedef struct HwcSpread
{
	List *members; /* HwcRemoteScans */
	Oid user;
	HwcRemoteQuery query; /* the members', over the inputs of "top" */
	HwcSpreadStep *top;
	List *steps; /* from the bottom up */
	int nlocals;
	FdwRoutine plain; /* the callbacks of any other remote scan */
	MemoryContext work;
	bool has_run;
	bool is_current; /* are the rows those for today's parameters? */
} HwcSpread;

/* Without an "econtext", parameters are shown as $n. */
extern char *hwc_step_source_sql(const HwcStepInput *input, const HwcStepSource *source,
								 ExprContext *econtext);

/* The callback for a member.  The first one shows all steps. */
extern void hwc_spread_explain(ForeignScanState *state, ExplainState *es);

#endif
