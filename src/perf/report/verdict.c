/*
 * verdict.c
 *	  Names a query's bottleneck, and what would help.
 *
 * Each remedy is a function that returns its advice, or NULL if the report shows
 * no need for it.  They stand in the order in which a DBA should try them.
 */
#include "postgres.h"

#include <math.h>

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "optimizer/cost.h"

#include "machine/clock.h"
#include "perf/report/commentary.h"
#include "perf/report/verdict.h"
#include "settings.h"

#define MAX_REMEDIES 3

/* What takes less than this share of the time is not worth advice. */
#define MIN_SHARE 0.2

/* A rewrite is suggested only for a subquery that takes this share, and runs this often. */
#define MIN_REWRITE_SHARE 0.5
#define MIN_REWRITE_LOOPS 10

#define WRONG_ESTIMATE_FACTOR 10
#define WRONG_ESTIMATE_ROWS 1000
#define SELECTIVE_FILTER 0.001
#define WORTH_CACHING_PAGES 1000
#define WORTH_WORKERS_NS (100 * HWC_NS_PER_MS)

/* The time that a node is to blame for.  A Gather's waiting is the time of the nodes below it. */
static double
blame(const HwcReport *report, const HwcNodeReport *node)
{
	return hwc_self_ns(report, node) - (hwc_is_gather(node) ? node->causes[HWC_CAUSE_WAITING] : 0);
}

static const HwcNodeReport *
bottleneck_of(const HwcReport *report)
{
	const HwcNodeReport *worst = linitial(report->nodes);
	ListCell *cell;

	foreach(cell, report->nodes)
		if (blame(report, lfirst(cell)) > blame(report, worst))
			worst = lfirst(cell);
	return worst;
}

static double
total_ns(const HwcReport *report)
{
	double total = 0;

	for (int cause = 0; cause < HWC_NUM_CAUSES; cause++)
		total += report->causes[cause];
	return Max(total, 1);
}

char *
hwc_say_bottleneck(const HwcReport *report)
{
	const HwcNodeReport *node = bottleneck_of(report);
	double ratio = hwc_self_ns(report, node) / Max(hwc_formula_ns(&node->prediction.formula), 1);

	return psprintf("node %d, %s, which %s %.0f%% of the time (%s)%s", node->number, node->label,
					report->ran ? "takes" : "should take",
					100 * hwc_self_ns(report, node) / total_ns(report),
					hwc_say_causes(node->causes),
					ratio > 3 && hwc_self_ns(report, node) > HWC_NS_PER_MS
						? psprintf(", %s times its prediction", hwc_format_count(ratio))
						: "");
}

static double
blame_tree(const HwcReport *report, const HwcNodeReport *node)
{
	double ns = blame(report, node);
	ListCell *cell;

	foreach(cell, node->children)
		ns += blame_tree(report, lfirst(cell));
	return ns;
}

static char *
advise_join(const HwcReport *report)
{
	static const char *const rewrites[] = {
		[HWC_REPEATED_SCALAR] =
			"Compute it for all keys at once, with GROUP BY or DISTINCT ON, and LEFT JOIN that",
		[HWC_REPEATED_LIST] =
			"Write NOT IN as NOT EXISTS, which means the same if neither side has "
			"NULLs, and IN as EXISTS",
		[HWC_REPEATED_LIMIT] =
			"Number the rows once, with row_number() OVER (PARTITION BY the key), "
			"and join those within the LIMIT"};
	ListCell *cell;

	foreach(cell, report->nodes)
	{
		const HwcNodeReport *node = lfirst(cell);

		/* The time of searching an IN subquery's rows is charged to the parent node. */
		double search_ns = node->repetition == HWC_REPEATED_LIST ? blame(report, node->parent) : 0;

		if (node->repetition != HWC_NOT_REPEATED &&
			blame_tree(report, node) + search_ns > total_ns(report) * MIN_REWRITE_SHARE &&
			(!report->ran || node->actual.loops >= MIN_REWRITE_LOOPS))
			return psprintf("%s: node %d is a subquery that runs for each row.",
							rewrites[node->repetition], node->number);
	}
	return NULL;
}

static char *
advise_work_mem(const HwcReport *report)
{
	const HwcNodeReport *worst = NULL;
	double bytes;
	ListCell *cell;

	foreach(cell, report->nodes)
	{
		const HwcNodeReport *node = lfirst(cell);
		bool spills = report->ran ? node->spilled : node->prediction.formula.spilled_bytes > 0;

		if (spills && (worst == NULL || blame(report, node) > blame(report, worst)))
			worst = node;
	}
	if (worst == NULL && report->temporary_bytes == 0)
		return NULL;

	/* Rows take more room in memory than in a file. */
	bytes =
		worst && !report->ran ? worst->prediction.formula.spilled_bytes : report->temporary_bytes;
	return psprintf("Raise work_mem, to about %.0fMB: %s %s %s to temporary files.",
					exp2(ceil(log2(Max(2 * (bytes + work_mem * 1024.0) / (1 << 20), 1)))),
					worst ? psprintf("node %d spills, and the query", worst->number) : "the query",
					report->ran ? "wrote" : "would write", hwc_format_bytes(bytes));
}

/*
 * Far more rows than estimated always count.  Far fewer may only mean that a join's key filter
 * removed them or that a parent stopped early, so that case needs more evidence.
 */
