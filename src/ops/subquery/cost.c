/*
 * cost.c
 *	  The figures of HwcSubquery.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "machine/figures.h"
#include "model/walk.h"
#include "ops/subquery/subquery.h"

/* What a hash table needs for a result, besides its columns */
#define ENTRY_BYTES 48

/* A result that does not fit goes through a sort, which takes as long as storing so many rows. */
#define STORES_PER_OVERFLOW 10

static bool
has_one_integer_key(const HwcSubqueryPlan *data)
{
	Oid type = exprType(linitial(data->columns));

	return list_length(data->operators) == 1 &&
		   (type == INT2OID || type == INT4OID || type == INT8OID || type == DATEOID);
}

double
hwc_keeping_ns(const HwcSubqueryPlan *data, const Plan *pass)
{
	const double *figures = hwc_figures()->values;
	double rows = pass->plan_rows;
	double bytes = pass->plan_width + ENTRY_BYTES;
	double hashing_ns = rows * figures[HWC_FIG_BATCH_BUILD_ROW];

	/* Such keys mostly lie close together, and then serve as positions in an array. */
	if (has_one_integer_key(data))
	{
		if (list_length(data->columns) == 1)
			return 0;
		bytes = pass->plan_width + sizeof(uint32);
		hashing_ns = 0;
	}
	return hashing_ns + Max(rows - (double) get_hash_memory_limit() / bytes, 0) *
							STORES_PER_OVERFLOW * figures[HWC_FIG_STORE_ROW];
}

void
hwc_predict_subquery(HwcWork *work)
{
	const HwcSubqueryPlan *data = work->data;
	Plan *pass = innerPlan(work->plan);
	HwcRequest calls = work->request;
	HwcRequest passes = hwc_request(work, work->request.processes, 1);
	double rows;

	if (pass == NULL)
	{
		pass = outerPlan(work->plan);
		passes.loops = calls.loops;
	}
	else
	{
		/*
		 * Whichever way is cheaper takes nearly all of the work.  Each process makes its own pass.
		 */
		if (calls.loops * data->call_ns < passes.loops * data->pass_ns)
			passes.loops = 0;
		else
			calls.loops = 0;
		hwc_predict_child(work, outerPlan(work->plan), calls);
	}

	passes.feeds_batches = true;
	rows = hwc_predict_child(work, pass, passes);
	hwc_formula_execute(work->formula, rows, "rows kept", HWC_FIG_BATCH_BUILD_ROW);
}
