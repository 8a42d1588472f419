/*
 * formula.c
 *	  The cost of loads, copies and branches, from the machine's figures.
 *
 * A cache of size C holds C / W of a working set of size W that is accessed at
 * random, and the TLB likewise.  Nothing here allocates memory.
 */
#include "postgres.h"

#include "cost/formula.h"
#include "kernel/cpu.h"

#define SMALL_PAGE 4096.0
#define TLB_REACH (2048 * SMALL_PAGE)

/* The allocator recycles pieces up to about this size without asking the kernel. */
#define RECYCLED_BYTES (1024.0 * 1024)

/* Keeps the sums finite whatever the planner estimates. */
#define MAX_COUNT 1e100

void
hwc_formula_init(HwcFormula *formula, const HwcFigures *figures)
{
	memset(formula, 0, offsetof(HwcFormula, terms));
	formula->figures = figures->values;
	formula->last_level_cache = figures->values[HWC_FIG_LLC_SIZE];
}

static void
add_term(HwcFormula *formula, HwcTerm term)
{
	if (!(term.count > 0 && term.each_ns > 0))
		return;
	term.count = Min(term.count, MAX_COUNT);
	formula->ns[term.cause] += term.count * term.each_ns;

	for (int t = 0; t < formula->nterms; t++)
		if (formula->terms[t].each_ns == term.each_ns &&
			strcmp(formula->terms[t].noun, term.noun) == 0)
		{
			formula->terms[t].count += term.count;
			return;
		}
	if (formula->nterms < HWC_MAX_TERMS)
		formula->terms[formula->nterms++] = term;
}

static void
add_transfer(HwcFormula *formula, double bytes, const char *noun, HwcFigure rate, HwcCause cause)
{
	add_term(formula, (HwcTerm){noun, bytes, 1 / formula->figures[rate], true, cause});
}

void
hwc_formula_add(HwcFormula *formula, double count, const char *noun, double each_ns, HwcCause cause)
{
	add_term(formula, (HwcTerm){noun, count, each_ns, false, cause});
}

void
hwc_formula_execute(HwcFormula *formula, double count, const char *noun, HwcFigure figure)
{
	hwc_formula_add(formula, count, noun, formula->figures[figure], HWC_CAUSE_EXECUTING);
}

void
hwc_formula_mispredict(HwcFormula *formula, double branches)
{
	hwc_formula_add(formula, branches, "mispredictions", formula->figures[HWC_FIG_MISPREDICTION],
					HWC_CAUSE_MISPREDICTION);
}

static double
share_beyond(double capacity, double working_set)
{
	return working_set > capacity ? 1 - capacity / working_set : 0;
}

void
hwc_formula_translate(HwcFormula *formula, double loads, double working_set)
{
	hwc_formula_add(formula, loads * share_beyond(TLB_REACH, working_set), "TLB misses",
					formula->figures[HWC_FIG_TLB_MISS], HWC_CAUSE_TLB);
}

void
hwc_formula_random(HwcFormula *formula, double loads, double working_set, HwcAccess access)
{
	const double *figures = formula->figures;
	double past_l1 = loads * share_beyond(figures[HWC_FIG_L1_SIZE], working_set);
	double past_l2 = loads * share_beyond(figures[HWC_FIG_L2_SIZE], working_set);
	double past_llc = loads * share_beyond(formula->last_level_cache, working_set);
	double overlap = 1;

	if (!(loads > 0))
		return;
	if (access == HWC_ACCESS_PREFETCHED)
		overlap = figures[HWC_FIG_MEMORY_LATENCY] * figures[HWC_FIG_RANDOM] / HWC_CACHE_LINE;
	else
		hwc_formula_translate(formula, loads, working_set);

	hwc_formula_add(formula, past_l1 - past_l2, "L2 hits", figures[HWC_FIG_L2_LATENCY] / overlap,
					HWC_CAUSE_L2);
	hwc_formula_add(formula, past_l2 - past_llc, "LLC hits", figures[HWC_FIG_LLC_LATENCY] / overlap,
					HWC_CAUSE_LLC);
	hwc_formula_add(formula, past_llc, "cache misses", figures[HWC_FIG_MEMORY_LATENCY] / overlap,
					HWC_CAUSE_MEMORY);
	formula->memory_bytes += Min(past_llc, MAX_COUNT) * HWC_CACHE_LINE;
}

void
hwc_formula_stream(HwcFormula *formula, double bytes, double working_set)
{
	if (!(bytes > 0) || working_set <= formula->figures[HWC_FIG_LLC_SIZE])
		return;
	add_transfer(formula, bytes, "streamed", HWC_FIG_SEQUENTIAL, HWC_CAUSE_MEMORY);
	formula->memory_bytes += Min(bytes, MAX_COUNT);
}

void
hwc_formula_copy(HwcFormula *formula, double bytes)
{
	add_transfer(formula, bytes, "copied", HWC_FIG_SEQUENTIAL, HWC_CAUSE_MEMORY);
}

void
hwc_formula_allocate(HwcFormula *formula, double bytes, HwcAccess access)
{
	bytes -= RECYCLED_BYTES;
	if (access == HWC_ACCESS_PREFETCHED)
		add_transfer(formula, bytes, "fresh", HWC_FIG_FIRST_TOUCH, HWC_CAUSE_PAGE_FAULTS);
	else if (bytes > 0)
	{
		hwc_formula_add(formula, bytes / SMALL_PAGE, "page faults",
						formula->figures[HWC_FIG_PAGE_FAULT], HWC_CAUSE_PAGE_FAULTS);
		formula->page_faults += bytes / SMALL_PAGE;
	}
}

void
hwc_formula_count_faults(HwcFormula *formula, double faults, double mapped_pages)
{
	hwc_formula_add(formula, faults - formula->page_faults, "page faults",
					formula->figures[HWC_FIG_PAGE_FAULT], HWC_CAUSE_PAGE_FAULTS);
	hwc_formula_add(formula, mapped_pages, "pages mapped", formula->figures[HWC_FIG_PAGE_MAPPING],
					HWC_CAUSE_PAGE_FAULTS);
}

void
hwc_formula_read(HwcFormula *formula, double bytes)
{
	add_transfer(formula, bytes, "read", HWC_FIG_FILE_READ, HWC_CAUSE_IO);
}

void
hwc_formula_spill(HwcFormula *formula, double bytes)
{
	if (!(bytes > 0))
		return;
	add_transfer(formula, bytes, "written", HWC_FIG_FILE_WRITE, HWC_CAUSE_IO);
	hwc_formula_read(formula, bytes);
	formula->spilled_bytes += Min(bytes, MAX_COUNT);
}

void
hwc_formula_read_disk(HwcFormula *formula, double pages, double in_order)
{
	add_transfer(formula, pages * in_order * BLCKSZ, "from disk", HWC_FIG_DISK_READ, HWC_CAUSE_IO);
	hwc_formula_add(formula, pages * (1 - in_order), "disk reads",
					formula->figures[HWC_FIG_DISK_LATENCY], HWC_CAUSE_IO);
}

void
hwc_formula_receive(HwcFormula *formula, double bytes, double bandwidth)
{
	add_term(formula, (HwcTerm){"received", bytes, 1 / bandwidth, true, HWC_CAUSE_WAITING});
}

double
hwc_formula_ns(const HwcFormula *formula)
{
	double ns = 0;

	for (int cause = 0; cause < HWC_NUM_CAUSES; cause++)
		ns += formula->ns[cause];
	return ns;
}
