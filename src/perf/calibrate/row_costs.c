/*
 * row_costs.c
 *	  Measures what the executor's steps cost for each row, with small queries of its own.
 *
 * A "probe" is a query and a baseline whose difference in time depends mostly on one figure.  The
 * model is linear in every figure, so it can be solved for the value that predicts the measured
 * difference.  The order of the probes matters: each relies on the figures found before it.
 *
 * The tables are temporary and fit in the cache.  Where none can be created, as on a standby, the
 * figures stay at their defaults, scaled to the measured clock.
 */
#include "postgres.h"

#include <alloca.h>

#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "executor/spi.h"
#include "jit/jit.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "tcop/tcopprot.h"

#include "compat.h"
#include "machine/clock.h"
#include "perf/calibrate/rounds.h"
#include "perf/calibrate/row_costs.h"
#include "perf/record/observer.h"
#include "perf/report/report.h"
#include "perf/statement.h"
#include "plan/supervisor.h"

#define BUFFER_ACCESSES 10000

/* Compiling takes long and varies little, so it is timed only in one of so many rounds. */
#define ROUNDS_PER_COMPILATION 8

/* Each round runs this many bytes further down the stack. */
#define STACK_STEP 208

/* A result that differs from the scaled default by more than this factor is taken for noise. */
#define MAX_SURPRISE 6

typedef enum Engine
{
	CORE,
	CORE_BY_INDEX,
	CORE_IN_WORKER,
	CORE_COMPILED,
	CORE_OPTIMIZED,
	BATCHES,
	BATCHES_BY_INDEX
} Engine;

typedef struct Probe
{
	HwcFigure figure;
	Engine engine;
	const char *query;
	const char *baseline;
} Probe;

/*
 * a is in order and b is a permutation of it.  u and v are their hash values, and h has a thousand
 * such values in random order.  Keys that lie close together would spare hwc its hash tables.
 */
static const char *const create_tables =
	"CREATE TEMP TABLE hwc_ints AS SELECT i AS a, i * 7919 % 40000 + 1 AS b, i % 16 AS g,"
	"  i AS c1, i AS c2, i AS c3, i AS c4, i AS c5, i AS z FROM generate_series(1, 40000) i;"
	"CREATE TEMP TABLE hwc_keys AS SELECT hashint4(a) AS u, hashint4(b) AS v,"
	"  hashint4(abs(hashint4(a) % 1000)) AS h FROM hwc_ints;"
	"CREATE TEMP TABLE hwc_some AS SELECT DISTINCT h FROM hwc_keys;"
	"CREATE TEMP TABLE hwc_values AS SELECT (i * 1.07)::numeric(12, 2) AS n,"
	"  s COLLATE \"C\" AS s, left(s, 8) COLLATE \"C\" AS k, left(s, 9) COLLATE \"C\" AS l,"
	"  to_timestamp(1e9 + i * 9973) AS t"
	"  FROM generate_series(1, 20000) i, concat(hashint4(i), ' ', i, ' ', hashint4(-i), 'xyz') s;"
	"CREATE TEMP TABLE hwc_few AS SELECT i AS a FROM generate_series(0, 15) i;"
	"CREATE UNIQUE INDEX ON hwc_ints (a);"
	"ANALYZE hwc_ints, hwc_keys, hwc_some, hwc_values, hwc_few";

/* It has a scan, a join and a grouping to compile, and next to no rows. */
static const char compiled_query[] =
	"SELECT f.a % 2, sum(f.a + g.a), count(*) FROM hwc_few f JOIN hwc_few g ON f.a = g.a"
	"  WHERE f.a > 0 GROUP BY 1";

