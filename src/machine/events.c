/*
 * events.c
 *	  Chooses the event that each counter counts on this processor.
 *
 * The kernel has portable names for the common ones, and libpfm4 knows the rest.
 * That library is optional, and too large to load in every connection, so it is
 * opened when the first report needs it.
 */
#include "postgres.h"

#include <dlfcn.h>
#ifdef HWC_WITH_PFM
#include <perfmon/pfmlib_perf_event.h>
#else
#include <linux/perf_event.h>
#endif

#include "utils/guc.h"
#include "utils/varlena.h"

#include "machine/events.h"

#define EVENT(kind, which)                                                                         \
	{                                                                                              \
		.known = true, .type = (kind), .config = (which)                                           \
	}
#define READ_MISSES(cache)                                                                         \
	((cache) | PERF_COUNT_HW_CACHE_OP_READ << 8 | PERF_COUNT_HW_CACHE_RESULT_MISS << 16)

const char *const hwc_counter_names[HWC_NUM_COUNTERS] = {
	[HWC_CYCLES] = "cycles",
	[HWC_INSTRUCTIONS] = "instructions",
	[HWC_BRANCH_MISSES] = "branch_misses",
	[HWC_L1_MISSES] = "l1_misses",
	[HWC_L2_MISSES] = "l2_misses",
	[HWC_LLC_MISSES] = "llc_misses",
	[HWC_TLB_MISSES] = "tlb_misses",
	[HWC_SLOTS] = "slots",
	[HWC_RETIRING_SLOTS] = "retiring_slots",
	[HWC_FRONTEND_SLOTS] = "frontend_slots",
	[HWC_BACKEND_SLOTS] = "backend_slots",
	[HWC_PAGE_FAULTS] = "page_faults",
};

static const HwcEvent portable_events[HWC_NUM_COUNTERS] = {
	[HWC_CYCLES] = EVENT(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES),
	[HWC_INSTRUCTIONS] = EVENT(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS),
	[HWC_BRANCH_MISSES] = EVENT(PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES),
	[HWC_L1_MISSES] = EVENT(PERF_TYPE_HW_CACHE, READ_MISSES(PERF_COUNT_HW_CACHE_L1D)),
	[HWC_LLC_MISSES] = EVENT(PERF_TYPE_HW_CACHE, READ_MISSES(PERF_COUNT_HW_CACHE_LL)),
	[HWC_TLB_MISSES] = EVENT(PERF_TYPE_HW_CACHE, READ_MISSES(PERF_COUNT_HW_CACHE_DTLB)),
	[HWC_PAGE_FAULTS] = EVENT(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS)};

/* libpfm4's names.  Of those for one counter, the first that this processor has is used. */
static const struct
{
	HwcCounter counter;
	const char *name;
} specific_events[] = {
	{HWC_L2_MISSES, "MEM_LOAD_RETIRED:L2_MISS"},
	{HWC_L2_MISSES, "MEM_LOAD_UOPS_RETIRED:L2_MISS"},
	{HWC_L2_MISSES, "CORE_TO_L2_CACHEABLE_REQUEST_ACCESS_STATUS:LS_RD_BLK_C"},
	{HWC_L2_MISSES, "L2D_CACHE_REFILL"},

	/* The kernel's portable event for last-level misses does not work on AMD's processors. */
	{HWC_LLC_MISSES, "DEMAND_DATA_CACHE_FILLS_FROM_SYSTEM:DRAM_IO_NEAR"},
	{HWC_LLC_MISSES, "DEMAND_DATA_CACHE_FILLS_FROM_SYSTEM:MEM_IO_LCL"},
	{HWC_LLC_MISSES, "DATA_CACHE_REFILLS_FROM_SYSTEM:LS_MABRESP_LCL_DRAM"},
	{HWC_SLOTS, "TOPDOWN:SLOTS_P"},
	{HWC_RETIRING_SLOTS, "UOPS_RETIRED:SLOTS"},
	{HWC_RETIRING_SLOTS, "UOPS_RETIRED:RETIRE_SLOTS"},
	{HWC_RETIRING_SLOTS, "RETIRED_OPS"},
	{HWC_RETIRING_SLOTS, "OP_RETIRED"},
	{HWC_FRONTEND_SLOTS, "IDQ_UOPS_NOT_DELIVERED:CORE"},
	{HWC_FRONTEND_SLOTS, "DISPATCH_STALLS_1:FE_NO_OPS"},
	{HWC_FRONTEND_SLOTS, "STALL_SLOT_FRONTEND"},
	{HWC_BACKEND_SLOTS, "TOPDOWN:BACKEND_BOUND_SLOTS"},
	{HWC_BACKEND_SLOTS, "DISPATCH_STALLS_1:BE_STALLS"},
	{HWC_BACKEND_SLOTS, "STALL_SLOT_BACKEND"}};

