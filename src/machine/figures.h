/*
 * figures.h
 *	  What this machine can do: the numbers that every prediction is made from.
 *
 * hwc_calibrate() measures them and keeps them in a file.  The defaults in figures.c apply to any
 * figure that the file lacks, and to all of them if it is missing or cannot be trusted.
 */
#ifndef HWC_MACHINE_FIGURES_H
#define HWC_MACHINE_FIGURES_H

typedef enum HwcFigure
{
	/* The hardware and the kernel */
	HWC_FIG_CORES,
	HWC_FIG_CLOCK,
	HWC_FIG_PEAK_RATE,
	HWC_FIG_L1_SIZE,
	HWC_FIG_L2_SIZE,
	HWC_FIG_LLC_SIZE,
	HWC_FIG_L1_LATENCY,
	HWC_FIG_L2_LATENCY,
	HWC_FIG_LLC_LATENCY,
	HWC_FIG_MEMORY_LATENCY,
	HWC_FIG_TLB_MISS,
	HWC_FIG_PAGE_FAULT,
	HWC_FIG_MISPREDICTION,
	HWC_FIG_SEQUENTIAL,
	HWC_FIG_SEQUENTIAL_ALL,
	HWC_FIG_RANDOM,
	HWC_FIG_RANDOM_ALL,
	HWC_FIG_FIRST_TOUCH,
	HWC_FIG_FILE_WRITE,
	HWC_FIG_FILE_READ,
	HWC_FIG_DISK_READ,
	HWC_FIG_DISK_LATENCY,
	HWC_FIG_NUMA_NODES,
	HWC_FIG_NUMA_LOCAL,
	HWC_FIG_NUMA_REMOTE,

	/* Core's executor, on data in the cache.  From here on, all are nanoseconds. */
	HWC_FIG_WORKER_START,
	HWC_FIG_BUFFER,
	HWC_FIG_ROW,
	HWC_FIG_SCAN_ROW,
	HWC_FIG_COLUMN,
	HWC_FIG_OPERATOR,
	HWC_FIG_NUMERIC,
	HWC_FIG_TEXT,
	HWC_FIG_PATTERN,
	HWC_FIG_CALENDAR,
	HWC_FIG_AGGREGATE,
	HWC_FIG_STORE_ROW,
	HWC_FIG_GROUP_ROW,
	HWC_FIG_PROBE_ROW,
	HWC_FIG_BUILD_ROW,
	HWC_FIG_COMPARISON,
	HWC_FIG_COLLATION,
	HWC_FIG_INDEX_ROW,
	HWC_FIG_INDEX_SEARCH,
	HWC_FIG_GATHER_ROW,
	HWC_FIG_WRITE_ROW,

	/* hwc's operators, on data in the cache */
	HWC_FIG_BATCH_SCAN_ROW,
	HWC_FIG_BATCH_COLUMN,
	HWC_FIG_BATCH_OPERATOR,
	HWC_FIG_BATCH_NUMERIC,
	HWC_FIG_BATCH_TEXT,
	HWC_FIG_BATCH_PATTERN,
	HWC_FIG_BATCH_GROUP_ROW,
	HWC_FIG_BATCH_PROBE_ROW,
	HWC_FIG_BATCH_BUILD_ROW,
	HWC_FIG_BATCH_SORT_ROW,
	HWC_FIG_BATCH_INDEX_ROW,
	HWC_FIG_BATCH_INDEX_SEARCH,

	/* The column cache */
	HWC_FIG_CACHED_VALUE,
	HWC_FIG_CACHED_PAGE,
	HWC_FIG_CHECKED_PAGE,
	HWC_FIG_CACHE_FILL,

	/* What only a report counts */
	HWC_FIG_PAGE_MAPPING,
	HWC_FIG_JIT_FUNCTION,
	HWC_FIG_JIT_OPTIMIZATION,
	HWC_NUM_FIGURES
} HwcFigure;

#define HWC_FIRST_ROW_COST HWC_FIG_WORKER_START

typedef enum HwcOrigin
{
	HWC_ORIGIN_DEFAULT,
	HWC_ORIGIN_REPORTED, /* by the operating system */
	HWC_ORIGIN_SCALED,	 /* the default, adjusted to the measured clock */
	HWC_ORIGIN_MEASURED,
	HWC_NUM_ORIGINS
} HwcOrigin;

typedef struct HwcFigureInfo
{
	const char *name;
	const char *unit;
	double fallback;
	const char *description;
} HwcFigureInfo;

typedef struct HwcFigures
{
	double values[HWC_NUM_FIGURES]; /* positive and finite.  GB/s are bytes per nanosecond. */
	HwcOrigin origins[HWC_NUM_FIGURES];
	bool calibrated;
	char problem[160]; /* why the file was not used; empty if it was, or if there is none */
} HwcFigures;

extern const HwcFigureInfo hwc_figure_info[HWC_NUM_FIGURES];
extern const char *const hwc_origin_names[HWC_NUM_ORIGINS];

extern void hwc_default_figures(HwcFigures *figures);

/* The figures in force.  Another connection's calibration shows within a few seconds. */
extern const HwcFigures *hwc_figures(void);

/* The same, but reads the file again first. */
extern const HwcFigures *hwc_reload_figures(void);

/* Sets a figure, unless the value could not be true of any machine. */
extern void hwc_note_figure(HwcFigures *figures, HwcFigure figure, double value, HwcOrigin origin);

/* Adjusts the costs that are still at their defaults to the clock, if that was measured. */
extern void hwc_scale_defaults(HwcFigures *figures);

/* Replaces the file atomically. */
extern void hwc_write_figures(const HwcFigures *figures);

#define HWC_FIGURES_FILE "hwc_machine.conf"

#endif
