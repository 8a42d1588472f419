/*
 * contents.h
 *	  All that is known of one run of a query: its plan, the measurements and the predictions.
 *
 * Once made, a report depends on nothing of the executor's, and outlives it.  A node's times leave
 * its children out, and are added up over loops and processes.
 */
#ifndef HWC_PERF_REPORT_CONTENTS_H
#define HWC_PERF_REPORT_CONTENTS_H

#include "inspect/refusal.h"
#include "model/predict.h"
#include "perf/record/measure.h"

/* Why a node is run again for each row of another. */
typedef enum HwcRepetition
{
	HWC_NOT_REPEATED,
	HWC_REPEATED_SCALAR,
	HWC_REPEATED_LIST, /* IN, NOT IN, ANY or ALL */
	HWC_REPEATED_LIMIT /* a LATERAL subquery */
} HwcRepetition;

/* A line of EXPLAIN that says which rows a node keeps, or how it orders or groups them. */
typedef struct HwcCondition
{
	const char *name; /* "Hash Cond", "Filter", "Sort Key" */
	const char *text;
} HwcCondition;

typedef struct HwcNodeReport
{
	int number; /* from 1, in EXPLAIN's order */
	int depth;
	struct HwcNodeReport *parent;
	List *children;

	/* Valid only while the report is being made */
	PlanState *state;
	struct JsonbContainer *json; /* what EXPLAIN says of the node */

	const char *type;		   /* "Hash Join", "HwcSort" */
	const char *label;		   /* as EXPLAIN would name the node */
	const char *relation;	   /* as SQL would name it, if the node scans one */
	const char *refusal;	   /* why hwc left it to core */
	const char *cache_refusal; /* why an HwcScan cannot use the column cache */
	const char *choice;		   /* what it decided while it ran, and why */
	const char *shuffles;	   /* what the shards moved among themselves for it */
	NodeTag tag;
	bool batched;
	bool joins;
	bool has_partition_key;
	bool subplan;
	HwcRepetition repetition;
	bool spilled;
	bool divisible;	  /* do workers share its work, or could they? */
	bool critical;	  /* is it on the slowest path from the top to a leaf? */
	double plan_rows; /* for each loop */
	int workers_planned;

	List *conditions; /* of HwcCondition */
	double removed_by_filter;
	double removed_by_join_filter;
	double removed_by_recheck;
	double removed_by_key_filter; /* in the scans below a join */

	HwcActual actual;
	HwcNodePrediction estimate;	  /* from estimated rows */
	HwcNodePrediction prediction; /* from actual rows; without a run, the same */

	HwcAmounts spent;
	HwcAmounts by_phase[HWC_PHASES];
	HwcAmounts *by_process;
	double own_ns;		 /* see verdict/finding.h */
	double inclusive_ns; /* with the children that ran in the same processes */

	double causes[HWC_NUM_CAUSES];
	unsigned counted_causes; /* as bits; the others are modelled */
	HwcRoofline roofline;
} HwcNodeReport;

typedef struct HwcTimelineEntry
{
	int slice;
	int process;
	const HwcNodeReport *node;
	HwcPhase phase;
	HwcAmounts amounts;
} HwcTimelineEntry;

typedef struct HwcReport
{
	HwcFigures figures;
	List *nodes;
	const char *plan_json; /* EXPLAIN's: the "Plan" key and its value */
	bool hwc_enabled;
	bool may_be_parallel;
	int workers_planned;
	double estimate_ns;
	double prediction_ns;
	List *choices; /* clauses that say how the plan was chosen */

	double serial_fraction;
	double critical_ns;
	double causes[HWC_NUM_CAUSES];
	unsigned counted_causes; /* those that were counted for some node */

	List *findings; /* HwcFindings, the most important first */
	double own_ns;	/* of all nodes, with JIT compilation */
	int64 query_id;
	bool was_compared;		/* with stock */
	double planning_cpu_ns; /* with the executor's start; 0 if unknown */

	/* The rest is zero unless the query ran. */
	bool ran;
	double planning_ns;
	double execution_ns;
	double jit_ns;
	double temporary_bytes;
	double bytes_read;
	HwcCounterProblem problem;
	bool counts_faults;
	double coverage[HWC_NUM_COUNTERS]; /* the share of the time that each counter ran */
	HwcMethod method;
	HwcWaits waits;
	HwcAmounts spent;

	/* Process 0 is the leader.  Process n + 1 is worker n, added up over every launch. */
	int nprocesses;
	double slice_ns;
	int ntimeline;
	HwcTimelineEntry *timeline; /* by slice, process, node and phase */
} HwcReport;

/* A counter with this coverage was not multiplexed.  Its times are read a moment apart. */
#define HWC_FULL_COVERAGE 0.99

/* Was it measured anywhere in the run?  hwc_events_in() tells for a part of the run. */
static inline bool
hwc_is_measured(const HwcReport *report, int measure)
{
	return report->ran && (measure >= HWC_NUM_COUNTERS || report->coverage[measure] > 0);
}

/* A node's own time: measured if the query ran, and otherwise predicted. */
static inline double
hwc_self_ns(const HwcReport *report, const HwcNodeReport *node)
{
	return report->ran ? node->spent.of[HWC_WALL] : hwc_formula_ns(&node->prediction.formula);
}

static inline bool
hwc_is_gather(const HwcNodeReport *node)
{
	return node->workers_planned > 0;
}

#endif
