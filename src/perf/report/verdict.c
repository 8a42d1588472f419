/*
 * verdict.c
 *	  Words the conclusion of a report from what perf/verdict/ has found.
 *
 * The first finding is the verdict.  A second is added only if it explains other time.  If there is
 * none, the machine may be to blame, or nothing is wrong.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "utils/guc.h"

#include "machine/clock.h"
#include "perf/report/commentary.h"
#include "perf/report/verdict.h"
#include "perf/verdict/facts.h"

/* Time off the processor is mentioned from this share and this length on. */
#define ABSENT_SHARE 0.3
#define ABSENT_NS (10 * HWC_NS_PER_MS)

/* hwc counts as slower from these factors on.  In a single run it also warms the caches. */
#define SLOWER_FACTOR 1.2
#define SLOWER_FACTOR_OF_ONE_RUN 2
#define SLOWER_NS (2 * HWC_NS_PER_MS)

/* A node of hwc's that takes so many times its prediction is worth a comparison with stock. */
#define SUSPICIOUS_FACTOR 5

#define WORTH_TUNING_NS (100 * HWC_NS_PER_MS)
#define WORTH_WORKERS_FACTOR 1.5

/* Elapsed time, as it would have been with free processors and warm buffers. */
static double
undisturbed_ns(const HwcReport *report)
{
	const double *spent = report->spent.of;
	double reading = report->temporary_bytes > 0 ? 0 : spent[HWC_IO];
	double in_leader = 0;
	ListCell *cell;

	if (!report->ran)
		return report->estimate_ns;
	foreach(cell, report->nodes)
		in_leader += ((const HwcNodeReport *) lfirst(cell))->by_process[0].of[HWC_WALL];
	return report->planning_cpu_ns +
		   in_leader * (1 - hwc_share(spent[HWC_RUN_DELAY] + reading, spent[HWC_WALL]));
}

static bool
uses_hwc(const HwcReport *report)
{
	ListCell *cell;

	foreach(cell, report->nodes)
		if (((const HwcNodeReport *) lfirst(cell))->batched)
			return true;
	return report->choices != NIL;
}

static void
advise_exclusion(int64 query_id, HwcFinding *finding)
{
	const char *excluded = GetConfigOption("hwc.exclude_queries", true, false);

	if (query_id == 0)
	{
		finding->advice = "With compute_query_id = on, hwc.exclude_queries can hand this statement "
						  "alone back to core. Until then";
		finding->sql = "SET hwc.enable = off;";
		return;
	}
	finding->advice = "Hand the statement back to core, with ALTER DATABASE for all connections";
	finding->sql = psprintf("SET hwc.exclude_queries = '%s%s%lld';", excluded ? excluded : "",
							excluded && excluded[0] ? ", " : "", (long long) query_id);
}

void
hwc_judge_against_stock(const HwcSeries *hwc, const HwcSeries *stock)
{
	HwcReport *report = hwc->shown;
	bool ran_once = report->ran && list_length(hwc->reports) == 1;
	double with = undisturbed_ns(report);
	double without = Max(undisturbed_ns(stock->shown), 1);
	HwcFinding *finding;

	report->was_compared = true;
	if (!uses_hwc(report) || with - without < SLOWER_NS ||
		with < without * (ran_once ? SLOWER_FACTOR_OF_ONE_RUN : SLOWER_FACTOR))
		return;
	finding = palloc(sizeof(HwcFinding));
	*finding = (HwcFinding){
		.name = "hwc_slower",
		.ns = hwc_whole_ns(report) * (1 - without / with),
		.evidence = psprintf("hwc itself, which %s %.1f times as long as stock%s",
							 report->ran ? "takes" : "should take", with / without,
							 ran_once ? " in one run; confirm that with runs => 5" : "")};
	advise_exclusion(report->query_id, finding);
	report->findings = list_make1(finding);
}

static bool
is_notable(const HwcReport *report, double absent_ns)
{
	return absent_ns > Max(ABSENT_NS, ABSENT_SHARE * report->spent.of[HWC_WALL]);
}

/* What is wrong with the machine, or NULL.  Its time is no part of the query's own. */
static const HwcFinding *
find_absence(const HwcReport *report)
{
	const double *spent = report->spent.of;
	double stalled = spent[HWC_WAITING] - spent[HWC_RUN_DELAY] - spent[HWC_ASLEEP];
	HwcFinding *finding = palloc0(sizeof(HwcFinding));

	if (is_notable(report, spent[HWC_RUN_DELAY]))
		*finding = (HwcFinding){
			.name = "busy_processor",
			.evidence = psprintf("a busy machine: the query waited %s for a free processor",
								 hwc_say_time(spent[HWC_RUN_DELAY])),
			.advice = "Nothing is wrong with the query. Run less at once, or add processors"};
	else if (is_notable(report, stalled))
		*finding = (HwcFinding){
			.name = "stalled",
			.evidence =
				psprintf("a stall: the query was off the processor for %s, in no wait event",
						 hwc_say_time(stalled)),
			.advice = "Look for swapping, for steal time on a virtual machine, or for a function "
					  "that waits for something outside the server"};
	return finding->name ? finding : NULL;
}

