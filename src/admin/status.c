/*
 * status.c
 *	  hwc_status(): one row per check, with its remedy.
 *
 * Any user may call it, so it shows nothing from the server's configuration
 * but what concerns hwc.  Strings live in the caller's memory context.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "admin/lifecycle.h"
#include "admin/preload.h"
#include "admin/rollback.h"
#include "admin/statements/controls.h"
#include "admin/statements/view.h"
#include "cache/arena.h"
#include "cache/history.h"
#include "cache/limit.h"
#include "cache/upkeep.h"
#include "kernel/cpu.h"
#include "machine/event_groups.h"
#include "machine/cpu_caches.h"
#include "machine/facilities.h"
#include "machine/figures.h"
#include "machine/numa.h"
#include "remote/transport/library.h"
#include "remote/transport/rdma.h"
#include "settings.h"

#define OK "ok"
#define WARN "warning"
#define UNUSED "unused"

typedef struct Finding
{
	const char *status;
	const char *detail;
	const char *remedy; /* NULL if there is nothing to do */
} Finding;

PG_FUNCTION_INFO_V1(hwc_status);

static char *
format_size(int64 bytes)
{
	return TextDatumGetCString(DirectFunctionCall1(pg_size_pretty, Int64GetDatum(bytes)));
}

static char *
format_count(int count, const char *noun)
{
	return psprintf("%d %s%s", count, noun, count == 1 ? "" : "s");
}

static char *
format_roles(List *roles)
{
	StringInfoData names;
	ListCell *cell;

	initStringInfo(&names);
	foreach(cell, roles)
	{
		const char *name = GetUserNameFromId(lfirst_oid(cell), true);

		if (name != NULL)
			appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "", quote_identifier(name));
	}
	return psprintf("role%s %s", list_length(roles) == 1 ? "" : "s", names.data);
}

static Finding
check_new_connections(void)
{
	List *obstacles = hwc_obstacles();
	List *chosen_roles = hwc_is_active_for(InvalidOid) ? NIL : hwc_active_roles();
	const char *reasons = NULL;
	const char *remedies = NULL;
	ListCell *cell;

	if (obstacles == NIL)
		return (Finding){OK, "yes, for every role"};
	if (chosen_roles != NIL)
		return (Finding){OK, psprintf("only for %s", format_roles(chosen_roles))};

	foreach(cell, obstacles)
	{
		const HwcObstacle *obstacle = lfirst(cell);

		reasons = reasons ? psprintf("%s; %s", reasons, obstacle->reason) : obstacle->reason;
		remedies = remedies ? psprintf("%s %s", remedies, obstacle->remedy) : obstacle->remedy;
	}
	if (hwc_is_active_for(GetSessionUserId()))
		return (Finding){WARN, psprintf("yes for your role, but %s", reasons), remedies};
	return (Finding){WARN, psprintf("no: %s", reasons), remedies};
}

static Finding
check_this_connection(void)
{
	hwc_poll_for_rollback();
	if (hwc_enabled && hwc_rollback_reason() != NULL)
		return (Finding){WARN, psprintf("loaded, but %s", hwc_rollback_reason()),
						 hwc_is_switched_off_by_stored_default(GetAuthenticatedUserId())
							 ? "SET hwc.enable = on;"
							 : hwc_enable_command()};
	if (!hwc_enabled)
		return (Finding){WARN, "loaded, but hwc.enable is off", "SET hwc.enable = on;"};
	if (hwc_loaded_by_statement)
		return (Finding){OK, "active, but only since a statement loaded it, perhaps this one"};
	return (Finding){OK, "active since the connection began"};
}

/* The one that has lost the most time comes first. */
static int
compare_losses(const ListCell *a, const ListCell *b)
{
	double losses[2];

	for (int i = 0; i < 2; i++)
	{
		const HwcStatement *statement = lfirst(i == 0 ? a : b);

		losses[i] = statement->hwc.total_ms -
					hwc_mean_ms(&statement->stock) * (double) statement->hwc.calls;
	}
	return (losses[0] < losses[1]) - (losses[0] > losses[1]);
}

static Finding
name_slower_statements(List *slower)
{
	StringInfoData detail;
	StringInfoData ids;
	ListCell *cell;

	initStringInfo(&detail);
	initStringInfo(&ids);
	for (int e = 0; hwc_exclusions != NULL && e < hwc_exclusions->count; e++)
		appendStringInfo(&ids, ", " INT64_FORMAT, hwc_exclusions->ids[e]);

	list_sort(slower, compare_losses);
	foreach(cell, slower)
	{
		const HwcStatement *statement = lfirst(cell);

		appendStringInfo(&detail, "; queryid " INT64_FORMAT " takes %.2f ms, and %.2f ms without",
						 statement->key.id, hwc_mean_ms(&statement->hwc),
						 hwc_mean_ms(&statement->stock));
		appendStringInfo(&ids, ", " INT64_FORMAT, statement->key.id);
	}
	return (Finding){
		WARN, psprintf("slower with hwc: %s", detail.data + 2),
		psprintf("ALTER SYSTEM SET hwc.exclude_queries = '%s'; SELECT pg_reload_conf();",
				 ids.data + 2)};
}

