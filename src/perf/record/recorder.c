/*
 * recorder.c
 *	  Measures exactly where that is cheap, and samples the rest.
 *
 * A "region" is a stretch of work whose start and end the observer reports: a batch, a phase, or a
 * node's first call.  The clock and the counters are read at each boundary between regions.  If one
 * site ran alone in the region, it is charged the difference between the readings.  If
 * row-at-a-time nodes ran there too, the difference is held until a sample falls into that region,
 * and is charged to the site that the sample finds running.  A timer triggers the samples of time.
 * Each counter triggers samples of its own, so that its events are charged where they happened.
 * The times for which it was enabled and running go with the samples of time instead, since its own
 * samples can fall only where it ran.
 *
 * Readings may take only a small share of the elapsed time.  While that budget is used up,
 * boundaries are skipped, and what is spent meanwhile goes to the next sample, wherever it falls.
 *
 * A process has at most one recorder, which lives in the memory context that started it.  The
 * signal handler allocates nothing, and takes no sample while "busy" is set.
 */
#include "postgres.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/pg_prng.h"
#include "port/atomics.h"
#include "utils/wait_event.h"

#include "machine/clock.h"
#include "perf/record/recorder.h"

/* Core does not use this signal, and unlike a real-time one it has no queue that could overflow. */
#define SAMPLE_SIGNAL SIGPROF

/* Samples are dense at first, for short queries. */
#define MIN_INTERVAL_NS 200000
#define INTERVAL_NS 2000000
#define SAMPLES_PER_ELAPSED 128

/*
 * Samples become sparse while the process is idle.  Each signal cuts a sleep short, and core takes
 * a spinlock to be stuck after a thousand sleeps, however short they were.
 */
#define MAX_IDLE_INTERVAL_NS 100000000
#define SAMPLES_PER_IDLE 128

/* The clock and the counters each may take this share of the elapsed time, plus the advance. */
#define BUDGET_SHARE 0.01
#define BUDGET_ADVANCE_NS 200000

/* At most this much of a signal's delay counts as overhead.  More is a wait for the processor. */
#define MAX_DELIVERY_NS 10000

/* A shorter absence from the processor is not worth a look at the scheduler's figures. */
#define MIN_ABSENCE_NS 20000

typedef struct Budget
{
	bool open;	  /* may readings be taken? */
	bool skipped; /* was the reading at the start of this region skipped? */
	double spent_ns;
} Budget;

typedef struct Recorder
{
	MemoryContextCallback on_reset;
	int (*locate)(void);
	int64 origin;
	int64 started;
	HwcLedger ledger;
	HwcMethod method;
	volatile sig_atomic_t busy;

	int region;
	bool alone;
	HwcAmounts last;	 /* the latest reading of each measure */
	HwcAmounts *held;	 /* by region: spent there, and waiting for a sample */
	HwcAmounts unplaced; /* spent across skipped boundaries, and waiting likewise */

	Budget clock;
	double clock_reading_ns;
	Budget counting;
	double sampled_counting_ns; /* the part of counting.spent_ns that samples of time took */
	unsigned planned_counters;
	HwcCounters counters;

	HwcWaits waits;
	int run_delay_fd;
	const ErrorContextCallback *outer_context;

	struct sigaction previous_action;
	timer_t timer;
	pg_prng_state jitter;
	int64 due;
	int64 sampled_at;
	int64 idle_since;
} Recorder;

static Recorder *volatile running;

static HwcAmounts *
entry_at(Recorder *recorder, int site, int64 now)
{
	return hwc_ledger_at(&recorder->ledger, site, now - recorder->origin);
}

/* Notes a new reading of a measure, and returns how much it has grown. */
static double
advance(Recorder *recorder, int measure, double reading)
{
	double increase = Max(reading - recorder->last.of[measure], 0);

	recorder->last.of[measure] += increase;
	return increase;
}

static double
advance_clock(Recorder *recorder, int64 now)
{
	return advance(recorder, HWC_WALL, (double) (now - recorder->started));
}

