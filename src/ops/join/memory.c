/*
 * memory.c
 *	  How much memory a join uses, and how large its sides are expected to be.
 */
#include "postgres.h"

#include "ops/join/state.h"

Size
hwc_join_share_of_table(const HwcJoin *join)
{
	return join->table.rows != NULL ? hwc_table_bytes(&join->table) / join->sharers : 0;
}

void
hwc_join_note_memory(HwcJoin *join)
{
	const HwcJoinTable *table = &join->table;
	Size bytes = hwc_table_memory(table) + join->spill_memory->size + hwc_join_filter_memory(join);

	bytes += hwc_join_held_memory(join) + hwc_join_exchanged_memory(join);
	bytes += hwc_layout_memory(&join->inner->layout) + hwc_layout_memory(&join->outer->layout);
	if (join->parallel && join->depth == 0)
		bytes += hwc_join_share_of_table(join);
	if (join->partitioner)
	{
		bytes += join->partitioner->stride * join->partitioner->npartitions;
		/* The buffers may lie in memory that the table has vacated, and still counts. */
		if (join->partition_memory->size == 0)
			bytes -= Min(table->contents.size.bytes,
						 join->partitioner->stride * join->partitioner->npartitions);
	}
	hwc_node_note_memory(&join->node, bytes);
}

/* Of one side of a pass below depth 0. */
HwcPartitionSize
hwc_join_pass_size(const HwcJoin *join, const HwcJoinSide *side)
{
	if (hwc_join_reads_exchanges(join))
		return hwc_join_exchanged_size(join, side);
	return side == join->inner ? join->inner_reader.size : join->outer_reader.size;
}

/* The bytes that a pass's whole inner side would take, judged when the table has filled up. */
double
hwc_join_expected_cost(const HwcJoin *join)
{
	HwcPartitionSize seen = join->table.contents.size;
	double estimate = hwc_join_plan(&join->node)->inner_rows;

	if (join->depth > 0)
		return (double) hwc_table_cost(hwc_join_pass_size(join, join->inner));

	/* If more rows have come than were estimated, guess that there are eight times as many. */
	return (double) hwc_table_cost(seen) *
		   (estimate > (double) seen.rows ? estimate / (double) Max(seen.rows, 1) : 8);
}

/* The outer child's rows, as estimated or as seen. */
double
hwc_join_expected_probes(const HwcJoin *join)
{
	return Max(join->outer->input.child->plan->plan_rows,
			   (double) join->node.stats.sums[HWC_JOIN_STAT_PROBE_ROWS]);
}
