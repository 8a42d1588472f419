/*
 * figures.c
 *	  The figures' names and defaults, and this process's copy of those in force.
 *
 * The defaults are round numbers for a virtual server with a 3 GHz processor.
 */
#include "postgres.h"

#include <sched.h>

#include "access/xact.h"

#include "machine/cpu_caches.h"
#include "machine/figures.h"

#define RELOAD_MICROSECONDS (5 * USECS_PER_SEC)

/* No machine that runs PostgreSQL is this many times off a default. */
#define PLAUSIBLE_RATIO 1e4

const HwcFigureInfo hwc_figure_info[HWC_NUM_FIGURES] = {
	[HWC_FIG_CORES] = {"cores", "count", 2, "processors that the server may use"},
	[HWC_FIG_CLOCK] = {"clock", "GHz", 3, "dependent additions"},
	[HWC_FIG_PEAK_RATE] = {"peak_rate", "Gop/s", 12, "independent scalar operations on one core"},
	[HWC_FIG_L1_SIZE] = {"l1_size", "bytes", 32 << 10, "first-level data cache"},
	[HWC_FIG_L2_SIZE] = {"l2_size", "bytes", 512 << 10, "second-level cache"},
	[HWC_FIG_LLC_SIZE] = {"llc_size", "bytes", 8 << 20, "last-level cache, as one core gets it"},
	[HWC_FIG_L1_LATENCY] = {"l1_latency", "ns", 1.5, "a dependent load from L1"},
	[HWC_FIG_L2_LATENCY] = {"l2_latency", "ns", 4, "a dependent load from L2"},
	[HWC_FIG_LLC_LATENCY] = {"llc_latency", "ns", 16, "a dependent load from the last level"},
	[HWC_FIG_MEMORY_LATENCY] = {"memory_latency", "ns", 110, "a dependent load from memory"},
	[HWC_FIG_TLB_MISS] = {"tlb_miss", "ns", 30, "a walk of the page tables"},
	[HWC_FIG_PAGE_FAULT] = {"page_fault", "ns", 1500, "first touch of a small page"},
	[HWC_FIG_MISPREDICTION] = {"branch_misprediction", "ns", 6, "a mispredicted branch"},
	[HWC_FIG_SEQUENTIAL] = {"sequential_bandwidth", "GB/s", 12, "reading in order, on one core"},
	[HWC_FIG_SEQUENTIAL_ALL] = {"sequential_bandwidth_all", "GB/s", 24, "the same on several"},
	[HWC_FIG_RANDOM] = {"random_bandwidth", "GB/s", 6, "independent cache lines, on one core"},
	[HWC_FIG_RANDOM_ALL] = {"random_bandwidth_all", "GB/s", 12, "the same on several"},
	[HWC_FIG_FIRST_TOUCH] = {"first_touch", "GB/s", 6, "fresh memory, on huge pages if allowed"},
	[HWC_FIG_FILE_WRITE] = {"temp_file_write", "GB/s", 1, "into the kernel's cache"},
	[HWC_FIG_FILE_READ] = {"temp_file_read", "GB/s", 4, "from the kernel's cache"},
	[HWC_FIG_NUMA_NODES] = {"numa_nodes", "count", 1, "memory nodes"},
	[HWC_FIG_NUMA_LOCAL] = {"numa_local_distance", "relative", 10, "to a core's own memory"},
	[HWC_FIG_NUMA_REMOTE] = {"numa_remote_distance", "relative", 10, "to the farthest memory"},

	[HWC_FIG_WORKER_START] = {"worker_start", "ns", 3e6, "starting and ending parallel workers"},
	[HWC_FIG_BUFFER] = {"buffer_access", "ns", 60, "finding, pinning and locking a shared buffer"},
	[HWC_FIG_ROW] = {"row", "ns", 15, "a node computing and returning a row"},
	[HWC_FIG_SCAN_ROW] = {"scan_row", "ns", 25, "Seq Scan: a tuple"},
	[HWC_FIG_COLUMN] = {"column", "ns", 4, "stepping over a column of a tuple"},
	[HWC_FIG_OPERATOR] = {"operator", "ns", 5, "an operator on integers, dates or floats"},
	[HWC_FIG_NUMERIC] = {"numeric_operator", "ns", 50, "an operator on numerics"},
	[HWC_FIG_TEXT] = {"text_operator", "ns", 15, "comparing or hashing a string"},
	[HWC_FIG_PATTERN] = {"pattern", "ns", 80, "a LIKE on about 32 bytes"},
	[HWC_FIG_CALENDAR] = {"calendar", "ns", 150, "a function that takes a timestamp apart"},
	[HWC_FIG_AGGREGATE] = {"aggregate", "ns", 6, "advancing a simple aggregate"},
	[HWC_FIG_STORE_ROW] = {"store_row", "ns", 40, "keeping a row in memory and reading it back"},
	[HWC_FIG_GROUP_ROW] = {"group_row", "ns", 40, "HashAggregate: finding a row's group"},
	[HWC_FIG_PROBE_ROW] = {"probe_row", "ns", 35, "Hash Join: an outer row"},
	[HWC_FIG_BUILD_ROW] = {"build_row", "ns", 50, "Hash Join: an inner row"},
	[HWC_FIG_COMPARISON] = {"comparison", "ns", 3, "Sort: comparing two keys"},
	[HWC_FIG_COLLATION] = {"collation", "ns", 50, "comparing two strings in a language's order"},
	[HWC_FIG_INDEX_ROW] = {"index_row", "ns", 50, "Index Scan: an entry and its tuple"},
	[HWC_FIG_INDEX_SEARCH] = {"index_search", "ns", 500, "Index Scan: a restart and a descent"},
	[HWC_FIG_GATHER_ROW] = {"gather_row", "ns", 60, "a row from a worker to the leader"},
	[HWC_FIG_WRITE_ROW] = {"write_row", "ns", 500, "writing a tuple or an index entry"},

	[HWC_FIG_BATCH_SCAN_ROW] = {"batch_scan_row", "ns", 4, "HwcScan: a tuple"},
	[HWC_FIG_BATCH_COLUMN] = {"batch_column", "ns", 1.5, "extracting or copying a value"},
	[HWC_FIG_BATCH_OPERATOR] = {"batch_operator", "ns", 0.7, "a simple operator or aggregate"},
	[HWC_FIG_BATCH_NUMERIC] = {"batch_numeric", "ns", 4, "the same on numerics"},
	[HWC_FIG_BATCH_TEXT] = {"batch_text", "ns", 5, "comparing or hashing a string"},
	[HWC_FIG_BATCH_PATTERN] = {"batch_pattern", "ns", 25, "a LIKE on about 32 bytes"},
	[HWC_FIG_BATCH_GROUP_ROW] = {"batch_group_row", "ns", 4, "HwcAgg: finding a row's group"},
	[HWC_FIG_BATCH_PROBE_ROW] = {"batch_probe_row", "ns", 5, "HwcRadixJoin: an outer row"},
	[HWC_FIG_BATCH_BUILD_ROW] = {"batch_build_row", "ns", 10, "HwcRadixJoin: an inner row"},
	[HWC_FIG_BATCH_SORT_ROW] = {"batch_sort_row", "ns", 15, "HwcSort: a row with a short key"},
	[HWC_FIG_BATCH_INDEX_ROW] = {"batch_index_row", "ns", 25,
								 "HwcIndexScan: an entry and its tuple"},
	[HWC_FIG_BATCH_INDEX_SEARCH] = {"batch_index_search", "ns", 80, "HwcIndexJoin: an integer key"},
};

