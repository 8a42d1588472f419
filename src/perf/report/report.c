/*
 * report.c
 *	  Puts a run's recordings, the executor's counts and the model's predictions together.
 *
 * Everything is allocated in the current memory context.
 */
#include "postgres.h"

#include "jit/jit.h"
#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "machine/clock.h"
#include "node/node.h"
#include "perf/findings/calls.h"
#include "perf/record/observer.h"
#include "perf/report/analysis.h"
#include "perf/report/report.h"
#include "perf/report/tree.h"
#include "remote/measure.h"
#include "remote/published/published.h"
#include "settings.h"

/* The observer's work for each row: a call, and some ten instructions. */
#define CYCLES_PER_ROW 5

static bool
collect_actuals(PlanState *state, HwcActual *actuals)
{
	HwcActual *actual = &actuals[state->plan->plan_node_id];
	NodeInstrumentation *counts = state->instrument;
	HwcNode *batched = hwc_node_of(state);
	HwcRemoteUsage usage;

	InstrEndLoop(counts);
	actual->loops = counts->nloops;
	actual->rows = counts->ntuples;
	actual->examined = counts->ntuples + counts->nfiltered1 + counts->nfiltered2;
	if (batched)
	{
		HwcNodeStats stats = hwc_node_total_stats(batched);

		actual->examined = Max(actual->examined, (double) stats.produced);
		actual->has_spilled = stats.spills > 0;
		if (batched->op->add_actuals)
			batched->op->add_actuals(&stats, actual);
	}
	else if (hwc_remote_usage_of(state, &usage))
		actual->bytes_received = (double) usage.bytes;
	else if (hwc_is_published_scan(state))
		actual->bytes_received = (double) hwc_published_usage_of(state).bytes;
	else if (IsA(state, IndexOnlyScanState))
		actual->heap_fetches = counts->ntuples2;
	else if (IsA(state, GatherState))
		actual->workers = ((GatherState *) state)->nworkers_launched;
	else if (IsA(state, GatherMergeState))
		actual->workers = ((GatherMergeState *) state)->nworkers_launched;
	return planstate_tree_walker(state, collect_actuals, actuals);
}

HwcActual *
hwc_collect_actuals(PlanState *root, int nnodes)
{
	HwcActual *actuals = palloc0(sizeof(HwcActual) * nnodes);

	collect_actuals(root, actuals);
	return actuals;
}

static void
add_method(HwcReport *report, const HwcRecording *recording)
{
	HwcMethod *sum = &report->method;

	sum->boundaries += recording->method.boundaries;
	sum->clock_readings += recording->method.clock_readings;
	sum->counter_readings += recording->method.counter_readings;
	sum->overflows += recording->method.overflows;
	sum->overhead_ns += recording->method.overhead_ns;
}

static int
compare_entries(const void *a, const void *b)
{
	const HwcTimelineEntry *first = a;
	const HwcTimelineEntry *second = b;

	if (first->slice != second->slice)
		return first->slice - second->slice;
	if (first->process != second->process)
		return first->process - second->process;
	return HWC_SITE(first->node->number, first->phase) -
		   HWC_SITE(second->node->number, second->phase);
}

/*
 * Makes one timeline of all processes' recordings.  Their slices may differ in width, so entries
 * are moved to the widest, sorted, and added up where they then coincide.
 */
static void
merge_timelines(HwcReport *report, List *recordings, HwcNodeReport **by_id)
{
	HwcTimelineEntry *entries;
	Size count = 0;
	ListCell *cell;

	foreach(cell, recordings)
	{
		const HwcRecording *recording = lfirst(cell);

		report->slice_ns = Max(report->slice_ns, (double) recording->slice_ns);
		report->nprocesses = Max(report->nprocesses, recording->worker + 2);
		count += recording->nentries;
		add_method(report, recording);
		for (int w = 0; w < HWC_MAX_WAITS; w++)
			hwc_add_wait(&report->waits, recording->waits.of[w]);
	}

	entries = MemoryContextAllocHuge(CurrentMemoryContext, sizeof(HwcTimelineEntry) * count);
	count = 0;
	foreach(cell, recordings)
	{
		const HwcRecording *recording = lfirst(cell);

		for (const HwcEntry *entry = recording->entries;
			 entry < recording->entries + recording->nentries; entry++)
		{
			const HwcNodeReport *node = by_id[HWC_SITE_NODE(entry->site)];

			/* A worker's sender has its gather's id.  As in core, sending counts for the child. */
			if (node != NULL && hwc_is_gather(node) && recording->worker != HWC_LEADER)
				node = by_id[outerPlan(node->state->plan)->plan_node_id];
			entries[count++] = (HwcTimelineEntry){
				.slice = (int) (entry->slice * (double) recording->slice_ns / report->slice_ns),
				.process = recording->worker + 1,
				.node = node ? node : linitial(report->nodes),
				.phase = HWC_SITE_PHASE(entry->site),
				.amounts = entry->amounts};
		}
	}
	qsort(entries, count, sizeof(HwcTimelineEntry), compare_entries);

	report->timeline = entries;
	for (Size e = 0; e < count; e++)
	{
		if (e > 0 && compare_entries(&entries[report->ntimeline - 1], &entries[e]) == 0)
			hwc_add_amounts(&entries[report->ntimeline - 1].amounts, &entries[e].amounts);
		else
			entries[report->ntimeline++] = entries[e];
	}
}

