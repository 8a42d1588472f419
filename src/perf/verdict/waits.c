/*
 * waits.c
 *	  Finds nodes that wait: for a lock, a timer, another server, or for want of workers.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/wait_event.h"

#include "perf/report/commentary.h"
#include "perf/verdict/facts.h"
#include "remote/published/published.h"

static bool
is_remote(const HwcNodeReport *node)
{
	return node->tag == T_ForeignScan || hwc_is_published_scan(node->state);
}

/* Fills in the time and the evidence from the node's longest wait, and returns that event. */
static uint32
longest_wait(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	const HwcWait *waits = facts->report->waits.of;
	uint32 event = 0;

	for (const HwcWait *wait = waits; wait < waits + HWC_MAX_WAITS; wait++)
		if (wait->node_id == node->state->plan->plan_node_id && wait->ns > finding->ns &&
			!hwc_waits_for_own_processes(wait->event))
		{
			event = wait->event;
			finding->ns = wait->ns;
		}
	if (event != 0)
		finding->evidence =
			psprintf("it waits %s in %s:%s", hwc_say_time(finding->ns),
					 pgstat_get_wait_event_type(event), pgstat_get_wait_event(event));
	return event;
}

bool
hwc_find_lock_wait(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	finding->advice = "Another transaction held the lock. Make that one shorter. While the query "
					  "waits, this shows who it is";
	finding->sql = "SELECT pid, pg_blocking_pids(pid), query FROM pg_stat_activity WHERE "
				   "wait_event_type = 'Lock';";
	return HWC_WAIT_CLASS(longest_wait(facts, node, finding)) == PG_WAIT_LOCK;
}

bool
hwc_find_sleep(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	finding->advice =
		"Take the call of pg_sleep() out of the query, or of the function that it calls";
	return longest_wait(facts, node, finding) == WAIT_EVENT_PG_SLEEP;
}

bool
hwc_find_other_wait(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	uint32 event = longest_wait(facts, node, finding);

	if (event == 0 || event == WAIT_EVENT_PG_SLEEP || event == WAIT_EVENT_APPEND_READY ||
		HWC_WAIT_CLASS(event) == PG_WAIT_LOCK || is_remote(node))
		return false;
	finding->advice =
		HWC_WAIT_CLASS(event) == PG_WAIT_EXTENSION
			? "An extension waits, most likely for another server. Call it less often"
			: "Other connections compete for the same thing. Run fewer of them at once";
	return true;
}

bool
hwc_find_remote_server(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	double removed = node->removed_by_filter;

	if (!is_remote(node) || !facts->report->ran)
		return false;

	/* An Append does the waiting for its asynchronous scans. */
	finding->ns = node->own_ns;
	if (node->state->async_capable && node->parent)
		finding->ns += node->parent->own_ns / list_length(node->parent->children);
	finding->evidence = psprintf("it fetches %s rows through a foreign table",
								 hwc_format_count(node->actual.examined));
	if (removed >= HWC_MANY_ROWS && removed > node->actual.rows)
	{
		finding->evidence = psprintf("%s, and removes %s of them here", finding->evidence,
									 hwc_format_count(removed));
		finding->advice =
			"Write the condition with built-in, immutable operators and functions, so "
			"that the other server can test it";
	}
	else if (node->actual.loops >= HWC_MANY_LOOPS * facts->report->nprocesses)
	{
		finding->evidence =
			psprintf("%s, in %s scans", finding->evidence, hwc_format_count(node->actual.loops));
		finding->advice = "Fetch the rows once, in a WITH ... AS MATERIALIZED, and join that";
	}
	else if (node->actual.examined >= HWC_MANY_ROWS)
		finding->advice = "Fetch fewer rows or columns, or group them on the other server. With "
						  "postgres_fdw, raise the option fetch_size";
	else
		finding->advice =
			"The other server is slow to answer. EXPLAIN VERBOSE shows the Remote SQL "
			"to report on there";
	return true;
}

bool
hwc_find_missing_workers(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	double cores = facts->report->figures.values[HWC_FIG_CORES];
	int planned = node->workers_planned;

	if (node->actual.loops == 0 || node->actual.workers >= planned)
		return false;
	finding->ns = hwc_tree_ns(node) * (1 - (node->actual.workers + 1) / Min(planned + 1, cores));
	finding->evidence = psprintf("it got %d of its %d workers", node->actual.workers, planned);
	if (max_parallel_workers < planned)
	{
		finding->advice = "Allow more workers";
		finding->sql = psprintf("SET max_parallel_workers = %d;", planned);
	}
	else
		finding->advice = psprintf("Other queries had the workers. If there are cores to spare, "
								   "raise max_parallel_workers (%d) and max_worker_processes (%d)",
								   max_parallel_workers, max_worker_processes);
	return true;
}
