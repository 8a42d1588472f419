/*
 * figures.c
 *	  The figures' names and defaults, their file, and this process's copy of those in force.
 *
 * The defaults are round numbers for a virtual server with a 3 GHz processor.
 *
 * Calibrated figures are kept in a text file in the data directory, as lines of "name = value".
 * The first three lines identify the format, the processor and the host, because backups and
 * standbys copy the file to machines that it does not describe.  The last line is "end", which
 * shows that nothing was cut off.  A file is used whole or not at all.  The planner reads it, so
 * reading uses no memory context and raises no error.
 */
#include "postgres.h"

#include <ctype.h>
#include <sched.h>
#include <unistd.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/fd.h"

#include "machine/control_groups.h"
#include "machine/cpu_caches.h"
#include "machine/figures.h"

#define RELOAD_MICROSECONDS (5 * USECS_PER_SEC)

/* No machine that runs PostgreSQL is this many times off a default. */
#define PLAUSIBLE_RATIO 1e4

#define FORMAT_VERSION "1"
#define MAX_LINE 512
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* One of the file's first lines, whose value must be this machine's. */
typedef struct Identity
{
	const char *name;
	const char *mismatch; /* the complaint if it is not */
	char value[MAX_LINE / 2];
} Identity;

#define IDENTITIES 3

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
	[HWC_FIG_DISK_READ] = {"disk_read", "GB/s", 0.5, "reading a file in order from the disk"},
	[HWC_FIG_DISK_LATENCY] = {"disk_latency", "ns", 2e5, "reading one page from the disk"},
	[HWC_FIG_NUMA_NODES] = {"numa_nodes", "count", 1, "memory nodes"},
	[HWC_FIG_NUMA_LOCAL] = {"numa_local_distance", "relative", 10, "to a core's own memory"},
	[HWC_FIG_NUMA_REMOTE] = {"numa_remote_distance", "relative", 10, "to the farthest memory"},

	[HWC_FIG_WORKER_START] = {"worker_start", "ns", 5e6, "starting and ending parallel workers"},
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
	[HWC_FIG_BATCH_NUMERIC] = {"batch_numeric", "ns", 1.5, "the same on numerics"},
	[HWC_FIG_BATCH_TEXT] = {"batch_text", "ns", 5, "comparing or hashing a string"},
	[HWC_FIG_BATCH_PATTERN] = {"batch_pattern", "ns", 25, "a LIKE on about 32 bytes"},
	[HWC_FIG_BATCH_GROUP_ROW] = {"batch_group_row", "ns", 4, "HwcAgg: finding a row's group"},
	[HWC_FIG_BATCH_PROBE_ROW] = {"batch_probe_row", "ns", 5, "HwcRadixJoin: an outer row"},
	[HWC_FIG_BATCH_BUILD_ROW] = {"batch_build_row", "ns", 10, "HwcRadixJoin: an inner row"},
	[HWC_FIG_BATCH_SORT_ROW] = {"batch_sort_row", "ns", 15, "HwcSort: a row with a short key"},
	[HWC_FIG_BATCH_INDEX_ROW] = {"batch_index_row", "ns", 25,
								 "HwcIndexScan: an entry and its tuple"},
	[HWC_FIG_BATCH_INDEX_SEARCH] = {"batch_index_search", "ns", 80, "HwcIndexJoin: an integer key"},

	[HWC_FIG_CACHED_VALUE] = {"cached_value", "ns", 0.3, "testing or loading a cached value"},
	[HWC_FIG_CACHED_PAGE] = {"cached_page", "ns", 10, "a cached page that is all-visible"},
	[HWC_FIG_CHECKED_PAGE] = {"checked_page", "ns", 100, "any other cached page"},
	[HWC_FIG_CACHE_FILL] = {"cache_fill", "ns", 7, "putting a value into the column cache"},

	[HWC_FIG_PAGE_MAPPING] = {"page_mapping", "ns", 150, "first touch of a page of shared memory"},
	[HWC_FIG_JIT_FUNCTION] = {"jit_function", "ns", 6e5, "compiling a function with JIT"},
	[HWC_FIG_JIT_OPTIMIZATION] = {"jit_optimization", "ns", 1e7, "inlining and optimizing it too"},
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