static Finding
check_statements(void)
{
	List *statements = hwc_visible_statements();
	List *slower = NIL;
	int counted = 0;
	int compared = 0;
	ListCell *cell;

	if (compute_query_id == COMPUTE_QUERY_ID_OFF && statements == NIL)
		return (Finding){UNUSED, "not counted, since compute_query_id is off"};
	if (!hwc_open_statement_table())
		return (Finding){WARN, "not counted, since the server could not get shared memory for that",
						 "Make room in /dev/shm."};
	foreach(cell, statements)
	{
		const HwcStatement *statement = lfirst(cell);

		if (statement->key.database != MyDatabaseId || hwc_is_excluded(statement->key.id))
			continue;
		counted++;
		compared += hwc_is_comparable(statement);
		if (hwc_is_slower(statement))
			slower = lappend(slower, lfirst(cell));
	}
	if (slower != NIL)
		return name_slower_statements(slower);
	if (compared == 0)
		return (Finding){OK, psprintf("%d counted; none compared with stock yet, which "
									  "hwc.sample_stock does",
									  counted)};
	return (Finding){OK, psprintf("%d counted, %d compared with stock; none is measurably slower",
								  counted, compared)};
}

static Finding
check_cpu_path(void)
{
	if (hwc_simd == hwc_simd_best())
		return (Finding){OK, hwc_simd_name(hwc_simd)};
	return (Finding){WARN,
					 psprintf("%s, although this processor has %s", hwc_simd_name(hwc_simd),
							  hwc_simd_name(hwc_simd_best())),
					 "SET hwc.simd = auto;"};
}

static Finding
check_caches(void)
{
	const HwcCacheSizes *sizes = hwc_cache_sizes();

	return (Finding){OK, psprintf("%s: L1 %s, L2 %s, last level %s",
								  sizes->detected ? "detected" : "not detected, so assumed",
								  format_size((int64) sizes->l1), format_size((int64) sizes->l2),
								  format_size((int64) sizes->last_level))};
}

/* What to change so that the column cache can have so many bytes. */
static const char *
advise_cache_size(uint64 bytes)
{
	uint64 megabytes = (bytes >> 20) + 1;
	const char *setting = psprintf("ALTER SYSTEM SET hwc.cache_size = '" UINT64_FORMAT
								   "MB'; SELECT pg_reload_conf();",
								   megabytes);

	if (bytes <= hwc_cache_available_bytes())
		return setting;
	return psprintf("Enlarge /dev/shm until it has " UINT64_FORMAT
					" MB free; for a container, that is --shm-size.%s%s",
					2 * megabytes, bytes > hwc_cache_configured_bytes() ? " Then run: " : "",
					bytes > hwc_cache_configured_bytes() ? setting : "");
}

static Finding
check_column_cache(void)
{
	const char *obstacle = hwc_cache_obstacle();
	const char *usage;
	uint64 wanted;
	uint64 limit;

	hwc_cache_sweep();
	hwc_cache_trim();
	if (obstacle && (hwc_cache_size == 0 || !IsUnderPostmaster))
		return (Finding){UNUSED, psprintf("off, since %s", obstacle)};
	if (obstacle)
		return (Finding){WARN, psprintf("off, since %s", obstacle),
						 "Set dynamic_shared_memory_type = posix, and restart the server."};
	if (!hwc_arena_create())
		return (Finding){WARN, "off, since the server could not get or map shared memory for it",
						 "Make room in /dev/shm, and lift any limit on the server's address space "
						 "or file size."};

	limit = hwc_cache_limit();
	wanted = hwc_history_wanted_bytes();
	usage = psprintf("%s used of %s%s", format_size((int64) hwc_arena_used()),
					 format_size((int64) limit),
					 limit < hwc_cache_configured_bytes() ? ", as /dev/shm allows" : "");
	if (wanted > limit)
		return (Finding){WARN,
						 psprintf("too small: %s, and the columns in use take about %s", usage,
								  format_size((int64) wanted)),
						 advise_cache_size(wanted + wanted / 4)};
	if (!hwc_cache_enabled)
		return (Finding){WARN, psprintf("%s, but hwc.enable_cache is off", usage),
						 "SET hwc.enable_cache = on;"};
	return (Finding){OK, usage};
}

static Finding
check_huge_pages(const char *mode)
{
	if (mode[0] == '\0')
		return (Finding){WARN, "the kernel shows no transparent huge pages",
						 "For faster large joins, use a kernel with CONFIG_TRANSPARENT_HUGEPAGE."};
	if (strcmp(mode, "never") == 0)
		return (Finding){WARN, "transparent huge pages: never",
						 "As root: echo madvise > /sys/kernel/mm/transparent_hugepage/enabled"};
	return (Finding){OK, psprintf("transparent huge pages: %s", mode)};
}