static const Probe probes[] = {
	{HWC_FIG_SCAN_ROW, CORE, "SELECT FROM hwc_ints", "SELECT FROM hwc_few"},
	{HWC_FIG_COLUMN, CORE, "SELECT z FROM hwc_ints", "SELECT a FROM hwc_ints"},
	{HWC_FIG_OPERATOR, CORE, "SELECT a + a - a + a - a + a - a + a - a FROM hwc_ints",
	 "SELECT a FROM hwc_ints"},
	{HWC_FIG_AGGREGATE, CORE, "SELECT count(b), sum(b), min(b), max(b), bit_or(b) FROM hwc_ints",
	 "SELECT count(b) FROM hwc_ints"},
	{HWC_FIG_ROW, CORE, "SELECT FROM (SELECT a FROM hwc_ints OFFSET 0) t WHERE a IS NOT NULL",
	 "SELECT a FROM hwc_ints"},
	{HWC_FIG_NUMERIC, CORE, "SELECT n * n + n - n FROM hwc_values", "SELECT n FROM hwc_values"},
	{HWC_FIG_TEXT, CORE, "SELECT k = l, k < l, s > l, s = k FROM hwc_values",
	 "SELECT l FROM hwc_values"},
	{HWC_FIG_PATTERN, CORE, "SELECT s LIKE '%12%98%' FROM hwc_values", "SELECT s FROM hwc_values"},
	{HWC_FIG_CALENDAR, CORE, "SELECT date_trunc('month', t AT TIME ZONE 'UTC+1') FROM hwc_values",
	 "SELECT t FROM hwc_values"},
	{HWC_FIG_STORE_ROW, CORE, "SELECT FROM generate_series(1, 20000)", "SELECT"},
	{HWC_FIG_GROUP_ROW, CORE, "SELECT g FROM hwc_ints GROUP BY g", "SELECT g FROM hwc_ints"},
	{HWC_FIG_PROBE_ROW, CORE, "SELECT FROM hwc_keys JOIN hwc_some USING (h)",
	 "SELECT h FROM hwc_keys"},
	{HWC_FIG_BUILD_ROW, CORE, "SELECT FROM hwc_keys i JOIN hwc_keys j ON i.u = j.v",
	 "SELECT FROM hwc_keys JOIN hwc_some USING (h)"},
	{HWC_FIG_COLLATION, CORE, "SELECT s COLLATE \"default\" FROM hwc_values ORDER BY 1",
	 "SELECT s FROM hwc_values ORDER BY 1"},
	{HWC_FIG_INDEX_ROW, CORE_BY_INDEX, "SELECT b FROM hwc_ints WHERE a > 0", "SELECT"},
	{HWC_FIG_INDEX_SEARCH, CORE_BY_INDEX,
	 "SELECT (SELECT b FROM hwc_ints j WHERE j.a = i.a) FROM hwc_ints i WHERE a <= 10000",
	 "SELECT b FROM hwc_ints WHERE a <= 10000"},
	{HWC_FIG_WORKER_START, CORE_IN_WORKER, "SELECT FROM generate_series(1, 2)", NULL},
	{HWC_FIG_GATHER_ROW, CORE_IN_WORKER, "SELECT * FROM generate_series(1, 20000)",
	 "SELECT count(*) FROM generate_series(1, 20000)"},
	{HWC_FIG_JIT_FUNCTION, CORE_COMPILED, compiled_query, NULL},
	{HWC_FIG_JIT_OPTIMIZATION, CORE_OPTIMIZED, compiled_query, NULL},

	{HWC_FIG_BATCH_SCAN_ROW, BATCHES, "SELECT count(*) FROM hwc_ints",
	 "SELECT count(*) FROM hwc_few"},
	{HWC_FIG_BATCH_OPERATOR, BATCHES,
	 "SELECT max(a + a - a + a - a + a - a + a - a + a - a + a - a) FROM hwc_ints",
	 "SELECT max(a + a) FROM hwc_ints"},
	{HWC_FIG_BATCH_COLUMN, BATCHES,
	 "SELECT max(a + b + g + c1 + c2 + c3 + c4 + c5 + z) FROM hwc_ints",
	 "SELECT max(a + a + a + a + a + a + a + a + a) FROM hwc_ints"},
	{HWC_FIG_BATCH_NUMERIC, BATCHES, "SELECT sum(n * n + n) FROM hwc_values",
	 "SELECT count(n) FROM hwc_values"},
	{HWC_FIG_BATCH_TEXT, BATCHES,
	 "SELECT count(*) FROM hwc_values WHERE k <> l AND k <> s AND k < l",
	 "SELECT count(l) FROM hwc_values"},
	{HWC_FIG_BATCH_PATTERN, BATCHES, "SELECT count(*) FROM hwc_values WHERE s LIKE '%12%98%'",
	 "SELECT count(s) FROM hwc_values"},
	{HWC_FIG_BATCH_GROUP_ROW, BATCHES, "SELECT count(*) FROM hwc_keys GROUP BY h",
	 "SELECT count(h) FROM hwc_keys"},
	{HWC_FIG_BATCH_PROBE_ROW, BATCHES, "SELECT count(*) FROM hwc_keys JOIN hwc_some USING (h)",
	 "SELECT count(h) FROM hwc_keys"},
	{HWC_FIG_BATCH_BUILD_ROW, BATCHES,
	 "SELECT count(*) FROM hwc_keys i JOIN hwc_keys j ON i.u = j.v",
	 "SELECT count(*) FROM hwc_keys JOIN hwc_some USING (h)"},
	{HWC_FIG_BATCH_SORT_ROW, BATCHES, "SELECT b FROM hwc_ints ORDER BY b",
	 "SELECT b FROM hwc_ints"},
	{HWC_FIG_BATCH_INDEX_ROW, BATCHES_BY_INDEX, "SELECT count(b) FROM hwc_ints WHERE a > 0",
	 "SELECT"},
	{HWC_FIG_BATCH_INDEX_SEARCH, BATCHES_BY_INDEX,
	 "SELECT count(j.z) FROM hwc_ints i JOIN hwc_ints j ON j.a = i.b WHERE i.a > 0",
	 "SELECT count(b) FROM hwc_ints WHERE a > 0"}};

