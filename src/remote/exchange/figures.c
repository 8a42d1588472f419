/*
 * figures.c
 *	  What the runs of a shuffle have taken, for EXPLAIN and for reports.
 */
#include "postgres.h"

#include "compat.h"
#include "machine/clock.h"
#include "remote/client/pool.h"
#include "remote/exchange/shuffle.h"

/* The shards keep their figures after the shuffle's end, which has left their connections. */
static void
collect_usage(HwcShuffle *shuffle, int participant)
{
	HwcParticipant *shard = &shuffle->participants[participant];
	HwcShuffleFigures *figures = &shuffle->figures;
	HwcShardFigures *own = &figures->shards[participant];
	int64 coordinator_bytes = figures->coordinator_bytes;
	bool has_ended = shard->reader.connection == NULL;
	StringInfoData answer;
	HwcShardUsage usage;

	if (has_ended)
		hwc_reader_join(&shard->reader, hwc_connection_get(shard->server, shuffle->user));
	hwc_shuffle_call(shuffle, participant, "usage", "", NULL);
	answer = hwc_shuffle_answer(shuffle, participant);
	usage = hwc_usage_read(&answer);
	if (has_ended)
		hwc_reader_leave(&shard->reader);

	figures->coordinator_bytes = coordinator_bytes;
	figures->local_ns = Max(figures->local_ns, (double) usage.partition_ns);
	figures->build_probe_ns = Max(figures->build_probe_ns, (double) usage.build_probe_ns);
	own->disk_bytes = usage.disk_bytes;
	own->spills = usage.spills;
}

const HwcShuffleFigures *
hwc_shuffle_figures(HwcShuffle *shuffle)
{
	for (int p = 0; shuffle->figures.runs > 0 && p < shuffle->nparticipants; p++)
		collect_usage(shuffle, p);
	return &shuffle->figures;
}

const char *
hwc_shuffle_transport(const HwcShuffleFigures *figures)
{
	static const char *const names[] = {"none",
										"tcp",
										"rdma",
										"rdma, tcp",
										"coordinator",
										"tcp, coordinator",
										"rdma, coordinator",
										"rdma, tcp, coordinator"};

	return names[(figures->tcp_bytes > 0) + 2 * (figures->rdma_bytes > 0) +
				 4 * (figures->relayed_bytes > 0)];
}

static int64
kilobytes(int64 bytes)
{
	return (bytes + 1023) / 1024;
}

static void
explain_phase(const char *label, double ns, ExplainState *es)
{
	ExplainPropertyFloat(label, "ms", ns / HWC_NS_PER_MS, 3, es);
}

static void
explain_shard_as_text(const HwcShuffleFigures *figures, int from, ExplainState *es)
{
	const HwcShardFigures *shard = &figures->shards[from];
	const char *separator = "  sent: ";
	StringInfoData line;

	initStringInfo(&line);
	appendStringInfo(&line, "rows=" INT64_FORMAT, shard->rows);
	if (shard->disk_bytes > 0)
		appendStringInfo(&line, " disk=" INT64_FORMAT "kB", kilobytes(shard->disk_bytes));
	if (shard->spills > 0)
		appendStringInfo(&line, " spills=" INT64_FORMAT, shard->spills);
	for (int to = 0; to < figures->nshards; to++)
	{
		if (shard->bytes_to[to] == 0)
			continue;
		appendStringInfo(&line, "%s%s=" INT64_FORMAT "kB", separator, figures->shards[to].server,
						 kilobytes(shard->bytes_to[to]));
		separator = " ";
	}
	ExplainPropertyText(psprintf("Share of %s", shard->server), line.data, es);
}

static void
explain_shard(const HwcShuffleFigures *figures, int from, ExplainState *es)
{
	const HwcShardFigures *shard = &figures->shards[from];

	ExplainOpenGroup("Share", NULL, true, es);
	ExplainPropertyText("Server", shard->server, es);
	ExplainPropertyInteger("Rows", NULL, shard->rows, es);
	ExplainPropertyInteger("Disk Usage", "kB", kilobytes(shard->disk_bytes), es);
	ExplainPropertyInteger("Spills", NULL, shard->spills, es);
	ExplainOpenGroup("Sent", "Sent", false, es);
	for (int to = 0; to < figures->nshards; to++)
	{
		if (to == from)
			continue;
		ExplainOpenGroup("Link", NULL, true, es);
		ExplainPropertyText("Server", figures->shards[to].server, es);
		ExplainPropertyInteger("Bytes", NULL, shard->bytes_to[to], es);
		ExplainCloseGroup("Link", NULL, true, es);
	}
	ExplainCloseGroup("Sent", "Sent", false, es);
	ExplainCloseGroup("Share", NULL, true, es);
}

void
hwc_shuffle_explain(HwcShuffle *shuffle, ExplainState *es)
{
	const HwcShuffleFigures *figures = hwc_shuffle_figures(shuffle);
	bool is_text = es->format == EXPLAIN_FORMAT_TEXT;

	if (figures->runs == 0)
		return;
	if (es->timing)
	{
		explain_phase("Histogram Time", figures->histogram_ns, es);
		explain_phase("Network Partitioning Time", figures->network_ns, es);
		explain_phase("Local Partitioning Time", figures->local_ns, es);
		explain_phase("Build and Probe Time", figures->build_probe_ns, es);
	}
	ExplainPropertyText("Exchange Transport", hwc_shuffle_transport(figures), es);
	if (figures->relay_reason)
		ExplainPropertyText("Relay Reason", figures->relay_reason, es);
	ExplainPropertyInteger("Bytes Between Servers", NULL, figures->tcp_bytes + figures->rdma_bytes,
						   es);
	ExplainPropertyInteger("Bytes Through Coordinator", NULL, figures->coordinator_bytes, es);
	if (figures->heavy_partitions > 0 || !is_text)
		ExplainPropertyInteger("Heavy Partitions", NULL, figures->heavy_partitions, es);
	if (figures->filtered_rows > 0 || !is_text)
		ExplainPropertyInteger("Rows Removed Before Exchange", NULL, figures->filtered_rows, es);

	ExplainOpenGroup("Shares", "Shares", false, es);
	for (int p = 0; p < figures->nshards; p++)
		(is_text ? explain_shard_as_text : explain_shard)(figures, p, es);
	ExplainCloseGroup("Shares", "Shares", false, es);
}
