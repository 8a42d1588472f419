/*
 * events.c
 *	  Chooses the event that each counter counts on this processor.
 *
 * The kernel has portable names for the common ones, and cores.c has the rest.  libpfm4 encodes the
 * events that hwc.perf_events names.  That library is optional, and too large to load in every
 * connection, so it is opened when first needed.
 */
#include "postgres.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>
#ifdef HWC_WITH_PFM
#include <perfmon/pfmlib_perf_event.h>
#else
#include <linux/perf_event.h>
#endif

#include "utils/guc.h"
#include "utils/varlena.h"

#include "machine/events.h"

/* The kernel's PERF_PMU_TYPE_SHIFT, which older headers lack. */
#define PMU_TYPE_SHIFT 32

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
	[HWC_BAD_SPECULATION_SLOTS] = "bad_speculation_slots",
	[HWC_FRONTEND_SLOTS] = "frontend_slots",
	[HWC_BACKEND_SLOTS] = "backend_slots",
	[HWC_OTHER_THREAD_SLOTS] = "other_thread_slots",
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

/* libpfm4's names for L2 misses, for a core that hwc does not know. */
static const char *const l2_miss_names[] = {
	"MEM_LOAD_RETIRED:L2_MISS", "MEM_LOAD_UOPS_RETIRED:L2_MISS",
	"CORE_TO_L2_CACHEABLE_REQUEST_ACCESS_STATUS:LS_RD_BLK_C", "L2D_CACHE_REFILL"};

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
hwc_events_are_off(void)
{
	return strcmp(setting, "off") == 0;
}

HwcEvent
hwc_raw_event(const HwcCoreKind *kind, uint64 config)
{
	return (HwcEvent){
		.known = config != 0, .type = kind->pmu ? kind->pmu : PERF_TYPE_RAW, .config = config};
}

static bool
is_portable_hardware(const HwcEvent *event)
{
	return event->type == PERF_TYPE_HARDWARE || event->type == PERF_TYPE_HW_CACHE;
}

/* Without this, a hybrid processor would count a portable event on its performance cores only. */
static HwcEvent
for_kind(const HwcCoreKind *kind, HwcEvent event)
{
	event.config |= (uint64) kind->pmu << PMU_TYPE_SHIFT;
	return event;
}

HwcEvent
hwc_cycles_event(const HwcCoreKind *kind)
{
	return for_kind(kind, portable_events[HWC_CYCLES]);
}

unsigned
hwc_find_events(const HwcCoreKind *kind, bool is_first_kind, HwcEvent *events)
{
	HwcEvent overrides[HWC_NUM_COUNTERS] = {0};
	unsigned overridden = 0;

	memcpy(events, portable_events, sizeof(portable_events));
	if (kind->events == NULL)
		for (int i = 0; i < (int) lengthof(l2_miss_names) && !events[HWC_L2_MISSES].known; i++)
			look_up(l2_miss_names[i], &events[HWC_L2_MISSES]);
	parse_overrides(setting, overrides);
	for (int c = 0; c < HWC_NUM_COUNTERS; c++)
	{
		if (overrides[c].known)
		{
			events[c] = overrides[c];
			overridden |= 1U << c;
		}
		if (is_portable_hardware(&events[c]))
			events[c] = for_kind(kind, events[c]);
		else if (!is_first_kind)
			events[c].known = false;
	}

	if (kind->events && !overrides[HWC_L2_MISSES].known)
		events[HWC_L2_MISSES] = hwc_raw_event(kind, kind->events->l2_misses);
	if (kind->events && kind->events->llc_misses && !overrides[HWC_LLC_MISSES].known)
		events[HWC_LLC_MISSES] = hwc_raw_event(kind, kind->events->llc_misses);
	return overridden;
}

int
hwc_open_event(const HwcEvent *event, int leader, uint64 period, HwcEventStart start)
{
	struct perf_event_attr attributes = {.size = sizeof(attributes),
										 .type = event->type,
										 .config = event->config,
										 .config1 = event->config1,
										 .sample_period = period,
										 .read_format = PERF_FORMAT_GROUP |
														PERF_FORMAT_TOTAL_TIME_ENABLED |
														PERF_FORMAT_TOTAL_TIME_RUNNING,
										 .disabled = start == HWC_EVENT_DISABLED,
										 .exclude_kernel = true,
										 .exclude_hv = true};

	return (int) syscall(SYS_perf_event_open, &attributes, 0, -1, leader, PERF_FLAG_FD_CLOEXEC);
}
