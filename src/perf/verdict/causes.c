/*
 * causes.c
 *	  The table of causes, and how they are ranked.
 *
 * Each cause is asked about each node, and estimates the time that it explains.  Several may
 * explain the same time: stale statistics lead to a nested loop, whose join filter then removes
 * many rows.  So the table lists causes before their effects, and an earlier one wins unless a
 * later one explains clearly more.
 */
#include "postgres.h"

#include "jit/jit.h"
#include "miscadmin.h"

#include "machine/clock.h"
#include "perf/verdict/causes.h"
#include "perf/verdict/facts.h"

/* What explains less than this is not worth advice. */
#define MIN_SHARE 0.2
#define MIN_NS (0.25 * HWC_NS_PER_MS)

/* An earlier cause wins if it explains this share of what the largest does. */
#define PRECEDENCE 0.6

#define BUSY_SHARE 0.1

typedef struct Cause
{
	const char *name;
	HwcFinder *find;
	bool is_of_statement;
} Cause;

static const Cause causes[] = {
	{"lock_wait", hwc_find_lock_wait},
	{"sleep", hwc_find_sleep},
	{"wait", hwc_find_other_wait},
	{"jit", hwc_find_jit, .is_of_statement = true},
	{"planning", hwc_find_planning, .is_of_statement = true},
	{"unindexed_foreign_key", hwc_find_unindexed_foreign_key, .is_of_statement = true},
	{"trigger", hwc_find_triggers, .is_of_statement = true},
	{"stale_statistics", hwc_find_stale_statistics},
	{"correlated_columns", hwc_find_correlated_columns},
	{"function", hwc_find_function},
	{"not_in", hwc_find_not_in},
	{"correlated_subquery", hwc_find_correlated_subquery},
	{"remote_server", hwc_find_remote_server},
	{"detoasting", hwc_find_detoasting},
	{"regex", hwc_find_regex},
	{"join_filter", hwc_find_join_filter},
	{"offset", hwc_find_offset},
	{"bloat", hwc_find_bloat},
	{"hidden_column", hwc_find_hidden_column},
	{"missing_index", hwc_find_missing_index},
	{"heap_fetches", hwc_find_heap_fetches},
	{"lossy_bitmap", hwc_find_lossy_bitmap},
	{"collation", hwc_find_collation},
	{"spill", hwc_find_spill},
	{"missing_workers", hwc_find_missing_workers},
	{"uncached_table", hwc_find_uncached_table},
	{"cold_reads", hwc_find_cold_reads},
};

/*
 * Batches are timed exactly, but a wait for the processor is charged to whichever node the next
 * sample finds.  On a busy machine that would leave much time with the wrong node, so there the
 * samples alone count.
 */
static double
own_time(const HwcReport *report, const HwcNodeReport *node)
{
	const HwcWait *waits = report->waits.of;
	double ns = hwc_self_ns(report, node) - node->causes[HWC_CAUSE_WAITING];

	if (report->spent.of[HWC_RUN_DELAY] > BUSY_SHARE * report->spent.of[HWC_WALL])
		ns = node->spent.of[HWC_WORKING] + node->spent.of[HWC_IO];
	for (const HwcWait *wait = waits; wait < waits + HWC_MAX_WAITS; wait++)
		if (wait->node_id == node->state->plan->plan_node_id &&
			!hwc_waits_for_own_processes(wait->event))
			ns += wait->ns;
	return Max(ns, 0);
}

static void
add_jit(HwcCase *facts, const JitInstrumentation *jit)
{
	facts->jit_functions += (double) jit->created_functions;
	facts->jit_ns += HWC_NS_PER_SECOND * (INSTR_TIME_GET_DOUBLE(jit->inlining_counter) +
										  INSTR_TIME_GET_DOUBLE(jit->optimization_counter) +
										  INSTR_TIME_GET_DOUBLE(jit->emission_counter));
}

/*
 * Code is compiled when a node first needs it, and that node must not be blamed for it.  It is
 * taken to be the slowest.  Core's timers also include the waits for a processor, which own times
 * omit.
 */
