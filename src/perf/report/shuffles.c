/*
 * shuffles.c
 *	  Puts the phases of a shuffle, and the bytes between each pair of servers, into words.
 */
#include "postgres.h"

#include "perf/report/commentary.h"
#include "perf/report/shuffles.h"
#include "remote/exchange/coordinator.h"
#include "remote/spread/spread.h"

static void
say_shuffle(StringInfo text, const HwcShuffleFigures *figures)
{
	appendStringInfo(text,
					 "histograms %s, network partitioning %s, local partitioning %s, "
					 "build and probe %s; %s through the coordinator",
					 hwc_say_time(figures->histogram_ns), hwc_say_time(figures->network_ns),
					 hwc_say_time(figures->local_ns), hwc_say_time(figures->build_probe_ns),
					 hwc_format_bytes((double) figures->coordinator_bytes));
	for (int from = 0; from < figures->nshards; from++)
		for (int to = 0; to < figures->nshards; to++)
			if (figures->shards[from].bytes_to[to] > 0)
				appendStringInfo(text, ", %s from %s to %s",
								 hwc_format_bytes((double) figures->shards[from].bytes_to[to]),
								 figures->shards[from].server, figures->shards[to].server);
}

char *
hwc_say_shuffles(const PlanState *state)
{
	List *shuffles = hwc_spread_figures(state);
	StringInfoData text;
	ListCell *cell;

	if (shuffles == NIL)
		return NULL;
	initStringInfo(&text);
	foreach(cell, shuffles)
	{
		appendStringInfoString(&text, text.len > 0 ? ".  Then " : "");
		say_shuffle(&text, lfirst(cell));
	}
	return text.data;
}