typedef struct Trial
{
	const char *text;
	PlannedStmt *statement;
	int nnodes;
	HwcActual *actuals;
	double compiled_functions;
	HwcRounds rounds;
} Trial;

struct HwcProbes
{
	HwcRounds buffer_access;
	int count; /* of the probes that have been prepared */
	Trial queries[lengthof(probes)];
	Trial baselines[lengthof(probes)];
};

static void
set_switch(const char *name, bool on)
{
	hwc_set_locally(name, on ? "on" : "off");
}

static bool
is_compiled(Engine engine)
{
	return engine == CORE_COMPILED || engine == CORE_OPTIMIZED;
}

/* Fixes the settings that affect a probe's plan, so that the user's own make no difference. */
static void
choose_engine(Engine engine)
{
	static const char *const always_on[] = {"enable_hashagg",  "enable_sort",	  "hwc.force",
											"hwc.enable_scan", "hwc.enable_join", "hwc.enable_sort",
											"hwc.enable_agg",  "hwc.enable_index"};
	static const char *const always_off[] = {"enable_mergejoin", "enable_memoize",
											 "enable_bitmapscan", "hwc.enable_replan"};
	bool by_index = engine == CORE_BY_INDEX || engine == BATCHES_BY_INDEX;

	for (int s = 0; s < (int) lengthof(always_on); s++)
		set_switch(always_on[s], true);
	for (int s = 0; s < (int) lengthof(always_off); s++)
		set_switch(always_off[s], false);
	set_switch("hwc.enable", engine >= BATCHES);
	set_switch("jit", is_compiled(engine));
	hwc_set_locally("jit_above_cost", "0");
	hwc_set_locally("jit_inline_above_cost", engine == CORE_OPTIMIZED ? "0" : "-1");
	hwc_set_locally("jit_optimize_above_cost", engine == CORE_OPTIMIZED ? "0" : "-1");
	set_switch("enable_indexscan", by_index);
	set_switch("enable_nestloop", by_index);
	set_switch("enable_seqscan", !by_index);
	set_switch("enable_hashjoin", !by_index);
	set_switch(HWC_FORCE_PARALLEL_SETTING, engine == CORE_IN_WORKER);
	hwc_set_locally("max_parallel_workers_per_gather", engine == CORE_IN_WORKER ? "1" : "0");
}

/* A first run warms the caches and counts the rows. */
static Trial
prepare(const char *text)
{
	Trial trial = {.text = text};
	QueryDesc *query;

	if (text == NULL)
		return trial;
	trial.statement = hwc_plan_query(hwc_parse_one_query(text), text,
									 CURSOR_OPT_PARALLEL_OK | HWC_CURSOR_OPT_TRIAL, NULL);
	query = hwc_start_query(trial.statement, text, INSTRUMENT_ROWS, 0);
	hwc_run_to_end(query);
	trial.nnodes = hwc_count_node_ids(query);
	trial.actuals = hwc_collect_actuals(query->planstate, trial.nnodes);
	if (query->estate->es_jit)
		trial.compiled_functions = (double) query->estate->es_jit->instr.created_functions;
	hwc_end_query(query);
	return trial;
}

