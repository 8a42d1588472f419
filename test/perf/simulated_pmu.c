/*
 * simulated_pmu.c
 *	  A library to preload that gives a process the performance counters of another machine.
 *
 * The folder in HWC_SIMULATED_MACHINE stands in for the files of /proc and /sys that describe the
 * processor.  Its file "pmu" starts with the number of kinds of core, the counters of each, how
 *many of those the NMI watchdog takes, and the nanoseconds of a turn.  Each further line is an
 *event that the machine has: its type, its configuration, its kind of core and its count in a
 *nanosecond.
 *
 * An event is really the task's clock, whose readings are changed to what that machine would give.
 * The process moves from one kind of core to the next, and groups take turns if they do not all
 * fit.  As in Linux, a group that fits only without the watchdog can be opened, but never runs.
 * Page faults count nanoseconds, to give tests a clock that is read along with the counters.
 */
#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(function) ((typeof(function) *) dlsym(RTLD_NEXT, #function))

#define MAX_FDS 1024
#define MAX_MEMBERS 16
#define MIN_PERIOD_NS 3000000
#define MIGRATION_NS 7001

typedef struct Event
{
	bool is_open;
	int leader;
	int kind;
	double rate;
	int nmembers; /* of the group that it leads */
	int members[MAX_MEMBERS];
} Event;

static struct
{
	int kinds;
	int counters;
	int watchdog;
	uint64_t turn_ns;
} machine;

static Event events[MAX_FDS];

static FILE *
open_simulated(const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", getenv("HWC_SIMULATED_MACHINE"), name);
	return REAL(fopen)(path, "re");
}

/* These take the place of the C library's functions, under their symbols. */
extern FILE *simulated_fopen(const char *path, const char *mode) __asm__("fopen");
extern long simulated_syscall(long number, ...) __asm__("syscall");
extern ssize_t simulated_read(int fd, void *buffer, size_t size) __asm__("read");

FILE *
simulated_fopen(const char *path, const char *mode)
{
	static const char *const simulated[] = {"/proc/cpuinfo", "/proc/sys/kernel/nmi_watchdog",
											"/sys/bus/event_source/devices/cpu_",
											"/sys/devices/system/cpu/smt/active"};

	for (size_t i = 0; i < sizeof(simulated) / sizeof(*simulated); i++)
		if (strncmp(path, simulated[i], strlen(simulated[i])) == 0)
			return open_simulated(path);
	return REAL(fopen)(path, mode);
}

static bool
look_up(const struct perf_event_attr *wanted, Event *event)
{
	FILE *file = open_simulated("pmu");
	bool found = false;
	char line[256];
	char *at = line;

	if (file == NULL)
		return false;
	if (fgets(line, sizeof(line), file))
	{
		machine.kinds = (int) strtol(at, &at, 0);
		machine.counters = (int) strtol(at, &at, 0);
		machine.watchdog = (int) strtol(at, &at, 0);
		machine.turn_ns = strtoull(at, &at, 0);
	}
	while (!found && fgets(line, sizeof(line), file))
	{
		found = strtoul(line, &at, 0) == wanted->type && strtoull(at, &at, 0) == wanted->config;
		event->kind = (int) strtol(at, &at, 0);
		event->rate = strtod(at, NULL);
	}
	fclose(file);
	return found;
}

static long
open_event(const struct perf_event_attr *wanted, int leader, unsigned long flags)
{
	struct perf_event_attr clock = *wanted;
	Event event = {.is_open = true, .rate = 1};
	bool is_software = wanted->type == PERF_TYPE_SOFTWARE;
	long fd;

	errno = ENOENT;
	if (!is_software && !look_up(wanted, &event))
		return -1;
	errno = EINVAL;
	if (leader >= 0 &&
		(events[leader].nmembers == machine.counters || events[leader].kind != event.kind))
		return -1;

	clock.type = PERF_TYPE_SOFTWARE;
	clock.config = PERF_COUNT_SW_TASK_CLOCK;
	clock.sample_period = wanted->sample_period ? MIN_PERIOD_NS + wanted->sample_period % 99991 : 0;
	fd = REAL(syscall)(SYS_perf_event_open, &clock, 0, -1, leader, flags);
	if (fd < 0 || fd >= MAX_FDS || is_software)
		return fd;
	event.leader = leader >= 0 ? leader : (int) fd;
	events[fd] = event;
	events[event.leader].members[events[event.leader].nmembers++] = (int) fd;
	return fd;
}

long
simulated_syscall(long number, ...)
{
	va_list list;
	const struct perf_event_attr *first;
	long rest[5];

	va_start(list, number);
	first = va_arg(list, const struct perf_event_attr *);
	for (int i = 0; i < 5; i++)
		rest[i] = va_arg(list, long);
	va_end(list);
	if (number == SYS_perf_event_open && first != NULL)
		return open_event(first, (int) rest[2], rest[3]);
	return REAL(syscall)(number, first, rest[0], rest[1], rest[2], rest[3], rest[4]);
}

/* Only the last member of a group may leave it. */
int
close(int fd)
{
	static typeof(close) *real;

	real = real ? real : REAL(close);
	if (fd >= 0 && fd < MAX_FDS && events[fd].is_open)
	{
		Event *leader = &events[events[fd].leader];

		if (leader->members[--leader->nmembers] != fd)
			abort();
		events[fd].is_open = false;
	}
	return real(fd);
}

/* How much of a time falls to the one at this place among those that take turns. */
static uint64_t
share_of(uint64_t ns, uint64_t turn_ns, int place, int takers)
{
	uint64_t round_ns = turn_ns * takers;
	uint64_t last = ns % round_ns > place * turn_ns ? ns % round_ns - place * turn_ns : 0;

	return ns / round_ns * turn_ns + (last < turn_ns ? last : turn_ns);
}

static uint64_t
running_time(int leader, uint64_t enabled_ns)
{
	int room = machine.counters - machine.watchdog;
	uint64_t ns = share_of(enabled_ns, MIGRATION_NS, events[leader].kind, machine.kinds);
	int ngroups = 0;
	int nevents = 0;
	int place = 0;

	if (events[leader].nmembers > room)
		return 0;
	for (int fd = 0; fd < MAX_FDS; fd++)
		if (events[fd].is_open && events[fd].leader == fd && events[fd].kind == events[leader].kind)
		{
			place += fd < leader;
			ngroups++;
			nevents += events[fd].nmembers;
		}
	return nevents <= room ? ns : share_of(ns, machine.turn_ns, place, ngroups);
}

/* A group's reading is its size, its enabled and running times, and a count for each member. */
ssize_t
simulated_read(int fd, void *buffer, size_t size)
{
	static typeof(read) *real;
	uint64_t *reading = buffer;
	ssize_t length;

	real = real ? real : REAL(read);
	length = real(fd, buffer, size);
	if (length <= 0 || fd >= MAX_FDS || !events[fd].is_open)
		return length;
	reading[2] = running_time(fd, reading[1]);
	for (int m = 0; m < events[fd].nmembers; m++)
		reading[3 + m] = (uint64_t) (events[events[fd].members[m]].rate * (double) reading[2]);
	return length;
}