static void
add_up_timeline(HwcReport *report)
{
	ListCell *cell;

	foreach(cell, report->nodes)
		((HwcNodeReport *) lfirst(cell))->by_process =
			palloc0(sizeof(HwcAmounts) * report->nprocesses);

	for (int e = 0; e < report->ntimeline; e++)
	{
		const HwcTimelineEntry *entry = &report->timeline[e];
		HwcNodeReport *node = list_nth(report->nodes, entry->node->number - 1);

		hwc_add_amounts(&node->spent, &entry->amounts);
		hwc_add_amounts(&node->by_phase[entry->phase], &entry->amounts);
		hwc_add_amounts(&node->by_process[entry->process], &entry->amounts);
		hwc_add_amounts(&report->spent, &entry->amounts);
	}

	for (int c = 0; c < HWC_NUM_COUNTERS; c++)
		report->coverage[c] =
			report->spent.of[HWC_RUNNING + c] / Max(report->spent.of[HWC_ENABLED + c], 1);
	report->coverage[HWC_PAGE_FAULTS] = 1;
}

/*
 * Sets inclusive_ns from the leaves up.  Below a Gather, times are added up over processes, so they
 * are scaled down to one process's share.
 *
 * A node that no sample hit has no time, since its parent was charged with it.  If core's timer ran
 * on the node, it gets its time from there, and the parent gives up as much, or at most half.
 */
static void
find_inclusive_time(HwcNodeReport *node)
{
	double *self = &node->spent.of[HWC_WALL];
	double below = 0;
	ListCell *cell;

	foreach(cell, node->children)
	{
		HwcNodeReport *child = lfirst(cell);

		find_inclusive_time(child);
		below += hwc_is_gather(node) && child->actual.loops > 0
					 ? child->inclusive_ns * Min(node->actual.loops / child->actual.loops, 1)
					 : child->inclusive_ns;
	}
	if (*self == 0 && node->parent)
	{
		double *parent = &node->parent->spent.of[HWC_WALL];

		*self = Max(HWC_NODE_SECONDS(node->state->instrument) * HWC_NS_PER_SECOND - below, 0);
		*parent -= Min(*self, *parent / 2);
	}
	node->inclusive_ns = *self + below;
}

/*
 * Divides the pages that the query read among its nodes, in proportion to their I/O time or else
 * their whole time.  Counting buffers for each node would cost too much on every row.
 */
static void
share_out_reads(const HwcReport *report, HwcActual *actuals)
{
	int measure = report->spent.of[HWC_IO] > 0 ? HWC_IO : HWC_WALL;
	ListCell *cell;

	foreach(cell, report->nodes)
	{
		const HwcNodeReport *node = lfirst(cell);

		actuals[node->state->plan->plan_node_id].pages_read = report->bytes_read / BLCKSZ *
															  node->spent.of[measure] /
															  Max(report->spent.of[measure], 1);
	}
}

/* Only the leader knows how many pages it has mapped.  They are divided like its page faults. */
static void
add_first_touches(const HwcReport *report, const HwcMeasurement *measurement, HwcActual *actuals)
{
	double leader_faults = 0;
	ListCell *cell;

	foreach(cell, report->nodes)
		leader_faults += ((const HwcNodeReport *) lfirst(cell))->by_process[0].of[HWC_PAGE_FAULTS];
	foreach(cell, report->nodes)
	{
		const HwcNodeReport *node = lfirst(cell);
		int id = node->state->plan->plan_node_id;

		actuals[id].cold_share = measurement->cold_shares[id];
		actuals[id].page_faults = node->spent.of[HWC_PAGE_FAULTS];
		actuals[id].mapped_pages = measurement->mapped_pages *
								   node->by_process[0].of[HWC_PAGE_FAULTS] / Max(leader_faults, 1);
	}
}

