/*
 * counters.c
 *	  Opens, reads and closes groups of performance counters.
 *
 * One system call reads a whole group, with the times for which it was enabled and running.  Counts
 * are not scaled here, since the share of the time that a group ran differs from node to node.
 * No ring buffer is mapped: an event that overflows only raises a signal.
 */
#include "postgres.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"

#include "machine/counters.h"

/*
 * The events between two signals, chosen to give a few hundred signals a second where the event is
 * frequent.  They are prime so that the signals do not fall in step with a loop.  Cycles and slots
 * pass at an even rate, so the samples of time place them better.
 */
static const uint64 signal_periods[HWC_NUM_COUNTERS] = {
	[HWC_INSTRUCTIONS] = 30000001,	 [HWC_BRANCH_MISSES] = 200003,
	[HWC_L1_MISSES] = 1000003,		 [HWC_L2_MISSES] = 200003,
	[HWC_LLC_MISSES] = 100003,		 [HWC_TLB_MISSES] = 100003,
	[HWC_RETIRING_SLOTS] = 30000023, [HWC_FRONTEND_SLOTS] = 30000037,
	[HWC_BACKEND_SLOTS] = 30000041,	 [HWC_PAGE_FAULTS] = 251};

/* What read() returns for a group's leader. */
typedef struct GroupReading
{
	uint64 nevents;
	uint64 enabled_ns;
	uint64 running_ns;
	uint64 values[HWC_MAX_GROUP_EVENTS];
} GroupReading;

/* The counter that an event mainly adds to.  HWC_SLOTS stands for the terms that get no samples. */
static HwcCounter
counter_of(const HwcEventGroup *group, int event)
{
	if (!group->is_top_down)
		return (HwcCounter) group->meanings[event];
	switch (group->meanings[event])
	{
		case HWC_SLOT_RETIRED:
			return HWC_RETIRING_SLOTS;
		case HWC_SLOT_FRONTEND:
			return HWC_FRONTEND_SLOTS;
		case HWC_SLOT_BACKEND:
			return HWC_BACKEND_SLOTS;
		default:
			return HWC_SLOTS;
	}
}

/* Bad speculation is mostly a difference of events, so it is placed where branches are missed. */
static unsigned
sampled_by(const HwcEventGroup *group, int event)
{
	HwcCounter counter = counter_of(group, event);

	return (group->counters & 1U << counter) |
		   (counter == HWC_BRANCH_MISSES ? 1U << HWC_BAD_SPECULATION_SLOTS : 0);
}

static bool
request_signals(int fd, int signal)
{
	return fcntl(fd, F_SETSIG, signal) == 0 && fcntl(fd, F_SETOWN, MyProcPid) == 0 &&
		   fcntl(fd, F_SETFL, O_ASYNC) == 0;
}

/* Closes a group's first events.  The leader goes last, or the others would go on counting. */
static void
close_events(const HwcOpenGroup *group, int nevents)
{
	for (int e = nevents - 1; e >= 0; e--)
	{
		close(group->fds[e]);
		ReleaseExternalFD();
	}
}

/* Adds the counters that the event will raise the signal for to "signalled". */
static bool
open_member(HwcOpenGroup *group, int e, int signal, unsigned *signalled)
{
	const HwcEvent *event = &group->planned.events[e];
	uint64 period = signal_periods[counter_of(&group->planned, e)];
	int leader = e == 0 ? -1 : group->fds[0];
	HwcEventStart start = e == 0 ? HWC_EVENT_DISABLED : HWC_EVENT_ENABLED;
	int fd;

	if (!AcquireExternalFD())
		return false;

	/* Some virtual counters can count but not interrupt. */
	fd = period > 0 ? hwc_open_event(event, leader, period, start) : -1;
	if (fd >= 0 && request_signals(fd, signal))
		*signalled |= sampled_by(&group->planned, e);
	group->fds[e] = fd >= 0 ? fd : hwc_open_event(event, leader, 0, start);
	if (group->fds[e] < 0)
		ReleaseExternalFD();
	return group->fds[e] >= 0;
}

static void
open_group(HwcCounters *counters, const HwcEventGroup *planned, int signal)
{
	HwcOpenGroup *group = &counters->groups[counters->ngroups];
	unsigned signalled = 0;

	*group = (HwcOpenGroup){.planned = *planned};
	for (int e = 0; e < planned->nevents; e++)
		if (!open_member(group, e, signal, &signalled))
		{
			close_events(group, e);
			return;
		}
	counters->ngroups++;
	counters->open |= planned->counters;
	counters->signalled |= signalled;
}

void
hwc_counters_open(HwcCounters *counters, const HwcEventPlan *plan, int signal)
{
	counters->open = counters->signalled = 0;
	counters->ngroups = 0;
	for (int g = 0; g < plan->ngroups; g++)
		open_group(counters, &plan->groups[g], signal);
	for (int g = 0; g < counters->ngroups; g++)
		(void) ioctl(counters->groups[g].fds[0], PERF_EVENT_IOC_ENABLE, 0);
}

void
hwc_counters_close(HwcCounters *counters)
{
	for (int g = 0; g < counters->ngroups; g++)
		close_events(&counters->groups[g], counters->groups[g].planned.nevents);
	counters->open = counters->signalled = 0;
	counters->ngroups = 0;
}

static void
read_group(HwcOpenGroup *group)
{
	const HwcEventGroup *planned = &group->planned;
	ssize_t size = (ssize_t) (offsetof(GroupReading, values) + sizeof(uint64) * planned->nevents);
	double slot_events[HWC_NUM_SLOT_EVENTS] = {0};
	double *increases = planned->is_top_down ? slot_events : group->counts;
	GroupReading reading;

	if (read(group->fds[0], &reading, sizeof(reading)) != size)
		return;
	for (int e = 0; e < planned->nevents; e++)
	{
		increases[planned->meanings[e]] += (double) (int64) (reading.values[e] - group->values[e]);
		group->values[e] = reading.values[e];
	}
	if (planned->is_top_down)
		hwc_add_slots(&planned->formula, slot_events, group->counts);
	group->enabled_ns = (double) reading.enabled_ns;
	group->running_ns = (double) reading.running_ns;
}

/*
 * On a hybrid processor a counter has a group for each kind of core.  All of them are enabled all
 * the time, but each runs only while the process is on its kind.  So their counts and running times
 * add up, and their enabled times do not.
 */
void
hwc_counters_read(HwcCounters *counters, unsigned wanted, HwcReading *readings)
{
	memset(readings, 0, sizeof(HwcReading) * HWC_NUM_COUNTERS);
	for (int g = 0; g < counters->ngroups; g++)
	{
		HwcOpenGroup *group = &counters->groups[g];

		if ((group->planned.counters & wanted) == 0)
			continue;
		read_group(group);
		for (int c = 0; c < HWC_NUM_COUNTERS; c++)
			if (group->planned.counters & wanted & 1U << c)
			{
				readings[c].count += group->counts[c];
				readings[c].running_ns += group->running_ns;
				readings[c].enabled_ns = Max(readings[c].enabled_ns, group->enabled_ns);
			}
	}
}

unsigned
hwc_counters_sampled_by(const HwcCounters *counters, int fd)
{
	for (int g = 0; g < counters->ngroups; g++)
		for (int e = 0; e < counters->groups[g].planned.nevents; e++)
			if (counters->groups[g].fds[e] == fd)
				return sampled_by(&counters->groups[g].planned, e) & counters->open;
	return 0;
}