/* Adds what a counter's reading has grown by, with its times, to "account". */
static void
advance_counter(Recorder *recorder, HwcCounter counter, const HwcReading *reading,
				HwcAmounts *account)
{
	int enabled = HWC_ENABLED + counter;
	int ran = HWC_RUNNING + counter;

	account->of[counter] += advance(recorder, counter, reading->count);
	account->of[enabled] += advance(recorder, enabled, reading->enabled_ns);
	account->of[ran] += advance(recorder, ran, reading->running_ns);
}

static void
advance_counters(Recorder *recorder, HwcAmounts *account)
{
	HwcReading readings[HWC_NUM_COUNTERS];

	hwc_counters_read(&recorder->counters, recorder->counters.open, readings);
	for (int c = 0; c < HWC_NUM_COUNTERS; c++)
		if (recorder->counters.open & 1U << c)
			advance_counter(recorder, c, &readings[c], account);
}

/*
 * A budget closes when its share and the advance are spent, and opens again only once the advance
 * is paid back.  Readings thus come in runs, which matters because a region needs both its ends.
 */
static void
review_budget(const Recorder *recorder, Budget *budget, int64 now)
{
	double earned = (double) (now - recorder->started) * BUDGET_SHARE;

	budget->open = budget->spent_ns < earned + (budget->open ? BUDGET_ADVANCE_NS : 0);
}

/*
 * At the end of a region: the amounts that are charged with what was spent since the last reading.
 */
static HwcAmounts *
account_of_region(Recorder *recorder, Budget *budget, int64 now)
{
	bool skipped = budget->skipped;

	budget->skipped = false;
	if (skipped)
		return &recorder->unplaced;
	return recorder->alone ? entry_at(recorder, recorder->region, now)
						   : &recorder->held[recorder->region];
}

static void
read_counters(Recorder *recorder, int64 now)
{
	advance_counters(recorder, account_of_region(recorder, &recorder->counting, now));
	recorder->method.counter_readings++;
	recorder->counting.spent_ns += (double) (hwc_now() - now);
}

static void
end_region(Recorder *recorder)
{
	int64 now = hwc_now();

	account_of_region(recorder, &recorder->clock, now)->of[HWC_WALL] +=
		advance_clock(recorder, now);
	recorder->method.clock_readings++;
	recorder->clock.spent_ns += recorder->clock_reading_ns;
	review_budget(recorder, &recorder->clock, now);

	review_budget(recorder, &recorder->counting, now);
	if (recorder->counting.open)
		read_counters(recorder, now);
	else
		recorder->counting.skipped = true;
}

void
hwc_recorder_enter(int site, bool alone, HwcReadClock read_clock)
{
	Recorder *recorder = running;

	if (recorder == NULL)
		return;
	recorder->busy = true;
	pg_compiler_barrier();

	recorder->method.boundaries++;
	if (recorder->clock.open || read_clock == HWC_READ_ALWAYS)
		end_region(recorder);
	else
		recorder->clock.skipped = recorder->counting.skipped = true;
	recorder->region = site;
	recorder->alone = alone;

	pg_compiler_barrier();
	recorder->busy = false;
}

/* Charges the sampled site with an increase, and with what of that measure awaited a sample. */
static void
settle(Recorder *recorder, HwcAmounts *site, int measure, double increase)
{
	double *held = &recorder->held[recorder->region].of[measure];

	site->of[measure] += increase + *held + recorder->unplaced.of[measure];
	*held = recorder->unplaced.of[measure] = 0;
}

/* Reads the measures that the kernel keeps without a counter, and charges them to the site. */
static void
read_resource_usage(Recorder *recorder, HwcAmounts *site)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	site->of[HWC_WAITS] += advance(recorder, HWC_WAITS, (double) usage.ru_nvcsw);
	if (!(recorder->counters.open & 1U << HWC_PAGE_FAULTS))
		site->of[HWC_PAGE_FAULTS] +=
			advance(recorder, HWC_PAGE_FAULTS, (double) (usage.ru_minflt + usage.ru_majflt));
}

/* At a counter's own signal: charges the site with the events that the signal is a sample of. */
static void
sample_events(Recorder *recorder, HwcAmounts *site, unsigned sampled)
{
	HwcReading readings[HWC_NUM_COUNTERS];

	recorder->method.overflows += sampled != 0;
	hwc_counters_read(&recorder->counters, sampled, readings);
	for (int c = 0; c < HWC_NUM_COUNTERS; c++)
		if (sampled & 1U << c)
			settle(recorder, site, c, advance(recorder, c, readings[c].count));
}

