/*
 * cost.c
 *	  The figures of HwcFirstRows and HwcLateralJoin.
 */
#include "postgres.h"

#include "machine/figures.h"
#include "model/walk.h"
#include "ops/lateral/lateral.h"

/* What a kept row takes besides its columns. */
#define ROW_OVERHEAD 24

/* Reading a block from a temporary file takes about as long as so many index searches. */
#define SEARCHES_PER_READ 4

/* A look-up misses the cache in the index's leaf, and in the table's page and its buffer header. */
#define MISSES_PER_LOOK_UP 6

/* A guess at the rows that a pass keeps for each key */
#define ROWS_PER_KEY 10

/* The store sorts in as much again, and what a pass needs takes the rest. */
double
hwc_picker_rows_in_memory(int width)
{
	return 0.3 * HWC_HASH_MEM_BYTES / (width + ROW_OVERHEAD);
}

static bool
fits_in_memory(double rows, int width)
{
	return rows < hwc_picker_rows_in_memory(width);
}

double
hwc_picker_keeping_ns(double rows, int width)
{
	const double *figures = hwc_figures()->values;

	return HWC_BATCH_SETUP_ROWS * figures[HWC_FIG_ROW] +
		   rows * figures[HWC_FIG_STORE_ROW] * (fits_in_memory(rows, width) ? 2 : 4);
}

double
hwc_picker_search_ns(double rows, int width)
{
	const double *figures = hwc_figures()->values;

	return fits_in_memory(rows, width) ? figures[HWC_FIG_BATCH_INDEX_SEARCH]
									   : SEARCHES_PER_READ * figures[HWC_FIG_INDEX_SEARCH];
}

/* Takes the cheaper of looking all outer rows up and keeping the table. */
static void
predict_picker(HwcWork *work, const HwcPickerPlan *picker, Plan *source, double outer_rows)
{
	double look_up_ns = picker->look_up ? work->formula->figures[HWC_FIG_INDEX_SEARCH] : 0;
	double search_ns = hwc_picker_search_ns(picker->table_rows, source->plan_width);
	bool keeps = picker->table_rows > 0 &&
				 (picker->look_up == NULL ||
				  outer_rows * (look_up_ns - search_ns) >
					  hwc_picker_keeping_ns(picker->table_rows, source->plan_width));
	double kept = hwc_predict_child(work, source, hwc_request(work, keeps, 1));
	double searches = kept > 0 ? outer_rows : 0;

	/* A run may have used both ways.  Its passes test every row, but keep only what is sought. */
	if (work->actual)
	{
		searches = work->actual->searches;
		outer_rows = searches + work->actual->look_ups;
		search_ns = work->formula->figures[HWC_FIG_BATCH_INDEX_SEARCH];
		hwc_formula_execute(work->formula, kept, "rows tested", HWC_FIG_BATCH_PROBE_ROW);
		hwc_formula_random(work->formula, MISSES_PER_LOOK_UP * work->actual->look_ups,
						   picker->table_rows * (source->plan_width + ROW_OVERHEAD),
						   HWC_ACCESS_DEPENDENT);
		kept = Min(kept, searches * ROWS_PER_KEY);
	}
	hwc_formula_execute(work->formula, kept, "rows kept", HWC_FIG_STORE_ROW);
	hwc_formula_add(work->formula, searches, "searches", search_ns, HWC_CAUSE_EXECUTING);
	hwc_formula_add(work->formula, outer_rows - searches, "look-ups", look_up_ns,
					HWC_CAUSE_EXECUTING);
	hwc_predict_output(work, hwc_predict_examined(work));
}

void
hwc_predict_first_rows(HwcWork *work)
{
	const HwcFirstRowsPlan *data = work->data;

	predict_picker(work, &data->picker, outerPlan(work->plan), work->request.loops);
}

void
hwc_predict_lateral_join(HwcWork *work)
{
	const HwcLateralJoinPlan *data = work->data;

	predict_picker(work, &data->picker, innerPlan(work->plan), hwc_predict_streaming_child(work));
}