static Finding
check_counters(void)
{
	HwcEventPlan plan;
	HwcCounterProblem problem = hwc_plan_events(&plan);

	if (problem.reason)
		return (Finding){WARN, psprintf("reports use a model, since %s", problem.reason),
						 problem.remedy};
	if (plan.counters & 1U << HWC_BAD_SPECULATION_SLOTS)
		return (Finding){OK,
						 "present, with this processor's own events and the top-down breakdown"};
	return (Finding){OK, plan.counters & 1U << HWC_L2_MISSES
							 ? "present, with this processor's own events"
							 : "present, with the events that all processors share"};
}

static Finding
check_calibration(void)
{
	const HwcFigures *figures = hwc_reload_figures();

	if (figures->calibrated)
		return (Finding){OK, "measured on this machine"};
	return (Finding){WARN,
					 psprintf("default figures apply, since %s",
							  figures->problem[0] ? figures->problem : "none were measured"),
					 "SELECT hwc_calibrate();"};
}

static Finding
check_numa(void)
{
	if (hwc_numa_obstacle())
		return (Finding){UNUSED,
						 psprintf("hwc does not place memory, since %s", hwc_numa_obstacle())};
	return (Finding){OK, psprintf("memory is placed on %d nodes", hwc_numa_nodes())};
}

static Finding
check_rdma(int devices)
{
	const char *count = format_count(devices, "device");

	if (devices == 0)
		return (Finding){UNUSED, "no device, so hwc_fdw does not use RDMA"};
	if (hwc_rdma_core_problem())
		return (Finding){UNUSED,
						 psprintf("%s, which hwc_fdw does not use without rdma-core", count)};
	return (Finding){OK, psprintf("%s; hwc_fdw can read over RDMA, and hwc.allow_rdma %s", count,
								  hwc_allow_rdma ? "lets this server serve over it"
												 : "keeps this server from serving over it")};
}

static Finding
check_memlock(HwcFacilities machine)
{
	bool unlimited = machine.memlock_bytes == HWC_MEMLOCK_UNLIMITED;
	const char *limit = unlimited ? "unlimited" : format_size(machine.memlock_bytes);

	if (machine.rdma_devices == 0)
		return (Finding){UNUSED, psprintf("%s; without RDMA, hwc does not lock memory", limit)};
	if (!unlimited && machine.memlock_bytes < HWC_RDMA_AMPLE_MEMLOCK)
		return (Finding){WARN, psprintf("%s, which leaves RDMA small buffers or none", limit),
						 "Raise the server's limit: ulimit -l, or LimitMEMLOCK= in its unit."};
	return (Finding){OK, limit};
}

/* A missing library is a warning only if it is "wanted": this machine would have a use for it. */
static Finding
check_library(const char *problem, const char *feature, bool wanted, const char *packages)
{
	const char *detail;

	if (problem == NULL)
		return (Finding){OK, psprintf("present, for %s", feature)};
	detail = psprintf("no %s, since %s", feature, problem);
	if (!wanted)
		return (Finding){UNUSED, detail};
	return (Finding){WARN, detail,
					 psprintf("Install %s or your system's equivalent, and build hwc again if it "
							  "was built without.",
							  packages)};
}

static void
report(ReturnSetInfo *result, const char *name, Finding finding)
{
	Datum values[] = {CStringGetTextDatum(name), CStringGetTextDatum(finding.status),
					  CStringGetTextDatum(finding.detail),
					  finding.remedy != NULL ? CStringGetTextDatum(finding.remedy) : (Datum) 0};
	bool nulls[lengthof(values)] = {false, false, false, finding.remedy == NULL};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static void
report_libraries(ReturnSetInfo *result, HwcFacilities machine)
{
	report(result, "libpq",
		   check_library(hwc_libpq_problem(), "reading of remote tables", true, "libpq-dev"));
	report(
		result, "rdma-core",
		check_library(hwc_rdma_core_problem(), "RDMA", machine.rdma_devices > 0, "librdmacm-dev"));
	report(result, "libnuma",
		   check_library(hwc_libnuma_problem(), "placement of memory", machine.numa_nodes > 1,
						 "libnuma-dev"));
	report(result, "libpfm4",
		   check_library(hwc_libpfm_problem(), "choice of events by name", false, "libpfm4-dev"));
}

Datum
hwc_status(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	HwcFacilities machine = hwc_detect_facilities();

	InitMaterializedSRF(fcinfo, 0);
	report(result, "loaded for new connections", check_new_connections());
	report(result, "this connection", check_this_connection());
	report(result, "statements", check_statements());
	report(result, "CPU path", check_cpu_path());
	report(result, "caches", check_caches());
	report(result, "column cache", check_column_cache());
	report(result, "huge pages", check_huge_pages(machine.huge_page_mode));
	report(result, "NUMA", check_numa());
	report(result, "counters", check_counters());
	report(result, "RDMA", check_rdma(machine.rdma_devices));
	report(result, "memlock", check_memlock(machine));
	report(result, "calibration", check_calibration());
	report_libraries(result, machine);
	return (Datum) 0;
}