static void
set_jit_apart(HwcCase *facts)
{
	const HwcAmounts *spent = &facts->report->spent;
	double left;

	if (facts->estate->es_jit)
		add_jit(facts, &facts->estate->es_jit->instr);
	if (facts->estate->es_jit_worker_instr)
		add_jit(facts, facts->estate->es_jit_worker_instr);
	facts->jit_ns *= hwc_share(hwc_cpu_ns(spent), hwc_cpu_ns(spent) + spent->of[HWC_RUN_DELAY]);
	left = facts->jit_ns = Min(facts->jit_ns, facts->report->own_ns);
	for (int n = 0; left > 0 && n < list_length(facts->report->nodes); n++)
	{
		HwcNodeReport *node = hwc_slowest_node(facts->report);
		double taken = Min(left, node->own_ns);

		node->own_ns -= taken;
		left -= taken;
	}
}

/* Findings of one cause with the same remedy, as on the partitions of a table, count as one. */
static List *
add_finding(List *findings, const HwcFinding *found)
{
	ListCell *cell;

	foreach(cell, findings)
	{
		HwcFinding *known = lfirst(cell);

		if (known->sql && found->sql && strcmp(known->sql, found->sql) == 0)
		{
			double ns = known->ns + found->ns;

			*known = found->ns > known->ns ? *found : *known;
			known->ns = ns;
			return findings;
		}
	}
	return lappend(findings, memcpy(palloc(sizeof(HwcFinding)), found, sizeof(HwcFinding)));
}

static HwcFinding *
largest_of(List *findings)
{
	HwcFinding *largest = NULL;
	ListCell *cell;

	foreach(cell, findings)
		if (largest == NULL || ((HwcFinding *) lfirst(cell))->ns > largest->ns)
			largest = lfirst(cell);
	return largest;
}

/* The cause's largest finding, or NULL. */
static HwcFinding *
look_for(const Cause *cause, const HwcCase *facts)
{
	List *findings = NIL;
	ListCell *cell;

	foreach(cell, facts->report->nodes)
	{
		HwcFinding found = {.name = cause->name,
							.node = cause->is_of_statement ? NULL : lfirst(cell)};

		CHECK_FOR_INTERRUPTS();
		if (cause->find(facts, lfirst(cell), &found) && found.ns > 0)
			findings = add_finding(findings, &found);
		if (cause->is_of_statement)
			break;
	}
	return largest_of(findings);
}

/* The largest of the findings, which are in the table's order, or an earlier one behind it. */
static HwcFinding *
most_important(const HwcReport *report, List *findings)
{
	HwcFinding *largest = largest_of(findings);
	ListCell *cell;

	foreach(cell, findings)
	{
		HwcFinding *finding = lfirst(cell);

		if (finding->ns >= PRECEDENCE * largest->ns &&
			hwc_findings_overlap(report, finding, largest))
			return finding;
	}
	return largest;
}

void
hwc_find_causes(HwcReport *report, const QueryDesc *query)
{
	HwcCase facts = {.report = report, .statement = query->plannedstmt, .estate = query->estate};
	List *findings = NIL;
	ListCell *cell;

	report->query_id = (int64) query->plannedstmt->queryId;
	report->own_ns = 0;
	foreach(cell, report->nodes)
	{
		HwcNodeReport *node = lfirst(cell);

		node->own_ns = own_time(report, node);
		report->own_ns += node->own_ns;
	}
	set_jit_apart(&facts);

	for (const Cause *cause = causes; cause < causes + lengthof(causes); cause++)
	{
		HwcFinding *finding = look_for(cause, &facts);

		if (finding && finding->ns >= Max(MIN_NS, MIN_SHARE * hwc_whole_ns(report)))
			findings = lappend(findings, finding);
	}
	while (findings != NIL)
	{
		report->findings = lappend(report->findings, most_important(report, findings));
		findings = list_delete_ptr(findings, llast(report->findings));
	}
}
