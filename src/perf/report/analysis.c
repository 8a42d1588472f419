/*
 * analysis.c
 *	  What follows from a report's figures: causes of time, rooflines and room for parallelism.
 */
#include "postgres.h"

#include "inspect/inspect.h"
#include "kernel/cpu.h"
#include "node/node.h"
#include "perf/report/analysis.h"
#include "perf/report/counts.h"

/* Assumed where instructions are not counted: the rate of a database's code without stalls. */
#define OPERATIONS_PER_CYCLE 2

unsigned
hwc_break_down(const HwcReport *report, const HwcNodeReport *node, const HwcAmounts *spent,
			   double *causes)
{
	const double *figures = report->figures.values;
	double wall = spent->of[HWC_WALL];
	double share = wall / Max(node->spent.of[HWC_WALL], 1);
	double modelled[HWC_NUM_CPU_CAUSES];
	double each[HWC_NUM_CPU_CAUSES] = {[HWC_CAUSE_EXECUTING] = 1 / figures[HWC_FIG_PEAK_RATE],
									   [HWC_CAUSE_MISPREDICTION] = figures[HWC_FIG_MISPREDICTION],
									   [HWC_CAUSE_L2] = figures[HWC_FIG_L2_LATENCY],
									   [HWC_CAUSE_LLC] = figures[HWC_FIG_LLC_LATENCY],
									   [HWC_CAUSE_MEMORY] = figures[HWC_FIG_MEMORY_LATENCY],
									   [HWC_CAUSE_TLB] = figures[HWC_FIG_TLB_MISS],
									   [HWC_CAUSE_PAGE_FAULTS] = figures[HWC_FIG_PAGE_FAULT]};
	HwcEventCounts counts = {.instructions = hwc_events_in(report, spent, HWC_INSTRUCTIONS),
							 .branch_misses = hwc_events_in(report, spent, HWC_BRANCH_MISSES),
							 .l1_misses = hwc_events_in(report, spent, HWC_L1_MISSES),
							 .l2_misses = hwc_events_in(report, spent, HWC_L2_MISSES),
							 .llc_misses = hwc_events_in(report, spent, HWC_LLC_MISSES),
							 .tlb_misses = hwc_events_in(report, spent, HWC_TLB_MISSES),
							 .page_faults = hwc_events_in(report, spent, HWC_PAGE_FAULTS)};

	for (int cause = 0; cause < HWC_NUM_CPU_CAUSES; cause++)
		modelled[cause] = node->prediction.formula.ns[cause] * share;

	/* These times are sampled, so they can exceed the wall time, which is exact. */
	causes[HWC_CAUSE_IO] = Min(spent->of[HWC_IO], wall);
	causes[HWC_CAUSE_WAITING] = Min(spent->of[HWC_WAITING], wall - causes[HWC_CAUSE_IO]);
	return hwc_divide_time(wall - causes[HWC_CAUSE_IO] - causes[HWC_CAUSE_WAITING], &counts, each,
						   modelled, causes) |
		   1 << HWC_CAUSE_IO | 1 << HWC_CAUSE_WAITING;
}

static double
busy_ns(const HwcReport *report, const HwcNodeReport *node)
{
	return hwc_self_ns(report, node) - node->causes[HWC_CAUSE_WAITING];
}

/* The bandwidth is the one that the model predicts for this node's mix of memory accesses. */
static HwcRoofline
roofline_of(const HwcReport *report, const HwcNodeReport *node)
{
	const HwcFormula *formula = &node->prediction.formula;
	const double *figures = report->figures.values;
	double operations = hwc_events_in(report, &node->spent, HWC_INSTRUCTIONS);
	double bandwidth = figures[HWC_FIG_SEQUENTIAL];

	if (operations < 0)
		operations =
			formula->ns[HWC_CAUSE_EXECUTING] * figures[HWC_FIG_CLOCK] * OPERATIONS_PER_CYCLE;
	if (formula->memory_bytes > 0 && formula->ns[HWC_CAUSE_MEMORY] > 0)
		bandwidth = formula->memory_bytes / formula->ns[HWC_CAUSE_MEMORY];

	/* Prefetched lines do not count as misses, so the modelled bytes are a lower bound. */
	return hwc_roofline(operations,
						Max(formula->memory_bytes,
							hwc_events_in(report, &node->spent, HWC_LLC_MISSES) * HWC_CACHE_LINE),
						Max(busy_ns(report, node), 1), figures[HWC_FIG_PEAK_RATE], bandwidth);
}

static HwcNodeReport *
driving_child(const HwcNodeReport *node)
{
	ListCell *cell;

	foreach(cell, node->children)
		if (!((HwcNodeReport *) lfirst(cell))->subplan)
			return lfirst(cell);
	return NULL;
}

/* In a serial plan: could each worker produce a part of this node's rows? */
static bool
could_be_partial(const HwcNodeReport *node)
{
	const HwcNodeReport *child = driving_child(node);

	if (node->relation)
		return node->tag != T_ForeignScan;
	return child && could_be_partial(child) &&
		   (node->joins || node->tag == T_Append || node->tag == T_MergeAppend ||
			node->tag == T_Result || node->tag == T_SubqueryScan || node->tag == T_Hash);
}