static bool
is_plausible(HwcFigure figure, double value)
{
	double ratio = value / hwc_figure_info[figure].fallback;

	if (figure == HWC_FIG_CORES && value < 1)
		return false;
	return ratio >= 1 / PLAUSIBLE_RATIO && ratio <= PLAUSIBLE_RATIO;
}

void
hwc_note_figure(HwcFigures *figures, HwcFigure figure, double value, HwcOrigin origin)
{
	if (!is_plausible(figure, value))
		return;
	figures->values[figure] = value;
	figures->origins[figure] = origin;
}

void
hwc_scale_defaults(HwcFigures *figures)
{
	double slowness = hwc_figure_info[HWC_FIG_CLOCK].fallback / figures->values[HWC_FIG_CLOCK];

	if (figures->origins[HWC_FIG_CLOCK] != HWC_ORIGIN_MEASURED)
		return;
	for (int f = HWC_FIRST_ROW_COST; f < HWC_NUM_FIGURES; f++)
		if (figures->origins[f] == HWC_ORIGIN_DEFAULT)
			hwc_note_figure(figures, f, hwc_figure_info[f].fallback * slowness, HWC_ORIGIN_SCALED);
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

static char *
trim(char *text)
{
	char *end = text + strlen(text);

	while (end > text && isspace((unsigned char) end[-1]))
		*--end = '\0';
	while (isspace((unsigned char) *text))
		text++;
	return text;
}

/* The model of the first processor in /proc/cpuinfo, by the fields that x86 and Arm have. */
static void
describe_processor(char *description, Size size, double cores)
{
	static const char *const fields[] = {"model", "cpu family", "CPU implementer", "CPU part"};
	FILE *file = fopen("/proc/cpuinfo", "re");
	char line[MAX_LINE];

	snprintf(description, size, "%.0f cores", cores);
	if (file == NULL)
		return;
	while (fgets(line, sizeof(line), file) && strncmp(line, "flags", 5) != 0 && line[0] != '\n')
		for (int i = 0; i < (int) lengthof(fields); i++)
			if (strncmp(line, fields[i], strlen(fields[i])) == 0 && strchr(line, ':'))
			{
				strlcat(description, " / ", size);
				strlcat(description, trim(strchr(line, ':') + 1), size);
			}
	fclose(file);
}

static void
identify(Identity *identities, const HwcFigures *figures)
{
	identities[0] = (Identity){
		.name = "version", .mismatch = "has another version's format", .value = FORMAT_VERSION};
	identities[1] =
		(Identity){.name = "processor", .mismatch = "was measured on another processor"};
	identities[2] = (Identity){.name = "host", .mismatch = "was measured on another host"};
	describe_processor(identities[1].value, sizeof(identities[1].value),
					   figures->values[HWC_FIG_CORES]);
	(void) gethostname(identities[2].value, sizeof(identities[2].value) - 1);
}

/* Reads "VALUE ORIGIN".  Returns what is wrong with it, or NULL. */
static const char *
parse_figure(HwcFigures *figures, HwcFigure figure, char *text)
{
	char *rest;

	figures->values[figure] = strtod(text, &rest);
	if (!is_plausible(figure, figures->values[figure]))
		return "has an impossible value";
	for (int origin = 0; origin < HWC_NUM_ORIGINS; origin++)
		if (strcmp(trim(rest), hwc_origin_names[origin]) == 0)
		{
			figures->origins[figure] = origin;
			return NULL;
		}
	return "lacks a plain number followed by its origin";
}

static const char *
parse_line(HwcFigures *figures, const Identity *expected, char *line)
{
	char *value = strchr(line, '=');

	if (value == NULL)
		return "is damaged";
	*value++ = '\0';
	if (expected != NULL)
	{
		if (strcmp(trim(line), expected->name) != 0)
			return "is damaged";
		return strcmp(trim(value), expected->value) == 0 ? NULL : expected->mismatch;
	}
	for (int f = 0; f < HWC_NUM_FIGURES; f++)
		if (strcmp(trim(line), hwc_figure_info[f].name) == 0)
			return parse_figure(figures, f, value);
	return "names an unknown figure";
}

static const char *
parse_file(HwcFigures *figures, FILE *file, int *line_number)
{
	Identity identities[IDENTITIES];
	char buffer[MAX_LINE];
	int entries = 0;

	identify(identities, figures);
	while (fgets(buffer, sizeof(buffer), file))
	{
		bool marked = ++*line_number == 1 && strncmp(buffer, BYTE_ORDER_MARK, 3) == 0;
		char *line = trim(marked ? buffer + 3 : buffer);
		const char *problem;

		if (line[0] == '\0' || line[0] == '#')
			continue;
		if (strcmp(line, "end") == 0 && entries >= IDENTITIES)
			return NULL;
		problem = parse_line(figures, entries < IDENTITIES ? &identities[entries] : NULL, line);
		if (problem)
			return problem;
		entries++;
	}
	return "is cut short";
}

/* Overrides the figures with the file's.  If it is not sound, only "problem" is changed. */
static void
read_file(HwcFigures *figures)
{
	FILE *file = fopen(HWC_FIGURES_FILE, "re");
	HwcFigures stored = *figures;
	const char *problem;
	int line = 0;

	if (file == NULL)
	{
		if (errno != ENOENT)
			snprintf(figures->problem, sizeof(figures->problem), "%s cannot be read: %m",
					 HWC_FIGURES_FILE);
		return;
	}
	problem = parse_file(&stored, file, &line);
	fclose(file);

	/* An earlier release's file lacks the figures that have been added since. */
	hwc_scale_defaults(&stored);
	stored.calibrated = true;
	if (problem)
		snprintf(figures->problem, sizeof(figures->problem), "%s %s (line %d)", HWC_FIGURES_FILE,
				 problem, line);
	else
		*figures = stored;
}

void
hwc_write_figures(const HwcFigures *figures)
{
	char *temporary = psprintf("%s.%d.tmp", HWC_FIGURES_FILE, MyProcPid);
	FILE *file = AllocateFile(temporary, "w");
	Identity identities[IDENTITIES];
	bool failed;

	if (file == NULL)
		ereport(ERROR,
				(errcode_for_file_access(), errmsg("could not create file \"%s\": %m", temporary)));

	identify(identities, figures);
	fputs("# Written by hwc_calibrate().  The view hwc_machine explains the figures.\n", file);
	for (int i = 0; i < IDENTITIES; i++)
		fprintf(file, "%s = %s\n", identities[i].name, identities[i].value);
	for (int f = 0; f < HWC_NUM_FIGURES; f++)
		if (figures->origins[f] != HWC_ORIGIN_DEFAULT)
			fprintf(file, "%s = %.10g %s\n", hwc_figure_info[f].name, figures->values[f],
					hwc_origin_names[figures->origins[f]]);
	fputs("end\n", file);

	failed = ferror(file) != 0;
	if (FreeFile(file) != 0 || failed)
	{
		int saved_errno = errno;

		(void) unlink(temporary);
		errno = saved_errno;
		ereport(ERROR,
				(errcode_for_file_access(), errmsg("could not write file \"%s\": %m", temporary)));
	}
	durable_rename(temporary, HWC_FIGURES_FILE, ERROR);
}

const HwcFigures *
hwc_reload_figures(void)
{
	double quota = hwc_cpu_quota();

	hwc_default_figures(&current);
	read_file(&current);

	/* A container's quota may change at any time, and the calibration still holds. */
	if (quota < current.values[HWC_FIG_CORES])
		set_reported(&current, HWC_FIG_CORES, Max(quota, 1));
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
