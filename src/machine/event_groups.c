/*
 * event_groups.c
 *	  Finds out which events can be counted, and which of them together.
 *
 * The kernel runs a group whole or not at all, and lets groups take turns if they do not all fit.
 * It refuses an event that would make its group too large for the processor, so groups are filled
 * by trial.  That allows for SMT, for events that only some counters can count, and for virtual
 * machines with few counters.  But the kernel does not allow for its own NMI watchdog, beside which
 * a full group would never run.  So each trial includes an event like the watchdog's.
 *
 * Each kind of core in a hybrid processor has groups of its own.
 */
#include "postgres.h"

#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "machine/event_groups.h"
#include "machine/facilities.h"

/* With SMT, an erratum leaves Haswell and its forerunners two counters, and trials do not show it.
 */
#define UNKNOWN_CORE_GROUP_EVENTS 2

/*
 * The first group has the first turn, and a short query may see no other.  The cache levels are
 * neighbours so as to share a group, since reports subtract one from another.
 */
static const HwcCounter grouping_order[] = {HWC_CYCLES,
											HWC_INSTRUCTIONS,
											HWC_L1_MISSES,
											HWC_L2_MISSES,
											HWC_LLC_MISSES,
											HWC_BRANCH_MISSES,
											HWC_TLB_MISSES,
											HWC_SLOTS,
											HWC_RETIRING_SLOTS,
											HWC_FRONTEND_SLOTS,
											HWC_BACKEND_SLOTS,
											HWC_BAD_SPECULATION_SLOTS,
											HWC_OTHER_THREAD_SLOTS,
											HWC_PAGE_FAULTS};

StaticAssertDecl(lengthof(grouping_order) == HWC_NUM_COUNTERS, "every counter must be grouped");

/* A group that is being filled.  Its events are open until it ends. */
typedef struct Trial
{
	HwcEventPlan *plan;
	HwcEvent watchdog; /* not known if there is none */
	HwcEventGroup group;
	int fds[HWC_MAX_GROUP_EVENTS];
} Trial;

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

static bool
leaves_room_for_watchdog(const Trial *trial)
{
	int fd;

	if (!trial->watchdog.known || trial->group.nevents == 0 ||
		trial->group.events[0].type == PERF_TYPE_SOFTWARE)
		return true;
	fd = hwc_open_event(&trial->watchdog, trial->fds[0], 0, HWC_EVENT_ENABLED);
	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

/* The leader is enabled too, because Arm's driver does not count a disabled event as taking room.
 */
static bool
try_to_add(Trial *trial, const HwcEvent *event, int meaning)
{
	HwcEventGroup *group = &trial->group;
	int fd;

	if (group->nevents == HWC_MAX_GROUP_EVENTS)
		return false;
	fd = hwc_open_event(event, group->nevents > 0 ? trial->fds[0] : -1, 0, HWC_EVENT_ENABLED);
	if (fd < 0)
		return false;
	if (!leaves_room_for_watchdog(trial))
	{
		close(fd);
		return false;
	}
	trial->fds[group->nevents] = fd;
	group->events[group->nevents] = *event;
	group->meanings[group->nevents++] = meaning;
	return true;
}

/* Adds the group to the plan unless it counts nothing, and starts another. */
static void
end_group(Trial *trial)
{
	HwcEventPlan *plan = trial->plan;

	for (int e = trial->group.nevents - 1; e >= 0; e--)
		close(trial->fds[e]);
	if (trial->group.counters != 0 && plan->ngroups < HWC_MAX_EVENT_GROUPS)
	{
		plan->groups[plan->ngroups++] = trial->group;
		plan->counters |= trial->group.counters;
	}
	trial->group = (HwcEventGroup){0};
}

/*
 * A formula is right only for events that were counted at the same time, so it gets all of them in
 * one group, led by the slots, or none.  It does not give the counters in "overridden".
 */
static void
group_slot_events(Trial *trial, const HwcCoreKind *kind, unsigned overridden)
{
	unsigned added = 0;

	if (kind->events == NULL || kind->events->slot_events == NULL)
		return;
	for (int s = 0; s < HWC_NUM_SLOT_EVENTS; s++)
	{
		HwcEvent event = hwc_raw_event(kind, kind->events->slot_events[s]);

		if (event.known && !try_to_add(trial, &event, s))
		{
			end_group(trial);
			return;
		}
		added |= event.known ? 1U << s : 0;
	}
	trial->group.is_top_down = true;
	trial->group.formula = kind->events->formula;
	trial->group.counters = hwc_slot_counters(&kind->events->formula, added) & ~overridden;
	end_group(trial);
}

/* Returns why the event cannot be opened even alone, as an errno, or 0. */
static int
check_event(const HwcEvent *event)
{
	int fd = hwc_open_event(event, -1, 0, HWC_EVENT_DISABLED);

	if (fd < 0)
		return errno;
	close(fd);
	return 0;
}

/* Software events never need to take turns, so each has a group to itself. */
static void
group_plain_events(Trial *trial, const HwcCoreKind *kind, const HwcEvent *events, int *error)
{
	int most = kind->events ? HWC_MAX_GROUP_EVENTS : UNKNOWN_CORE_GROUP_EVENTS;

	for (int i = 0; i < HWC_NUM_COUNTERS; i++)
	{
		HwcCounter counter = grouping_order[i];
		const HwcEvent *event = &events[counter];
		bool alone = event->type == PERF_TYPE_SOFTWARE;
		int refusal = event->known ? check_event(event) : ENOENT;

		if (counter == HWC_INSTRUCTIONS && event->known)
			*error = refusal;
		if (refusal != 0)
			continue;
		if (alone || trial->group.nevents == most || !try_to_add(trial, event, counter))
		{
			end_group(trial);
			if (!try_to_add(trial, event, counter))
				continue;
		}
		trial->group.counters |= 1U << counter;
		if (alone)
			end_group(trial);
	}
	end_group(trial);
}

HwcCounterProblem
hwc_plan_events(HwcEventPlan *plan)
{
	static int survives = -1;
	HwcCoreKind kinds[HWC_MAX_CORE_KINDS];
	int nkinds;
	int error = 0;

	plan->counters = 0;
	plan->ngroups = 0;
	if (hwc_events_are_off())
		return (HwcCounterProblem){"hwc.perf_events is off",
								   "As a superuser: SET hwc.perf_events = auto;"};
	if (survives < 0)
		survives = hwc_survives_system_call(open_nothing);
	if (!survives)
		return (HwcCounterProblem){
			"a system call filter forbids perf_event_open",
			"Allow it in the service's SystemCallFilter or seccomp profile."};

	nkinds = hwc_detect_core_kinds(kinds);
	for (int k = 0; k < nkinds; k++)
	{
		HwcEvent events[HWC_NUM_COUNTERS];
		unsigned overridden = hwc_find_events(&kinds[k], k == 0, events);
		Trial trial = {.plan = plan};

		if (hwc_has_nmi_watchdog())
			trial.watchdog = hwc_cycles_event(&kinds[k]);
		group_plain_events(&trial, &kinds[k], events, &error);
		group_slot_events(&trial, &kinds[k], overridden);
	}
	return plan->counters & 1U << HWC_INSTRUCTIONS ? (HwcCounterProblem){0} : explain_errno(error);
}
