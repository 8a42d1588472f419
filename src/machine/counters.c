/*
 * counters.c
 *	  Opens, reads and closes performance counters.
 *
 * Each counter is an event of its own rather than one of a group, so that the
 * kernel can let them take turns on a processor with too few registers.  No ring
 * buffer is mapped: a counter that overflows only raises a signal.
 */
#include "postgres.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"

#include "machine/counters.h"
#include "machine/facilities.h"

/*
 * The events between two signals, chosen to give a few hundred signals a second where the event is
 * frequent.  They are prime so that the signals do not fall in step with a loop.
 */
static const uint64 signal_periods[HWC_NUM_COUNTERS] = {
	[HWC_CYCLES] = 20000003,		 [HWC_INSTRUCTIONS] = 30000001,
	[HWC_BRANCH_MISSES] = 200003,	 [HWC_L1_MISSES] = 1000003,
	[HWC_L2_MISSES] = 200003,		 [HWC_LLC_MISSES] = 100003,
	[HWC_TLB_MISSES] = 100003,		 [HWC_SLOTS] = 100000007,
	[HWC_RETIRING_SLOTS] = 50000017, [HWC_FRONTEND_SLOTS] = 50000017,
	[HWC_BACKEND_SLOTS] = 100000007, [HWC_PAGE_FAULTS] = 251};

typedef struct Reading
{
	uint64 count;
	uint64 enabled_ns;
	uint64 running_ns;
} Reading;

static int
open_event(const HwcEvent *event, uint64 period)
{
	struct perf_event_attr attributes = {.size = sizeof(attributes),
										 .type = event->type,
										 .config = event->config,
										 .config1 = event->config1,
										 .sample_period = period,
										 .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED |
														PERF_FORMAT_TOTAL_TIME_RUNNING,
										 .disabled = true,
										 .exclude_kernel = true,
										 .exclude_hv = true};

	return (int) syscall(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

/* A call that fails without effect, for hwc_survives_system_call(). */
static void
open_nothing(void)
{
	(void) syscall(SYS_perf_event_open, NULL, 0, -1, -1, 0);
}

static HwcCounterProblem
explain_errno(int error)
{
	switch (error)
	{
		case EACCES:
		case EPERM:
			return (HwcCounterProblem){
				"the kernel forbids perf_event_open",
				"As root: sysctl kernel.perf_event_paranoid=2.  In a container, add CAP_PERFMON."};
		case ENOSYS:
			return (HwcCounterProblem){"the kernel has no perf_event_open, or a filter hides it",
									   "Use a kernel with CONFIG_PERF_EVENTS, and allow the call."};
		case EMFILE:
		case ENFILE:
			return (HwcCounterProblem){"no file descriptor is left",
									   "Raise the server's limit on open files."};
		case EBUSY:
			return (HwcCounterProblem){"another program has the counters to itself",
									   "Try again once that profiler has ended."};
		default:
			return (HwcCounterProblem){
				"the machine shows no hardware counters, as is usual for a virtual one",
				"Use bare metal, or an instance type or hypervisor setting with a virtual PMU."};
	}
}

HwcCounterProblem
hwc_usable_events(HwcEvent *events)
{
	static int survives = -1;
	HwcCounterProblem problem = {0};

	if (!hwc_find_events(events))
		return (HwcCounterProblem){"hwc.perf_events is off",
								   "As a superuser: SET hwc.perf_events = auto;"};
	if (survives < 0)
		survives = hwc_survives_system_call(open_nothing);
	if (!survives)
	{
		memset(events, 0, sizeof(HwcEvent) * HWC_NUM_COUNTERS);
		return (HwcCounterProblem){
			"a system call filter forbids perf_event_open",
			"Allow it in the service's SystemCallFilter or seccomp profile."};
	}

	for (int c = 0; c < HWC_NUM_COUNTERS; c++)
	{
		int fd = events[c].known ? open_event(&events[c], 0) : -1;

		events[c].known = fd >= 0;
		if (fd >= 0)
			close(fd);
		else if (c == HWC_INSTRUCTIONS)
			problem = explain_errno(errno);
	}
	return problem;
}

static bool
request_signals(int fd, int signal)
{
	return fcntl(fd, F_SETSIG, signal) == 0 && fcntl(fd, F_SETOWN, MyProcPid) == 0 &&
		   fcntl(fd, F_SETFL, O_ASYNC) == 0;
}

void
hwc_counters_open(HwcCounters *counters, const HwcEvent *events, int signal)
{
	for (int c = 0; c < HWC_NUM_COUNTERS; c++)
	{
		int fd;

		counters->fds[c] = -1;
		counters->signals[c] = false;
		if (!events[c].known || !AcquireExternalFD())
			continue;

		/* Some virtual counters can count but not interrupt. */
		fd = open_event(&events[c], signal_periods[c]);
		counters->signals[c] = fd >= 0 && request_signals(fd, signal);
		counters->fds[c] = fd >= 0 ? fd : open_event(&events[c], 0);
		if (counters->fds[c] < 0)
			ReleaseExternalFD();
	}
	for (int c = 0; c < HWC_NUM_COUNTERS; c++)
		if (counters->fds[c] >= 0)
			(void) ioctl(counters->fds[c], PERF_EVENT_IOC_ENABLE, 0);
}

static Reading
take_reading(const HwcCounters *counters, HwcCounter counter)
{
	Reading reading;

	if (read(counters->fds[counter], &reading, sizeof(reading)) != sizeof(reading))
		return (Reading){0};
	return reading;
}

uint64
hwc_counter_read(const HwcCounters *counters, HwcCounter counter)
{
	return take_reading(counters, counter).count;
}

double
hwc_counter_coverage(const HwcCounters *counters, HwcCounter counter)
{
	Reading reading = counters->fds[counter] >= 0 ? take_reading(counters, counter) : (Reading){0};

	return reading.enabled_ns > 0 ? (double) reading.running_ns / (double) reading.enabled_ns : 0;
}

void
hwc_counters_close(HwcCounters *counters)
{
	for (int c = 0; c < HWC_NUM_COUNTERS; c++)
		if (counters->fds[c] >= 0)
		{
			close(counters->fds[c]);
			ReleaseExternalFD();
			counters->fds[c] = -1;
		}
}
