/*
 * cores.c
 *	  Recognizes the processor, and holds the events of each core that hwc knows.
 *
 * The encodings and the model numbers are those of Linux's tools/perf/pmu-events, and the comments
 * give the events' names there.  They do not come from libpfm4, whose version 4.13 knows neither
 * hybrid processors nor Zen 5, and encodes Intel's TOPDOWN.BACKEND_BOUND_SLOTS wrongly.
 */
#include "postgres.h"

#include <fnmatch.h>

#include "machine/cores.h"

#define MAX_LINE 256

/* MEM_LOAD_RETIRED.L2_MISS, and MEM_LOAD_UOPS_RETIRED.L2_MISS since Crestmont */
#define INTEL_L2_MISSES 0x10d1
#define CRESTMONT_L2_MISSES 0x80d1

/* l2_cache_req_stat.ls_rd_blk_c */
#define ZEN_L2_MISSES 0x0864

/*
 * ls_dmnd_fills_from_sys, from all beyond this core's L3: memory (0x08) and another L3 (0x04) of
 * this node, memory (0x40) and an L3 (0x10) of another node, and extension memory (0x80).
 */
#define ZEN_LLC_MISSES(sources) ((sources) << 8 | 0x43)

/* L2D_CACHE_REFILL */
#define ARM_L2_MISSES 0x17

static const uint64 broadwell_slots[HWC_NUM_SLOT_EVENTS] = {
	[HWC_SLOT_TOTAL] = 0x003c,		 /* CPU_CLK_UNHALTED.THREAD_P */
	[HWC_SLOT_RETIRED] = 0x02c2,	 /* UOPS_RETIRED.RETIRE_SLOTS */
	[HWC_SLOT_FRONTEND] = 0x019c,	 /* IDQ_UOPS_NOT_DELIVERED.CORE */
	[HWC_SLOT_ISSUED] = 0x010e,		 /* UOPS_ISSUED.ANY */
	[HWC_SLOT_RECOVERY] = 0x100030d, /* INT_MISC.RECOVERY_CYCLES */
};

static const uint64 skylake_slots[HWC_NUM_SLOT_EVENTS] = {
	[HWC_SLOT_TOTAL] = 0x003c,	[HWC_SLOT_RETIRED] = 0x02c2,  [HWC_SLOT_FRONTEND] = 0x019c,
	[HWC_SLOT_ISSUED] = 0x010e, [HWC_SLOT_RECOVERY] = 0x010d,
};

/* With SMT, those two need to count the other thread's cycles too, which takes a privilege. */
static const uint64 shared_skylake_slots[HWC_NUM_SLOT_EVENTS] = {
	[HWC_SLOT_RETIRED] = 0x02c2,
	[HWC_SLOT_FRONTEND] = 0x019c,
};

/*
 * These are Intel's events for use without the PERF_METRICS register.  That register cannot raise
 * the signals that place events in row-at-a-time nodes, and most virtual machines lack it.
 */
static const uint64 ice_lake_slots[HWC_NUM_SLOT_EVENTS] = {
	[HWC_SLOT_TOTAL] = 0x01a4,		 /* TOPDOWN.SLOTS_P */
	[HWC_SLOT_RETIRED] = 0x02c2,	 /* UOPS_RETIRED.SLOTS */
	[HWC_SLOT_FRONTEND] = 0x019c,	 /* IDQ_UOPS_NOT_DELIVERED.CORE */
	[HWC_SLOT_BACKEND] = 0x02a4,	 /* TOPDOWN.BACKEND_BOUND_SLOTS */
	[HWC_SLOT_DROPPED] = 0x100d,	 /* INT_MISC.UOP_DROPPING */
	[HWC_SLOT_RECOVERY] = 0x104010d, /* INT_MISC.CLEARS_COUNT */
};

static const uint64 golden_cove_slots[HWC_NUM_SLOT_EVENTS] = {
	[HWC_SLOT_TOTAL] = 0x01a4,	 [HWC_SLOT_RETIRED] = 0x02c2, [HWC_SLOT_FRONTEND] = 0x019c,
	[HWC_SLOT_BACKEND] = 0x02a4, [HWC_SLOT_DROPPED] = 0x10ad,
};

static const uint64 lion_cove_slots[HWC_NUM_SLOT_EVENTS] = {
	[HWC_SLOT_TOTAL] = 0x01a4,
	[HWC_SLOT_RETIRED] = 0x02c2,
	[HWC_SLOT_FRONTEND] = 0x019c,
	[HWC_SLOT_BACKEND] = 0x02a4,
};