const char *const hwc_origin_names[HWC_NUM_ORIGINS] = {"default", "reported", "scaled", "measured"};

static HwcFigures current;
static TimestampTz loaded_at;

static void
set_reported(HwcFigures *figures, HwcFigure figure, double value)
{
	figures->values[figure] = value;
	figures->origins[figure] = HWC_ORIGIN_REPORTED;
}

void
hwc_default_figures(HwcFigures *figures)
{
	const HwcCacheSizes *caches = hwc_cache_sizes();
	cpu_set_t cpus;

	memset(figures, 0, sizeof(HwcFigures));
	for (int f = 0; f < HWC_NUM_FIGURES; f++)
		figures->values[f] = hwc_figure_info[f].fallback;

	if (sched_getaffinity(0, sizeof(cpus), &cpus) == 0)
		set_reported(figures, HWC_FIG_CORES, CPU_COUNT(&cpus));

	/* The last level is shared, so its reported size says little about what one core gets. */
	if (caches->detected)
	{
		set_reported(figures, HWC_FIG_L1_SIZE, (double) caches->l1);
		set_reported(figures, HWC_FIG_L2_SIZE, (double) caches->l2);
	}
}

bool
hwc_figure_is_plausible(HwcFigure figure, double value)
{
	double ratio = value / hwc_figure_info[figure].fallback;

	if (figure == HWC_FIG_CORES && value < 1)
		return false;
	return ratio >= 1 / PLAUSIBLE_RATIO && ratio <= PLAUSIBLE_RATIO;
}

const HwcFigures *
hwc_reload_figures(void)
{
	hwc_default_figures(&current);
	hwc_read_figures(&current);
	loaded_at = GetCurrentStatementStartTimestamp();
	return &current;
}

const HwcFigures *
hwc_figures(void)
{
	if (loaded_at == 0 || GetCurrentStatementStartTimestamp() - loaded_at > RELOAD_MICROSECONDS)
		return hwc_reload_figures();
	return &current;
}