/*
 * At a sample of time: charges the site with the counters' times, and with the events that raise no
 * signal.  Page faults are never multiplexed, so their times are not needed.
 */
static void
sample_counters(Recorder *recorder, HwcAmounts *site)
{
	HwcCounters *counters = &recorder->counters;
	unsigned wanted = counters->open & ~(counters->signalled & 1U << HWC_PAGE_FAULTS);
	HwcReading readings[HWC_NUM_COUNTERS];

	hwc_counters_read(counters, wanted, readings);
	for (int c = 0; c < HWC_NUM_COUNTERS; c++)
	{
		int enabled = HWC_ENABLED + c;
		int ran = HWC_RUNNING + c;

		if (!(wanted & 1U << c))
			continue;
		settle(recorder, site, enabled, advance(recorder, enabled, readings[c].enabled_ns));
		settle(recorder, site, ran, advance(recorder, ran, readings[c].running_ns));
		if (!(counters->signalled & 1U << c))
			settle(recorder, site, c, advance(recorder, c, readings[c].count));
	}
}

/* Samples may take half of the counters' budget, and boundaries have the rest. */
static void
sample_counters_within_budget(Recorder *recorder, HwcAmounts *site)
{
	int64 now = hwc_now();
	double allowed = (double) (now - recorder->started) * BUDGET_SHARE + BUDGET_ADVANCE_NS;
	double took;

	if (recorder->sampled_counting_ns > allowed / 2)
		return;
	sample_counters(recorder, site);
	took = (double) (hwc_now() - now);
	recorder->sampled_counting_ns += took;
	recorder->counting.spent_ns += took;
}

/* The time off the processor since the last call: wall time that was not matched by CPU time. */
static double
advance_off_cpu(Recorder *recorder, int64 now)
{
	return advance(recorder, HWC_OFF_CPU,
				   (double) (now - recorder->origin - hwc_read_clock(CLOCK_THREAD_CPUTIME_ID)));
}

/*
 * Divides the time since the last sample by what the process is doing now.  Every procedural
 * language, SQL functions and SPI set an error context while they run, which gives them away.
 */
static void
note_activity(Recorder *recorder, int node_id, HwcAmounts *site, double interval, double off_cpu)
{
	uint32 event = *my_wait_event_info;
	double delay = 0;

	if (off_cpu > MIN_ABSENCE_NS)
		delay = Min(advance(recorder, HWC_RUN_DELAY, hwc_read_run_delay(recorder->run_delay_fd)),
					off_cpu);
	site->of[HWC_RUN_DELAY] += delay;
	if (HWC_WAIT_CLASS(event) == PG_WAIT_IO)
	{
		site->of[HWC_IO] += Max(interval - delay, 0);
		site->of[HWC_WAITING] += delay;
		return;
	}
	site->of[HWC_WAITING] += off_cpu;
	if (event != 0)
	{
		site->of[HWC_ASLEEP] += off_cpu - delay;
		hwc_add_wait(&recorder->waits,
					 (HwcWait){.node_id = node_id, .event = event, .ns = off_cpu - delay});
	}
	site->of[HWC_WORKING] += Max(interval - off_cpu, 0);
	if (error_context_stack != recorder->outer_context)
		site->of[HWC_IN_ROUTINES] += Max(interval - off_cpu, 0);
}

static void
sample_time(Recorder *recorder, int where, int64 now)
{
	HwcAmounts *site = entry_at(recorder, where, now);
	double interval = (double) (now - recorder->sampled_at);
	double off_cpu = advance_off_cpu(recorder, now);

	settle(recorder, site, HWC_WALL, advance_clock(recorder, now));
	site->of[HWC_OFF_CPU] += off_cpu;
	note_activity(recorder, HWC_SITE_NODE(where), site, interval, off_cpu);
	read_resource_usage(recorder, site);

	recorder->sampled_at = now;
	if (off_cpu < interval / 2)
		recorder->idle_since = now;
	review_budget(recorder, &recorder->clock, now);
}

