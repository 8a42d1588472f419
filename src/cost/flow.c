/*
 * flow.c
 *	  Formulas for Materialize, Memoize, gathers, exchanges and the merging of streams.
 */
#include "postgres.h"

#include <math.h>

#include "cost/flow.h"

/* Shorter work is not worth a launch: a new process also has page faults to take. */
#define MIN_LAUNCHES_OF_WORK 6

/* However quickly they start, workers are better left to other queries than given less work. */
#define MIN_WORK_NS 50e6

/* The leader and the postmaster start workers one after another, which delays all that follow. */
#define SERIAL_SHARE_OF_LAUNCH 0.2

void
hwc_cost_material(HwcFormula *formula, const HwcMaterialFigures *material)
{
	double bytes = material->stored * (material->width + HWC_TUPLE_OVERHEAD);

	hwc_formula_execute(formula, material->stored, "rows stored", HWC_FIG_STORE_ROW);
	hwc_formula_execute(formula, material->read, "rows read", HWC_FIG_ROW);
	if (bytes > Max(material->passes, 1) * material->memory &&
		material->read > 2 * material->stored)
		hwc_formula_read(formula, material->read * (material->width + sizeof(Datum)));
}

/* Each value is measured, and then written.  The price of storing a row includes the first. */
void
hwc_cost_copying(HwcFormula *formula, double rows, int columns, double width)
{
	hwc_formula_execute(formula, 2 * rows * (columns - 1), "columns", HWC_FIG_COLUMN);
	hwc_formula_copy(formula, rows * width);
}

static double
entry_bytes(const HwcMemoizeFigures *cache)
{
	return (cache->rows_per_entry + 1) * (cache->width + HWC_TUPLE_OVERHEAD);
}

double
hwc_memoize_misses(const HwcMemoizeFigures *cache)
{
	double misses = Min(cache->calls, cache->entries * cache->processes);

	/* The estimate is capped at what fits, so a full cache may be missed by most calls. */
	if (cache->entries == 0 || cache->entries * entry_bytes(cache) > cache->memory / 2)
		return (misses + cache->calls) / 2;
	return misses;
}

void
hwc_cost_memoize(HwcFormula *formula, const HwcMemoizeFigures *cache, double stored,
				 double returned)
{
	hwc_formula_execute(formula, 2 * cache->calls, "lookups", HWC_FIG_GROUP_ROW);
	hwc_formula_random(formula, 3 * cache->calls, Min(cache->entries, stored) * entry_bytes(cache),
					   HWC_ACCESS_DEPENDENT);
	hwc_formula_execute(formula, 2 * stored, "rows stored", HWC_FIG_STORE_ROW);
	hwc_formula_execute(formula, returned, "rows", HWC_FIG_ROW);
}

/* Returns how many rows come from the workers. */
static double
cost_launches(HwcFormula *formula, const HwcGatherFigures *gather)
{
	double each_ns = formula->figures[HWC_FIG_WORKER_START] *
					 (1 + SERIAL_SHARE_OF_LAUNCH * (gather->workers - 1));

	if (gather->workers > 0)
		hwc_formula_add(formula, gather->launches, "launches", each_ns, HWC_CAUSE_WAITING);
	return gather->rows * gather->workers / gather->processes;
}

void
hwc_cost_gather(HwcFormula *formula, const HwcGatherFigures *gather)
{
	hwc_formula_execute(formula, cost_launches(formula, gather), "rows gathered",
						HWC_FIG_GATHER_ROW);
}

void
hwc_cost_batch_gather(HwcFormula *formula, const HwcGatherFigures *gather, int columns,
					  double width)
{
	double rows = cost_launches(formula, gather);

	hwc_formula_execute(formula, rows * columns, "values gathered", HWC_FIG_BATCH_COLUMN);
	hwc_formula_read(formula, rows * width);
}

void
hwc_cost_exchange(HwcFormula *formula, const HwcExchangeFigures *exchange)
{
	double bytes = exchange->rows * (exchange->width + sizeof(uint64));

	hwc_cost_keys(formula, &exchange->keys, exchange->rows, true);
	hwc_formula_execute(formula, 2 * exchange->rows * (exchange->columns + 1), "values moved",
						HWC_FIG_BATCH_COLUMN);
	hwc_formula_allocate(formula, fmin(bytes, exchange->memory), HWC_ACCESS_PREFETCHED);
	hwc_formula_spill(formula, bytes - exchange->memory);
}

bool
hwc_repays_launch(const HwcFigures *figures, double ns)
{
	return ns >= fmax(MIN_LAUNCHES_OF_WORK * figures->values[HWC_FIG_WORKER_START], MIN_WORK_NS);
}

/* With p processes the work takes ns / p, and each adds its serial share of a launch. */
int
hwc_useful_workers(const HwcFigures *figures, double ns, int allowed, bool leader_works)
{
	double serial_ns = figures->values[HWC_FIG_WORKER_START] * SERIAL_SHARE_OF_LAUNCH;
	double processes = fmin(sqrt(ns / serial_ns), rint(figures->values[HWC_FIG_CORES]));
	int workers = Min((int) processes - leader_works, allowed);

	return !hwc_repays_launch(figures, ns) || workers + leader_works < 2 ? 0 : workers;
}

void
hwc_cost_merge(HwcFormula *formula, double rows, double streams)
{
	hwc_formula_execute(formula, rows * log2(Max(streams, 2)), "rows compared", HWC_FIG_ROW);
}