static bool
is_misestimated(const HwcReport *report, const HwcNodeReport *node)
{
	double expected = node->plan_rows * node->actual.loops;
	double rows = node->actual.rows;

	if (rows > expected)
		return rows > WRONG_ESTIMATE_ROWS && rows > expected * WRONG_ESTIMATE_FACTOR;
	return report->estimate_ns > 2 * report->prediction_ns &&
		   node->estimate.rows > WRONG_ESTIMATE_ROWS && node->actual.loops > 0 &&
		   Min(expected, node->estimate.rows) >
			   Max(rows, node->actual.loops) * WRONG_ESTIMATE_FACTOR &&
		   !(node->batched && node->parent && node->parent->joins);
}

/* The lowest misestimated node, since its error carries over to the nodes above it. */
static const HwcNodeReport *
first_misestimated(const HwcReport *report, const HwcNodeReport *node)
{
	ListCell *cell;

	foreach(cell, node->children)
	{
		const HwcNodeReport *found = first_misestimated(report, lfirst(cell));

		if (found)
			return found;
	}
	return is_misestimated(report, node) ? node : NULL;
}

static char *
advise_statistics(const HwcReport *report)
{
	const HwcNodeReport *node =
		report->ran ? first_misestimated(report, linitial(report->nodes)) : NULL;

	if (node == NULL)
		return NULL;
	return psprintf("Run ANALYZE%s%s, and CREATE STATISTICS if that is not enough: node %d was "
					"expected to return %s rows and returned %s.",
					node->relation ? " " : "", node->relation ? node->relation : "", node->number,
					hwc_format_count(node->plan_rows * node->actual.loops),
					hwc_format_count(node->actual.rows));
}

static char *
advise_no_jit(const HwcReport *report)
{
	if (report->jit_ns <= report->execution_ns * MIN_SHARE)
		return NULL;
	return psprintf("SET jit = off: compiling took %s.", hwc_say_time(report->jit_ns));
}

static char *
advise_buffers(const HwcReport *report)
{
	if (report->causes[HWC_CAUSE_IO] < total_ns(report) * MIN_SHARE ||
		report->bytes_read <= report->temporary_bytes)
		return NULL;
	return psprintf("Run it again, or raise shared_buffers: it read %s that were not there.",
					hwc_format_bytes(report->bytes_read));
}

static char *
advise_on_waits(const HwcReport *report)
{
	const HwcNodeReport *node = bottleneck_of(report);

	if (!report->ran || hwc_is_gather(node) ||
		node->causes[HWC_CAUSE_WAITING] < hwc_self_ns(report, node) / 2)
		return NULL;
	return psprintf("Look at wait_event in pg_stat_activity: node %d mostly waited, for a lock, "
					"another server, a sleep or a free processor.",
					node->number);
}

static char *
advise_index(const HwcReport *report)
{
	const HwcNodeReport *node = bottleneck_of(report);

	if (!node->relation || node->actual.examined < WRONG_ESTIMATE_ROWS ||
		node->actual.rows > node->actual.examined * SELECTIVE_FILTER)
		return NULL;
	return psprintf("Consider an index on %s: node %d keeps %s of the %s rows that it reads.",
					node->relation, node->number, hwc_format_count(node->actual.rows),
					hwc_format_count(node->actual.examined));
}

static char *
advise_cache(const HwcReport *report)
{
	const HwcNodeReport *node = bottleneck_of(report);
	const HwcActual *actual = &node->actual;

	if (actual->heap_pages < WORTH_CACHING_PAGES ||
		actual->heap_pages < actual->cached_pages + actual->skipped_pages)
		return NULL;
	if (!hwc_cache_enabled)
		return psprintf("SET hwc.enable_cache = on: node %d reads the heap.", node->number);
	if (node->cache_refusal)
		return NULL;
	return psprintf("Run it again: node %d reads the heap, and fills the column cache from its "
					"second scan on. If it never does, see hwc_status().",
					node->number);
}

static char *
advise_hwc(const HwcReport *report)
{
	return report->hwc_enabled ? NULL : "SET hwc.enable = on, or see compare => true.";
}

static char *
advise_workers(const HwcReport *report)
{
	double cores = report->figures.values[HWC_FIG_CORES];
	double now = report->ran ? report->nprocesses : report->workers_planned + 1;
	double gain =
		hwc_amdahl(report->serial_fraction, cores) / hwc_amdahl(report->serial_fraction, now);

	if (now > report->workers_planned && max_parallel_workers_per_gather >= cores - 1)
		return NULL;
	if (gain < 1 + MIN_SHARE || total_ns(report) < WORTH_WORKERS_NS)
		return NULL;
	return psprintf("Allow more workers, with %s = %.0f: that should be %.1f times as fast.",
					now <= report->workers_planned ? "max_parallel_workers"
												   : "max_parallel_workers_per_gather",
					cores - 1, gain);
}

char *
hwc_say_remedy(const HwcReport *report)
{
	static char *(*const remedies[])(const HwcReport *) = {
		advise_join,	 advise_work_mem, advise_statistics, advise_no_jit, advise_buffers,
		advise_on_waits, advise_index,	  advise_cache,		 advise_hwc,	advise_workers};
	StringInfoData text;
	int count = 0;

	initStringInfo(&text);
	for (int r = 0; r < (int) lengthof(remedies) && count < MAX_REMEDIES; r++)
	{
		char *advice = remedies[r](report);

		if (advice)
			appendStringInfo(&text, "%s%s", count++ > 0 ? " " : "", advice);
	}
	if (count > 0)
		return text.data;
	return psprintf("No setting would help much. To go faster, give node %d fewer rows or less to "
					"compute.",
					bottleneck_of(report)->number);
}