static char *setting;

#ifdef HWC_WITH_PFM

static typeof(pfm_get_os_event_encoding) *encode;

static const char *
load_library(void)
{
	void *library = dlopen("libpfm.so.4", RTLD_NOW | RTLD_LOCAL);
	typeof(pfm_initialize) *initialize = library ? dlsym(library, "pfm_initialize") : NULL;

	if (initialize == NULL || (encode = dlsym(library, "pfm_get_os_event_encoding")) == NULL)
		return "libpfm4 is not installed";
	return initialize() == PFM_SUCCESS ? NULL : "libpfm4 does not support this machine";
}

const char *
hwc_libpfm_problem(void)
{
	static bool tried;
	static const char *problem;

	if (!tried)
		problem = load_library();
	tried = true;
	return problem;
}

static bool
look_up(const char *name, HwcEvent *event)
{
	struct perf_event_attr attributes = {.size = sizeof(attributes)};
	pfm_perf_encode_arg_t request = {.attr = &attributes, .size = sizeof(request)};

	if (hwc_libpfm_problem() || encode(name, PFM_PLM3, PFM_OS_PERF_EVENT, &request) != PFM_SUCCESS)
		return false;
	*event = (HwcEvent){.known = true,
						.type = attributes.type,
						.config = attributes.config,
						.config1 = attributes.config1};
	return true;
}

#else

const char *
hwc_libpfm_problem(void)
{
	return "hwc was built without libpfm4";
}

static bool
look_up(const char *name, HwcEvent *event)
{
	return false;
}

#endif

/* Reads "counter=EVENT, ..." into "events".  Returns what is wrong with it, or NULL. */
static char *
parse_overrides(const char *text, HwcEvent *events)
{
	List *items;
	ListCell *cell;

	if (strcmp(text, "auto") == 0 || strcmp(text, "off") == 0)
		return NULL;
	if (!SplitGUCList(pstrdup(text), ',', &items))
		return "List syntax is invalid.";
	foreach(cell, items)
	{
		char *item = lfirst(cell);
		char *event = strchr(item, '=');
		int c = 0;

		if (event == NULL)
			return "The value must be \"auto\", \"off\" or a list of counter=EVENT.";
		*event++ = '\0';
		while (c < HWC_NUM_COUNTERS && strcmp(item, hwc_counter_names[c]) != 0)
			c++;
		if (c == HWC_NUM_COUNTERS)
			return psprintf("There is no counter \"%s\".", item);
		if (!look_up(event, &events[c]))
			return psprintf("libpfm4 is missing, or knows no event \"%s\" here.", event);
	}
	return NULL;
}

static bool
check_setting(char **value, void **extra, GucSource source)
{
	HwcEvent events[HWC_NUM_COUNTERS];
	char *problem = parse_overrides(*value, events);

	if (problem)
		GUC_check_errdetail("%s", problem);
	return problem == NULL;
}

void
hwc_events_init(void)
{
	DefineCustomStringVariable("hwc.perf_events", "Selects the events that reports count.",
							   "\"auto\", \"off\", or a list of counter=EVENT in libpfm4's names.",
							   &setting, "auto", PGC_SUSET, 0, check_setting, NULL, NULL);
}

bool
hwc_find_events(HwcEvent *events)
{
	memset(events, 0, sizeof(portable_events));
	if (strcmp(setting, "off") == 0)
		return false;

	for (int i = 0; i < (int) lengthof(specific_events); i++)
		if (!events[specific_events[i].counter].known)
			look_up(specific_events[i].name, &events[specific_events[i].counter]);
	for (int c = 0; c < HWC_NUM_COUNTERS; c++)
		if (!events[c].known)
			events[c] = portable_events[c];
	parse_overrides(setting, events);
	return true;
}