HwcProbes *
hwc_prepare_probes(int64 deadline)
{
	HwcProbes *timings = palloc0(sizeof(HwcProbes));

	if (XactReadOnly || RecoveryInProgress())
		return timings;

	hwc_set_locally("search_path", "pg_catalog, pg_temp");
	hwc_set_locally("work_mem", "64MB");
	SPI_connect();
	if (SPI_execute(create_tables, false, 0) < 0)
		elog(ERROR, "could not create the tables for calibration");
	SPI_finish();
	CommandCounterIncrement();

	for (int p = 0; p < (int) lengthof(probes) && hwc_now() < deadline; p++)
	{
		choose_engine(probes[p].engine);
		timings->queries[p] = prepare(probes[p].query);
		timings->baselines[p] = prepare(probes[p].baseline);
		timings->count++;
	}
	return timings;
}

/* A worker's time shows only in the time that elapses. */
static void
time_trial(Trial *trial, Engine engine)
{
	int64 (*read_clock)(void) = engine == CORE_IN_WORKER ? hwc_now : hwc_cpu_time;
	int64 started = read_clock();
	QueryDesc *query;

	if (trial->text == NULL)
		return;
	query = hwc_start_query(trial->statement, trial->text, 0, 0);
	hwc_run_to_end(query);
	hwc_end_query(query);
	hwc_note_round(&trial->rounds, (double) (read_clock() - started));
}

/* Temporary tables have buffers of their own, so this uses a page of the catalog. */
static void
time_buffer_access(HwcRounds *rounds)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	int64 started = hwc_cpu_time();

	for (int i = 0; i < BUFFER_ACCESSES; i++)
	{
		Buffer buffer = ReadBuffer(catalog, 0);

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		UnlockReleaseBuffer(buffer);
	}
	hwc_note_round(rounds, (double) (hwc_cpu_time() - started) / BUFFER_ACCESSES);
	table_close(catalog, AccessShareLock);
}

void
hwc_time_probes(HwcProbes *timings, int round)
{
	/* A row's time can depend on where the stack lies, so the rounds try different places. */
	volatile char *padding = alloca(1 + (Size) round * STACK_STEP);

	*padding = 0;
	time_buffer_access(&timings->buffer_access);
	for (int p = 0; p < timings->count; p++)
	{
		Engine engine = probes[p].engine;

		if (is_compiled(engine) && round % ROUNDS_PER_COMPILATION != 0)
			continue;
		choose_engine(engine);

		/* The first run brings the tables and the code back into the processor's caches. */
		if (!is_compiled(engine))
			time_trial(&timings->queries[p], engine);
		time_trial(&timings->queries[p], engine);
		time_trial(&timings->baselines[p], engine);
	}
}

static double
predict(const Trial *trial, const HwcFigures *figures)
{
	if (trial->text == NULL)
		return 0;
	return hwc_predict(trial->statement,
					   &(HwcPrediction){.figures = figures,
										.nnodes = trial->nnodes,
										.actuals = trial->actuals,
										.compiled_functions = trial->compiled_functions});
}

/*
 * Predicts the difference with the figure as it is and with it doubled.  Those two points give the
 * line from which the measured difference is read back as a multiple of the figure.
 */
static void
solve(HwcFigures *figures, HwcFigure figure, const Trial *query, const Trial *baseline)
{
	double measured = hwc_undisturbed_ns(&query->rounds) - hwc_undisturbed_ns(&baseline->rounds);
	double predicted = predict(query, figures) - predict(baseline, figures);
	HwcFigures doubled = *figures;
	double slope;
	double factor;

	doubled.values[figure] *= 2;
	slope = predict(query, &doubled) - predict(baseline, &doubled) - predicted;

	/* The figure may not affect this plan: if no worker was free, or the collation is "C". */
	if (slope <= 0)
		return;
	factor = 1 + (measured - predicted) / slope;
	elog(DEBUG1, "%s: %.0f ns less %.0f ns make %.2f times the default",
		 hwc_figure_info[figure].name, hwc_undisturbed_ns(&query->rounds),
		 hwc_undisturbed_ns(&baseline->rounds), factor);
	if (factor > 1.0 / MAX_SURPRISE && factor < MAX_SURPRISE)
		hwc_note_figure(figures, figure, figures->values[figure] * factor, HWC_ORIGIN_MEASURED);
}

void
hwc_solve_probes(const HwcProbes *timings, HwcFigures *figures)
{
	hwc_note_figure(figures, HWC_FIG_BUFFER, hwc_undisturbed_ns(&timings->buffer_access),
					HWC_ORIGIN_MEASURED);
	for (int p = 0; p < timings->count; p++)
		solve(figures, probes[p].figure, &timings->queries[p], &timings->baselines[p]);
}