static const uint64 gracemont_slots[HWC_NUM_SLOT_EVENTS] = {
	[HWC_SLOT_TOTAL] = 0x003c,	  /* CPU_CLK_UNHALTED.CORE_P */
	[HWC_SLOT_RETIRED] = 0x00c2,  /* TOPDOWN_RETIRING.ALL */
	[HWC_SLOT_FRONTEND] = 0x0071, /* TOPDOWN_FE_BOUND.ALL */
	[HWC_SLOT_BACKEND] = 0x0074,  /* TOPDOWN_BE_BOUND.ALL */
};

static const uint64 crestmont_slots[HWC_NUM_SLOT_EVENTS] = {
	[HWC_SLOT_TOTAL] = 0x003c,	 [HWC_SLOT_RETIRED] = 0x0072, [HWC_SLOT_FRONTEND] = 0x0071,
	[HWC_SLOT_BACKEND] = 0x0074, [HWC_SLOT_WASTED] = 0x0073, /* TOPDOWN_BAD_SPECULATION.ALL_P */
};

static const uint64 skymont_slots[HWC_NUM_SLOT_EVENTS] = {
	[HWC_SLOT_TOTAL] = 0x003c,	 [HWC_SLOT_RETIRED] = 0x02c2, [HWC_SLOT_FRONTEND] = 0x019c,
	[HWC_SLOT_BACKEND] = 0x02a4, [HWC_SLOT_WASTED] = 0x0073,
};

static const uint64 zen3_slots[HWC_NUM_SLOT_EVENTS] = {[HWC_SLOT_RETIRED] = 0x00c1};

static const uint64 zen4_slots[HWC_NUM_SLOT_EVENTS] = {
	[HWC_SLOT_TOTAL] = 0x0076,		   /* ls_not_halted_cyc */
	[HWC_SLOT_RETIRED] = 0x00c1,	   /* ex_ret_ops */
	[HWC_SLOT_FRONTEND] = 0x1000001a0, /* de_no_dispatch_per_slot.no_ops_from_frontend */
	[HWC_SLOT_BACKEND] = 0x100001ea0,  /* de_no_dispatch_per_slot.backend_stalls */
	[HWC_SLOT_ISSUED] = 0x07aa,		   /* de_src_op_disp.all */
};

/* Arm's formulas also have STALL_SLOT, which is the sum of the two stalls here. */
static const uint64 neoverse_slots[HWC_NUM_SLOT_EVENTS] = {
	[HWC_SLOT_TOTAL] = 0x11,	/* CPU_CYCLES */
	[HWC_SLOT_RETIRED] = 0x3a,	/* OP_RETIRED */
	[HWC_SLOT_FRONTEND] = 0x3e, /* STALL_SLOT_FRONTEND */
	[HWC_SLOT_BACKEND] = 0x3d,	/* STALL_SLOT_BACKEND */
	[HWC_SLOT_ISSUED] = 0x3b,	/* OP_SPEC */
	[HWC_SLOT_RECOVERY] = 0x10, /* BR_MIS_PRED */
};

static const uint64 neoverse3_slots[HWC_NUM_SLOT_EVENTS] = {
	[HWC_SLOT_TOTAL] = 0x11,	[HWC_SLOT_RETIRED] = 0x3a,
	[HWC_SLOT_FRONTEND] = 0x3e, [HWC_SLOT_BACKEND] = 0x3d,
	[HWC_SLOT_ISSUED] = 0x3b,	[HWC_SLOT_RECOVERY] = 0x8162, /* STALL_FRONTEND_FLUSH */
};

#define INTEL(l2, slots, ...)                                                                      \
	{                                                                                              \
		.l2_misses = (l2), .slot_events = (slots), .formula = { __VA_ARGS__ }                      \
	}
#define ZEN(sources, slots, ...)                                                                   \
	{                                                                                              \
		.l2_misses = ZEN_L2_MISSES, .llc_misses = ZEN_LLC_MISSES(sources), .slot_events = (slots), \
		.formula = {                                                                               \
			__VA_ARGS__                                                                            \
		}                                                                                          \
	}
#define NEOVERSE(slots, ...)                                                                       \
	{                                                                                              \
		.l2_misses = ARM_L2_MISSES, .slot_events = (slots), .formula = {                           \
			.method = HWC_SLOTS_NEOVERSE,                                                          \
			__VA_ARGS__                                                                            \
		}                                                                                          \
	}