/*
 * In a serial plan: could workers share this node's work?  They can for a sort or an aggregate over
 * partial rows, although its results then still have to be combined.  An exchange lets them go on
 * above most of hwc's nodes.
 */
static bool
could_be_divided(const HwcNodeReport *node)
{
	const HwcNodeReport *child = driving_child(node);
	const HwcOperator *op = hwc_operator_of(node->state->plan);

	if (op != NULL && op->is_indivisible && !node->has_partition_key)
		return false;
	if (op != NULL && child != NULL && (op->divide != NULL || op->gather != NULL))
		return could_be_divided(child);
	if (node->tag == T_Sort || node->tag == T_Agg || (node->batched && child && !node->joins))
		return could_be_partial(child) || (node->tag == T_Agg && could_be_divided(child));
	return could_be_partial(node);
}

/*
 * Under a Gather: does every process compute all of this node's rows?  That is so for the inner
 * side of a hash or merge join, unless the scan that feeds it is divided among them.
 */
static bool
is_repeated(const HwcNodeReport *node)
{
	const HwcNodeReport *parent = node->parent;

	if (node->state != innerPlanState(parent->state) || parent->tag == T_NestLoop ||
		(node->batched && hwc_node_of(node->state)->resumes))
		return false;
	for (; node != NULL; node = driving_child(node))
		if (node->relation || node->state->plan->parallel_aware)
			return !node->state->plan->parallel_aware;
	return true;
}

typedef struct Division
{
	double serial_ns;
	double parallel_ns;
} Division;

/*
 * Adds each node's time to the serial or the parallel part, for Amdahl's law.  "processes" is the
 * number that run this subtree under a Gather, or 0 outside one.  "copies" is the number that all
 * do the same work; such work is serial, and counts once.  In a plan without workers, a node is
 * parallel if it could be.
 */
static void
divide_work(const HwcReport *report, HwcNodeReport *node, int processes, int copies,
			Division *division)
{
	ListCell *cell;

	if (report->workers_planned > 0)
		node->divisible = processes > 0 && copies == 1;
	else
		node->divisible = report->may_be_parallel &&
						  (could_be_divided(node) || (node->parent && node->parent->divisible));
	if (node->divisible)
		division->parallel_ns += busy_ns(report, node);
	else
		division->serial_ns +=
			(hwc_is_gather(node) ? busy_ns(report, node) : hwc_self_ns(report, node)) / copies;

	if (hwc_is_gather(node))
		processes = 1 + (report->ran ? node->actual.workers : node->workers_planned);
	foreach(cell, node->children)
	{
		HwcNodeReport *child = lfirst(cell);

		divide_work(report, child, processes,
					processes > 0 && is_repeated(child) ? processes : copies, division);
	}
}

static double
elapsed_in(const HwcReport *report, const HwcNodeReport *node)
{
	double longest = 0;

	if (!report->ran)
		return node->prediction.elapsed_ns;
	if (hwc_is_gather(node))
		return busy_ns(report, node);
	for (int p = 0; p < report->nprocesses; p++)
		longest = Max(longest, node->by_process[p].of[HWC_WALL]);
	return longest;
}

/*
 * Returns the time of the slowest path from this node to a leaf.  It marks every node's slowest
 * child as critical, and hwc_analyze() then clears the marks off the top node's path.
 */
static double
longest_chain(const HwcReport *report, HwcNodeReport *node)
{
	HwcNodeReport *heaviest = NULL;
	double longest = 0;
	ListCell *cell;

	foreach(cell, node->children)
	{
		double chain = longest_chain(report, lfirst(cell));

		if (heaviest == NULL || chain > longest)
		{
			heaviest = lfirst(cell);
			longest = chain;
		}
	}
	if (heaviest)
		heaviest->critical = true;
	return longest + elapsed_in(report, node);
}

void
hwc_analyze(HwcReport *report)
{
	HwcNodeReport *root = linitial(report->nodes);
	Division division = {0};
	ListCell *cell;

	foreach(cell, report->nodes)
	{
		HwcNodeReport *node = lfirst(cell);

		if (report->ran)
			node->counted_causes = hwc_break_down(report, node, &node->spent, node->causes);
		else
			memcpy(node->causes, node->prediction.formula.ns, sizeof(node->causes));
		for (int cause = 0; cause < HWC_NUM_CAUSES; cause++)
			report->causes[cause] += node->causes[cause];
		report->counted_causes |= node->counted_causes;
		node->roofline = roofline_of(report, node);
		report->workers_planned = Max(report->workers_planned, node->workers_planned);
	}

	divide_work(report, root, 0, 1, &division);
	report->serial_fraction = division.parallel_ns > 0
								  ? division.serial_ns / (division.serial_ns + division.parallel_ns)
								  : 1;

	report->critical_ns = longest_chain(report, root);
	foreach(cell, report->nodes)
	{
		HwcNodeReport *node = lfirst(cell);

		node->critical = node->parent == NULL || (node->critical && node->parent->critical);
	}
}