static HwcActual *
add_measurement(HwcReport *report, QueryDesc *query, const HwcMeasurement *measurement, int nnodes)
{
	HwcNodeReport **by_id = palloc0(sizeof(HwcNodeReport *) * nnodes);
	HwcActual *actuals = hwc_collect_actuals(query->planstate, nnodes);
	const BufferUsage *buffers = &measurement->buffers;
	ListCell *cell;

	report->problem = measurement->problem;
	report->counts_faults = measurement->counts_faults;
	report->execution_ns = measurement->elapsed_ns;
	report->bytes_read = (double) (buffers->shared_blks_read + buffers->local_blks_read) * BLCKSZ;
	report->temporary_bytes = (double) buffers->temp_blks_written * BLCKSZ;
	if (query->estate->es_jit)
	{
		const JitInstrumentation *jit = &query->estate->es_jit->instr;

		report->jit_ns = HWC_NS_PER_SECOND * (INSTR_TIME_GET_DOUBLE(jit->inlining_counter) +
											  INSTR_TIME_GET_DOUBLE(jit->optimization_counter) +
											  INSTR_TIME_GET_DOUBLE(jit->emission_counter));
	}

	foreach(cell, report->nodes)
	{
		HwcNodeReport *node = lfirst(cell);
		int id = node->state->plan->plan_node_id;

		by_id[id] = by_id[id] ? by_id[id] : node;
		node->actual = actuals[id];
		if (!node->batched || node->parent == NULL || !node->parent->batched)
			report->method.overhead_ns += (node->actual.rows + node->actual.loops) *
										  CYCLES_PER_ROW / report->figures.values[HWC_FIG_CLOCK];
	}
	merge_timelines(report, measurement->recordings, by_id);
	add_up_timeline(report);
	find_inclusive_time(linitial(report->nodes));
	share_out_reads(report, actuals);
	add_first_touches(report, measurement, actuals);
	return actuals;
}

static void
describe_image(const PlanState *state, HwcLink *link)
{
	if ((link->is_published = hwc_is_published_scan(state)))
	{
		HwcPublishedUsage usage = hwc_published_usage_of(state);

		link->image_rows = usage.wanted_rows;
		link->image_bytes = usage.wanted_bytes;
	}
}

static HwcLink *
measure_links(const HwcReport *report, const PlannedStmt *statement, int nnodes)
{
	HwcLink *links = palloc0(sizeof(HwcLink) * nnodes);
	ListCell *cell;

	foreach(cell, report->nodes)
	{
		const Plan *plan = ((HwcNodeReport *) lfirst(cell))->state->plan;

		hwc_remote_link_of(plan, statement->rtable, &links[plan->plan_node_id]);
		describe_image(((HwcNodeReport *) lfirst(cell))->state, &links[plan->plan_node_id]);
	}
	return links;
}

static HwcNodePrediction *
predict(PlannedStmt *statement, HwcPrediction prediction, double *ns)
{
	prediction.nodes = palloc0(sizeof(HwcNodePrediction) * prediction.nnodes);
	*ns = hwc_predict(statement, &prediction);
	return prediction.nodes;
}

HwcReport *
hwc_make_report(QueryDesc *query, const HwcMeasurement *measurement, const HwcRefusals *refusals,
				bool may_be_parallel)
{
	HwcReport *report = palloc0(sizeof(HwcReport));
	int nnodes = hwc_count_node_ids(query);
	HwcPrediction given = {.figures = &report->figures,
						   .cache.outlook = hwc_outlook_for(query->plannedstmt),
						   .nnodes = nnodes,
						   .is_for_report = true};
	HwcNodePrediction *estimates;
	HwcNodePrediction *predictions;
	ListCell *cell;

	report->figures = *hwc_reload_figures();
	report->hwc_enabled = hwc_enabled;
	report->may_be_parallel = may_be_parallel;
	report->ran = measurement != NULL;
	report->choices = hwc_choices_of(refusals);
	hwc_describe_plan(report, query, refusals);
	given.links = measure_links(report, query->plannedstmt, nnodes);
	if (query->estate->es_jit)
		given.compiled_functions = (double) query->estate->es_jit->instr.created_functions;
	if (measurement)
	{
		given.actuals = add_measurement(report, query, measurement, nnodes);
		given.timer = hwc_make_call_timer(query->plannedstmt, measurement->elapsed_ns);
	}

	/* The estimate comes second, so that it uses the same timings of functions. */
	predictions = predict(query->plannedstmt, given, &report->prediction_ns);
	given.actuals = NULL;
	estimates = predict(query->plannedstmt, given, &report->estimate_ns);
	foreach(cell, report->nodes)
	{
		HwcNodeReport *node = lfirst(cell);

		node->estimate = estimates[node->state->plan->plan_node_id];
		node->prediction = predictions[node->state->plan->plan_node_id];
	}
	pfree(estimates);
	pfree(predictions);

	hwc_analyze(report);
	return report;
}