static const HwcCoreEvents broadwell =
	INTEL(INTEL_L2_MISSES, broadwell_slots, .method = HWC_SLOTS_BROADWELL, .width = 4);
static const HwcCoreEvents skylake =
	INTEL(INTEL_L2_MISSES, skylake_slots, .method = HWC_SLOTS_BROADWELL, .width = 4);
static const HwcCoreEvents shared_skylake =
	INTEL(INTEL_L2_MISSES, shared_skylake_slots, .method = HWC_SLOTS_INCOMPLETE);
static const HwcCoreEvents ice_lake =
	INTEL(INTEL_L2_MISSES, ice_lake_slots, .method = HWC_SLOTS_ICE_LAKE, .width = 1,
		  .backend_recovery = -5);
static const HwcCoreEvents golden_cove =
	INTEL(INTEL_L2_MISSES, golden_cove_slots, .method = HWC_SLOTS_ICE_LAKE, .width = 1);
static const HwcCoreEvents lion_cove =
	INTEL(INTEL_L2_MISSES, lion_cove_slots, .method = HWC_SLOTS_ICE_LAKE, .width = 1);
static const HwcCoreEvents gracemont =
	INTEL(INTEL_L2_MISSES, gracemont_slots, .method = HWC_SLOTS_ICE_LAKE, .width = 5);
static const HwcCoreEvents crestmont =
	INTEL(CRESTMONT_L2_MISSES, crestmont_slots, .method = HWC_SLOTS_CRESTMONT, .width = 6);
static const HwcCoreEvents skymont =
	INTEL(CRESTMONT_L2_MISSES, skymont_slots, .method = HWC_SLOTS_CRESTMONT, .width = 8);

static const HwcCoreEvents zen = ZEN(0x58, NULL, .method = HWC_SLOTS_INCOMPLETE);
static const HwcCoreEvents zen3 = ZEN(0x5c, zen3_slots, .method = HWC_SLOTS_INCOMPLETE);
static const HwcCoreEvents zen4 = ZEN(0xdc, zen4_slots, .method = HWC_SLOTS_ZEN, .width = 6);
static const HwcCoreEvents zen5 = ZEN(0xdc, zen4_slots, .method = HWC_SLOTS_ZEN, .width = 8);

static const HwcCoreEvents neoverse_n1 = {.l2_misses = ARM_L2_MISSES};
static const HwcCoreEvents neoverse_v1 =
	NEOVERSE(neoverse_slots, .width = 8, .frontend_recovery = 4 * 8);
static const HwcCoreEvents early_neoverse_n2 =
	NEOVERSE(neoverse_slots, .width = 5, .frontend_recovery = 5, .backend_recovery = 3 * 5,
			 .frontend_excess = 1);
static const HwcCoreEvents neoverse_n2 =
	NEOVERSE(neoverse_slots, .width = 5, .frontend_recovery = 5, .backend_recovery = 3 * 5);
static const HwcCoreEvents neoverse_v2 =
	NEOVERSE(neoverse_slots, .width = 8, .frontend_recovery = 8, .backend_recovery = 3 * 8);
static const HwcCoreEvents neoverse_n3 =
	NEOVERSE(neoverse3_slots, .width = 5, .frontend_recovery = 5);
static const HwcCoreEvents neoverse_v3 =
	NEOVERSE(neoverse3_slots, .width = 10, .frontend_recovery = 10);

/* The kernel's names for the kinds of core in a hybrid processor. */
static const char *const hybrid_pmus[HWC_MAX_CORE_KINDS] = {"cpu_core", "cpu_atom", "cpu_lowpower"};

/* The first row that matches applies. */
static const struct
{
	const char *vendor; /* on Arm, the implementer */
	long family;		/* on Arm, the part */
	const char *models; /* patterns for two hexadecimal digits; on Arm, variant and revision */
	const HwcCoreEvents *cores[HWC_MAX_CORE_KINDS]; /* in the order of hybrid_pmus */
} processors[] = {
	{"GenuineIntel", 6, "3D 4[7F] 56", {&broadwell}},
	{"GenuineIntel", 6, "[4589]E 55 A[56]", {&skylake}},
	{"GenuineIntel", 6, "6[AC] 7[DE] 8[CD] A7", {&ice_lake}},
	{"GenuineIntel", 6, "[8C]F A[DE]", {&golden_cove}},
	{"GenuineIntel", 6, "9[7A] B[7AF]", {&golden_cove, &gracemont}},
	{"GenuineIntel", 6, "A[AC] B5", {&golden_cove, &crestmont}},
	{"GenuineIntel", 6, "BD C[56]", {&lion_cove, &skymont, &crestmont}},
	{"GenuineIntel", 6, "BE", {&gracemont}},
	{"GenuineIntel", 6, "AF B6", {&crestmont}},
	{"AuthenticAMD", 23, "*", {&zen}},
	{"AuthenticAMD", 25, "[0245]?", {&zen3}},
	{"AuthenticAMD", 25, "*", {&zen4}},
	{"AuthenticAMD", 26, "[012467]?", {&zen5}},
	{"0x41", 0xd0c, "*", {&neoverse_n1}},
	{"0x41", 0xd40, "*", {&neoverse_v1}},
	{"0x41", 0xd49, "0[012]", {&early_neoverse_n2}},
	{"0x41", 0xd49, "*", {&neoverse_n2}},
	{"0x41", 0xd4f, "*", {&neoverse_v2}},
	{"0x41", 0xd8e, "*", {&neoverse_n3}},
	{"0x41", 0xd84, "*", {&neoverse_v3}},
};

