/*
 * stall_meter.c
 *	  A library for tests, which reports how long a cancel would have waited at worst.
 *
 * A timer keeps setting InterruptPending, which every check for interrupts clears.  The
 * longest that it stays set goes into a notice, with the stack at that time.  This is
 * processor time, so other load on the machine does not count, and neither do waits.
 */
#include "postgres.h"

#include <execinfo.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>

#include "executor/executor.h"
#include "miscadmin.h"

#include "compat.h"

PG_MODULE_MAGIC;

static ExecutorRun_hook_type previous_run;

static double pending_since;
static double longest;
static void *stack[12];
static int stack_depth;

static double
processor_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double) now.tv_sec * 1e3 + (double) now.tv_nsec / 1e6;
}

static void
tick(int signal_number)
{
	double now = processor_ms();

	if (InterruptPending && now - pending_since > longest)
	{
		longest = now - pending_since;
		stack_depth = backtrace(stack, lengthof(stack));
	}
	if (!InterruptPending)
		pending_since = now;
	InterruptPending = true;
}

static void
tick_every(int microseconds)
{
	setitimer(ITIMER_PROF, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

static void
run(HWC_EXECUTOR_RUN_PARAMS)
{
	StringInfoData detail;
	char **frames;

	longest = stack_depth = 0;
	pending_since = processor_ms();
	tick_every(1000);
	previous_run(HWC_EXECUTOR_RUN_ARGS);
	tick_every(0);

	initStringInfo(&detail);
	frames = backtrace_symbols(stack, stack_depth);
	for (int f = 0; frames && f < stack_depth; f++)
		appendStringInfo(&detail, "%s\n", last_dir_separator(frames[f]) ?: frames[f]);
	free(frames);
	ereport(NOTICE, errmsg("%.0f ms", longest), errdetail_internal("%s", detail.data));
}

void
_PG_init(void)
{
	/* Its first call loads a library, which a signal handler must not do. */
	backtrace(stack, lengthof(stack));
	pqsignal(SIGPROF, tick);
	previous_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = run;
}