static const HwcFinding *
first_finding(const HwcReport *report)
{
	return report->findings ? linitial(report->findings) : find_absence(report);
}

static const HwcFinding *
second_finding(const HwcReport *report)
{
	const HwcFinding *first = first_finding(report);
	ListCell *cell;

	for_each_from(cell, report->findings, 1)
	{
		const HwcFinding *other = lfirst(cell);

		if (!hwc_findings_overlap(report, first, other) &&
			strcmp(other->advice, first->advice) != 0 &&
			!(first->sql && other->sql && strcmp(first->sql, other->sql) == 0))
			return other;
	}
	return NULL;
}

const char *
hwc_name_cause(const HwcReport *report)
{
	return first_finding(report) ? first_finding(report)->name : "none";
}

const char *
hwc_remedy_sql(const HwcReport *report)
{
	return first_finding(report) ? first_finding(report)->sql : NULL;
}

static double
percent_of(const HwcReport *report, double ns)
{
	return 100 * hwc_share(ns, hwc_whole_ns(report));
}

static char *
say_finding(const HwcReport *report, const HwcFinding *finding)
{
	const HwcNodeReport *node = finding->node;

	return psprintf("%s%s%s", node ? psprintf("node %d, %s: ", node->number, node->label) : "",
					finding->evidence,
					finding->ns > 0
						? psprintf(" (about %.0f%% of the %stime)", percent_of(report, finding->ns),
								   report->ran ? "" : "predicted ")
						: "");
}

char *
hwc_say_bottleneck(const HwcReport *report)
{
	const HwcNodeReport *node = hwc_slowest_node(report);
	const HwcFinding *finding = first_finding(report);

	if (finding && report->findings && is_notable(report, report->spent.of[HWC_RUN_DELAY]))
		return psprintf("%s. The machine was busy too: the query waited %s for a free processor",
						say_finding(report, finding),
						hwc_say_time(report->spent.of[HWC_RUN_DELAY]));
	if (finding)
		return say_finding(report, finding);
	return psprintf("node %d, %s, which %s %.0f%% of the execution time", node->number, node->label,
					report->ran ? "takes" : "should take",
					100 * hwc_share(node->own_ns, report->own_ns));
}

static char *
say_advice(const HwcFinding *finding)
{
	return finding->sql ? psprintf("%s: %s", finding->advice, finding->sql)
						: psprintf("%s.", finding->advice);
}

/* What might speed up a query that has no fault. */
static const char *
suggest_tuning(const HwcReport *report)
{
	const HwcNodeReport *node = hwc_slowest_node(report);
	double cores = report->figures.values[HWC_FIG_CORES];
	double gain = hwc_amdahl(report->serial_fraction, cores) /
				  hwc_amdahl(report->serial_fraction, report->workers_planned + 1);

	if (report->own_ns < WORTH_TUNING_NS)
		return "";
	if (!report->hwc_enabled)
		return " hwc is off; compare => true shows what it would gain.";
	if (node->batched && !report->was_compared &&
		node->own_ns > SUSPICIOUS_FACTOR * hwc_formula_ns(&node->prediction.formula))
		return psprintf(
			" But node %d takes far longer than predicted; compare => true shows whether "
			"stock is faster.",
			node->number);
	if (max_parallel_workers_per_gather < cores - 1 && gain >= WORTH_WORKERS_FACTOR &&
		report->workers_planned == max_parallel_workers_per_gather)
		return psprintf(" More workers should make it %.1f times as fast: SET "
						"max_parallel_workers_per_gather = %.0f;",
						gain, cores - 1);
	return psprintf(" To go faster, give node %d fewer rows or less to compute.", node->number);
}

char *
hwc_say_remedy(const HwcReport *report)
{
	const HwcFinding *first = first_finding(report);
	const HwcFinding *second = second_finding(report);

	if (first == NULL)
		return psprintf("%s%s",
						report->ran ? "Nothing is wrong that hwc knows of."
									: "The plan shows no fault, but most show only in a run.",
						suggest_tuning(report));
	if (second == NULL)
		return say_advice(first);
	return psprintf("%s Next comes %s. %s", say_advice(first), say_finding(report, second),
					say_advice(second));
}