static void
schedule_sample(Recorder *recorder, int64 now)
{
	int64 working = Min((now - recorder->started) / SAMPLES_PER_ELAPSED, INTERVAL_NS);
	int64 idle = Min((now - recorder->idle_since) / SAMPLES_PER_IDLE, MAX_IDLE_INTERVAL_NS);
	int64 interval = Max(Max(working, idle), MIN_INTERVAL_NS);
	struct itimerspec when = {0};

	/* The interval varies at random, so that samples do not fall in step with a loop. */
	interval = (int64) pg_prng_uint64_range(&recorder->jitter, interval / 2, interval * 3 / 2);
	recorder->due = now + interval;
	when.it_value = (struct timespec){interval / HWC_NS_PER_SECOND, interval % HWC_NS_PER_SECOND};
	timer_settime(recorder->timer, 0, &when, NULL);
}

static void
take_sample(Recorder *recorder, const siginfo_t *cause, int64 now)
{
	int where = recorder->locate();
	HwcAmounts *site = entry_at(recorder, where, now);

	if (cause->si_code == SI_TIMER)
	{
		site->of[HWC_SAMPLES]++;
		sample_counters_within_budget(recorder, site);
		sample_time(recorder, where, now);
	}
	else if (cause->si_code == POLL_IN)
		sample_events(recorder, site, hwc_counters_sampled_by(&recorder->counters, cause->si_fd));
}

static void
handle_signal(int signal, siginfo_t *cause, void *context)
{
	Recorder *recorder = running;
	int saved_errno = errno;
	int64 now;

	if (recorder == NULL)
		return;
	now = hwc_now();
	if (!recorder->busy)
		take_sample(recorder, cause, now);

	/* Pending signals merge, so the timer may have expired even if a counter raised this one. */
	if (cause->si_code == SI_TIMER || now >= recorder->due)
	{
		recorder->method.overhead_ns += (double) Min(Max(now - recorder->due, 0), MAX_DELIVERY_NS);
		schedule_sample(recorder, now);
	}
	recorder->method.overhead_ns += (double) (hwc_now() - now);
	errno = saved_errno;
}

static double
time_clock_reading(void)
{
	int64 least = PG_INT64_MAX;

	for (int i = 0; i < 8; i++)
	{
		int64 before = hwc_now();
		int64 took = hwc_now() - before;

		least = Min(least, took);
	}
	return (double) least;
}

static void
abandon_on_reset(void *recorder)
{
	if (running == recorder)
		hwc_recorder_abandon();
}

void
hwc_recorder_start(const HwcRecorderSetup *setup, int site, int (*locate)(void))
{
	Recorder *recorder = palloc0(sizeof(Recorder));
	struct sigaction action = {.sa_sigaction = handle_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
	struct sigevent expiry = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SAMPLE_SIGNAL};
	HwcAmounts before = {0};

	Assert(running == NULL);
	recorder->locate = locate;
	recorder->origin = setup->origin;
	recorder->region = site;
	recorder->held = palloc0(sizeof(HwcAmounts) * setup->nsites);
	recorder->clock.open = recorder->counting.open = true;
	recorder->clock_reading_ns = time_clock_reading();
	hwc_ledger_init(&recorder->ledger, setup->nsites);
	pg_prng_seed(&recorder->jitter, (uint64) hwc_now());
	recorder->on_reset = (MemoryContextCallback){.func = abandon_on_reset, .arg = recorder};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &recorder->on_reset);

	if (timer_create(CLOCK_MONOTONIC, &expiry, &recorder->timer) != 0)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_RESOURCES),
						errmsg("could not create a timer for sampling: %m")));

	/* Nothing may raise an error until "running" is set, or the timer would never be deleted. */
	sigfillset(&action.sa_mask);
	sigaction(SAMPLE_SIGNAL, &action, &recorder->previous_action);
	recorder->planned_counters = setup->events.counters;
	hwc_counters_open(&recorder->counters, &setup->events, SAMPLE_SIGNAL);
	advance_counters(recorder, &before);
	read_resource_usage(recorder, &before);
	recorder->outer_context = error_context_stack;
	recorder->run_delay_fd = hwc_open_run_delay();
	recorder->last.of[HWC_RUN_DELAY] = hwc_read_run_delay(recorder->run_delay_fd);
	recorder->started = recorder->sampled_at = recorder->idle_since = hwc_now();
	recorder->last.of[HWC_OFF_CPU] =
		(double) (recorder->started - recorder->origin - hwc_read_clock(CLOCK_THREAD_CPUTIME_ID));
	pg_compiler_barrier();
	running = recorder;
	schedule_sample(recorder, recorder->started);
}