typedef struct Identity
{
	char vendor[16];
	long family;
	long model;
} Identity;

/* Reads the first paragraph of /proc/cpuinfo. */
static Identity
identify_processor(void)
{
	FILE *file = fopen("/proc/cpuinfo", "re");
	Identity identity = {0};
	char line[MAX_LINE];

	if (file == NULL)
		return identity;
	while (fgets(line, sizeof(line), file) && line[0] != '\n')
	{
		char *value = strstr(line, ": ");

		if (value == NULL)
			continue;
		value += 2;
		line[strcspn(line, "\t:")] = value[strcspn(value, "\n")] = '\0';
		if (strcmp(line, "vendor_id") == 0 || strcmp(line, "CPU implementer") == 0)
			strlcpy(identity.vendor, value, sizeof(identity.vendor));
		else if (strcmp(line, "cpu family") == 0 || strcmp(line, "CPU part") == 0)
			identity.family = strtol(value, NULL, 0);
		else if (strcmp(line, "model") == 0 || strcmp(line, "CPU revision") == 0)
			identity.model += strtol(value, NULL, 0);
		else if (strcmp(line, "CPU variant") == 0)
			identity.model += 16 * strtol(value, NULL, 0);
	}
	fclose(file);
	return identity;
}

static bool
matches_model(const char *patterns, long model)
{
	char digits[MAX_LINE];
	char copy[MAX_LINE];
	char *rest = copy;

	snprintf(digits, sizeof(digits), "%02lX", model);
	strlcpy(copy, patterns, sizeof(copy));
	while (rest != NULL)
		if (fnmatch(strsep(&rest, " "), digits, 0) == 0)
			return true;
	return false;
}

/* The number in a file of the kernel's; 0 if there is none. */
static long
read_number(const char *path)
{
	FILE *file = fopen(path, "re");
	char line[MAX_LINE];
	long number;

	if (file == NULL)
		return 0;
	number = fgets(line, sizeof(line), file) ? strtol(line, NULL, 10) : 0;
	fclose(file);
	return number;
}

static const HwcCoreEvents *
events_of(const Identity *identity, int kind)
{
	for (int p = 0; p < (int) lengthof(processors); p++)
		if (strcmp(processors[p].vendor, identity->vendor) == 0 &&
			processors[p].family == identity->family &&
			matches_model(processors[p].models, identity->model))
		{
			const HwcCoreEvents *events = processors[p].cores[kind];

			if (events && events->formula.method == HWC_SLOTS_BROADWELL &&
				read_number("/sys/devices/system/cpu/smt/active") != 0)
				return &shared_skylake;
			return events;
		}
	return NULL;
}

int
hwc_detect_core_kinds(HwcCoreKind *kinds)
{
	Identity identity = identify_processor();
	int nkinds = 0;

	for (int k = 0; k < HWC_MAX_CORE_KINDS; k++)
	{
		char path[MAX_LINE];
		long pmu;

		snprintf(path, sizeof(path), "/sys/bus/event_source/devices/%s/type", hybrid_pmus[k]);
		pmu = read_number(path);
		if (pmu > 0)
			kinds[nkinds++] = (HwcCoreKind){.pmu = (uint32) pmu, .events = events_of(&identity, k)};
	}
	if (nkinds == 0)
		kinds[nkinds++] = (HwcCoreKind){.events = events_of(&identity, 0)};
	return nkinds;
}

bool
hwc_has_nmi_watchdog(void)
{
	return read_number("/proc/sys/kernel/nmi_watchdog") != 0;
}
