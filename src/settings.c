/*
 * settings.c
 *	  Defines the hwc.* configuration parameters.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/plancache.h"

#include "kernel/cpu.h"
#include "settings.h"

#define SIMD_AUTO (-1)

bool hwc_enabled = true;
bool hwc_scan_enabled = true;
bool hwc_join_enabled = true;
bool hwc_sort_enabled = true;
bool hwc_agg_enabled = true;
bool hwc_window_enabled = true;
bool hwc_parallel_enabled = true;
bool hwc_index_enabled = true;
bool hwc_replan_enabled = true;
bool hwc_pushdown_enabled = true;
bool hwc_shuffle_enabled = true;
bool hwc_cache_enabled = true;
bool hwc_force = false;
bool hwc_allow_rdma = false;
int hwc_join_strategy = HWC_JOIN_AUTO;
int hwc_join_radix_bits = 0;
int hwc_cache_size = -1;
int hwc_max_published_memory = 1024 * 1024;

bool hwc_cache_size_is_new = false;

static int simd_setting = SIMD_AUTO;

static const struct config_enum_entry simd_options[] = {{"auto", SIMD_AUTO, false},
														{"portable", HWC_SIMD_PORTABLE, false},
														{"avx2", HWC_SIMD_AVX2, false},
														{"neon", HWC_SIMD_NEON, false},
														{NULL, 0, false}};

static const struct config_enum_entry strategy_options[] = {{"auto", HWC_JOIN_AUTO, false},
															{"radix", HWC_JOIN_RADIX, false},
															{"single", HWC_JOIN_SINGLE, false},
															{NULL, 0, false}};

/*
 * These switches decide what a plan contains.  Core does not replan a prepared statement when a
 * setting changes, so each has an assign hook that discards the cached plans.
 */
#define DEFINE_SWITCH(name, variable, description)                                                 \
	DefineCustomBoolVariable(name, description, NULL, &(variable), variable, PGC_USERSET,          \
							 GUC_EXPLAIN, NULL, assign_##variable, NULL)
#define REPLAN_ON_CHANGE(variable)                                                                 \
	static void assign_##variable(bool value, void *extra)                                         \
	{                                                                                              \
		if (value != (variable))                                                                   \
			ResetPlanCache();                                                                      \
	}

REPLAN_ON_CHANGE(hwc_enabled)
REPLAN_ON_CHANGE(hwc_scan_enabled)
REPLAN_ON_CHANGE(hwc_join_enabled)
REPLAN_ON_CHANGE(hwc_sort_enabled)
REPLAN_ON_CHANGE(hwc_agg_enabled)
REPLAN_ON_CHANGE(hwc_window_enabled)
REPLAN_ON_CHANGE(hwc_parallel_enabled)
REPLAN_ON_CHANGE(hwc_index_enabled)
REPLAN_ON_CHANGE(hwc_replan_enabled)
REPLAN_ON_CHANGE(hwc_pushdown_enabled)
REPLAN_ON_CHANGE(hwc_shuffle_enabled)
REPLAN_ON_CHANGE(hwc_cache_enabled)
REPLAN_ON_CHANGE(hwc_force)

static bool
check_simd(int *value, void **extra, GucSource source)
{
	if (*value == SIMD_AUTO || *value == HWC_SIMD_PORTABLE || *value == (int) hwc_simd_best())
		return true;
	GUC_check_errdetail("This processor does not support %s.", hwc_simd_name(*value));
	return false;
}

static void
assign_simd(int value, void *extra)
{
	hwc_simd = value == SIMD_AUTO ? hwc_simd_best() : (HwcSimd) value;
}

/* An assign hook may not take locks, so it leaves the work to the next statement. */
static void
assign_cache_size(int value, void *extra)
{
	if (value == hwc_cache_size)
		return;
	hwc_cache_size_is_new = true;
	ResetPlanCache();
}

void
hwc_settings_init(void)
{
	DEFINE_SWITCH("hwc.enable", hwc_enabled, "Enables hwc's operators.");
	DEFINE_SWITCH("hwc.enable_scan", hwc_scan_enabled, "Enables HwcScan.");
	DEFINE_SWITCH("hwc.enable_join", hwc_join_enabled, "Enables hwc's joins.");
	DEFINE_SWITCH("hwc.enable_sort", hwc_sort_enabled, "Enables HwcSort.");
	DEFINE_SWITCH("hwc.enable_agg", hwc_agg_enabled, "Enables HwcAgg.");
	DEFINE_SWITCH("hwc.enable_window", hwc_window_enabled, "Enables HwcWindow.");
	DEFINE_SWITCH("hwc.enable_parallel", hwc_parallel_enabled,
				  "Enables HwcGather and HwcExchange.");
	DEFINE_SWITCH("hwc.enable_index", hwc_index_enabled, "Enables hwc's operators on indexes.");
	DEFINE_SWITCH("hwc.enable_replan", hwc_replan_enabled,
				  "Lets hwc choose joins, scans and how subqueries run.");
	DEFINE_SWITCH("hwc.enable_pushdown", hwc_pushdown_enabled,
				  "Lets hwc_fdw send conditions, joins, aggregates and ORDER BY.");
	DEFINE_SWITCH("hwc.enable_shuffle", hwc_shuffle_enabled,
				  "Lets hwc_fdw move rows to and among shards, for a join or a grouping.");
	DEFINE_SWITCH("hwc.enable_cache", hwc_cache_enabled, "Lets HwcScan use the column cache.");
	DEFINE_SWITCH("hwc.force", hwc_force, "Takes every node that hwc can run, however small.");

	DefineCustomBoolVariable("hwc.allow_rdma", "Lets hwc_fdw read from this server over RDMA.",
							 "RDMA traffic is not encrypted.", &hwc_allow_rdma, false, PGC_SUSET, 0,
							 NULL, NULL, NULL);
	DefineCustomEnumVariable("hwc.simd", "Selects the instruction set of hwc's kernels.", NULL,
							 &simd_setting, SIMD_AUTO, simd_options, PGC_USERSET, GUC_EXPLAIN,
							 check_simd, assign_simd, NULL);
	DefineCustomEnumVariable("hwc.join_strategy", "Selects whether HwcRadixJoin partitions.", NULL,
							 &hwc_join_strategy, HWC_JOIN_AUTO, strategy_options, PGC_USERSET,
							 GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomIntVariable("hwc.join_radix_bits",
							"Sets the bits by which HwcRadixJoin partitions.",
							"0 derives them from the cache sizes.", &hwc_join_radix_bits, 0, 0,
							HWC_MAX_RADIX_BITS, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomIntVariable("hwc.cache_size", "Sets the memory that the column cache may take.",
							"0 turns it off.  -1 is a tenth of the server's memory.",
							&hwc_cache_size, -1, -1, PG_INT32_MAX, PGC_SIGHUP, GUC_UNIT_KB, NULL,
							assign_cache_size, NULL);
	DefineCustomIntVariable("hwc.max_published_memory",
							"Sets the memory that the images of all published tables may take.",
							NULL, &hwc_max_published_memory, hwc_max_published_memory, 0,
							PG_INT32_MAX, PGC_SUSET, GUC_UNIT_KB, NULL, NULL, NULL);
	MarkGUCPrefixReserved("hwc");
}