bool
hwc_recorder_is_running(void)
{
	return running != NULL;
}

void
hwc_recorder_abandon(void)
{
	Recorder *recorder = running;
	struct sigaction ignore = {.sa_handler = SIG_IGN};

	if (recorder == NULL)
		return;
	running = NULL;
	timer_delete(recorder->timer);
	if (recorder->run_delay_fd >= 0)
		close(recorder->run_delay_fd);
	hwc_counters_close(&recorder->counters);

	/*
	 * Ignoring the signal discards a pending one.  SIG_DFL is not restored: it kills the process.
	 */
	sigaction(SAMPLE_SIGNAL, &ignore, NULL);
	if (recorder->previous_action.sa_handler != SIG_DFL)
		sigaction(SAMPLE_SIGNAL, &recorder->previous_action, NULL);
}

/*
 * Charges what no sample has claimed.  A region's held amounts go to its own site if they include
 * time, and unplaced time goes to the last region.  The other measures are spread over all entries
 * in proportion to their time, but not the counters' times: those would make it seem that a counter
 * ran where it did not.
 */
static void
settle_remainders(Recorder *recorder, int64 now)
{
	HwcLedger *ledger = &recorder->ledger;

	for (int site = 0; site < ledger->nsites; site++)
		if (recorder->held[site].of[HWC_WALL] > 0)
			hwc_add_amounts(entry_at(recorder, site, now), &recorder->held[site]);
		else
			hwc_add_amounts(&recorder->unplaced, &recorder->held[site]);
	entry_at(recorder, recorder->region, now)->of[HWC_WALL] += recorder->unplaced.of[HWC_WALL];

	for (int e = 0; e < ledger->nentries; e++)
	{
		HwcAmounts *amounts = &ledger->entries[e].amounts;
		double share = amounts->of[HWC_WALL] / Max(recorder->last.of[HWC_WALL], 1);

		for (int m = 0; m < HWC_NUM_MEASURES; m++)
			if (m < HWC_NUM_COUNTERS || m > HWC_WALL)
				amounts->of[m] += recorder->unplaced.of[m] * share;
	}
}

/* A counter that only this process could not open has missed all of its time. */
static void
note_unopened_counters(Recorder *recorder)
{
	unsigned unopened = recorder->planned_counters & ~recorder->counters.open;
	HwcLedger *ledger = &recorder->ledger;

	for (int e = 0; e < ledger->nentries; e++)
		for (int c = 0; c < HWC_NUM_COUNTERS; c++)
			if (unopened & 1U << c)
				ledger->entries[e].amounts.of[HWC_ENABLED + c] =
					hwc_cpu_ns(&ledger->entries[e].amounts);
}

HwcRecording *
hwc_recorder_finish(void)
{
	Recorder *recorder = running;
	HwcLedger *ledger = &recorder->ledger;
	HwcRecording header = {.worker = HWC_LEADER};
	HwcRecording *recording;
	int64 now;

	recorder->busy = true;
	pg_compiler_barrier();
	end_region(recorder);
	now = hwc_now();
	read_counters(recorder, now);
	sample_time(recorder, recorder->region, now);
	sample_counters(recorder, entry_at(recorder, recorder->region, now));
	note_unopened_counters(recorder);
	hwc_recorder_abandon();
	settle_remainders(recorder, now);

	header.method = recorder->method;

	/* The signal handler has counted the samples' readings already. */
	header.method.overhead_ns +=
		recorder->clock.spent_ns + recorder->counting.spent_ns - recorder->sampled_counting_ns;
	header.waits = recorder->waits;
	header.slice_ns = ledger->slice_ns;
	header.nentries = ledger->nentries;
	recording = palloc(HWC_RECORDING_SIZE(ledger->nentries));
	*recording = header;
	memcpy(recording->entries, ledger->entries, sizeof(HwcEntry) * ledger->nentries);
	return recording;
}
