/*
 * waits.c
 *	  Adds up sleeps by wait event, and reads the run delay from /proc.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "perf/record/waits.h"

/* When the table is full, a new wait takes the place of the shortest one if it is longer. */
void
hwc_add_wait(HwcWaits *waits, HwcWait wait)
{
	HwcWait *shortest = waits->of;

	for (HwcWait *known = waits->of; known < waits->of + HWC_MAX_WAITS; known++)
	{
		if (known->node_id == wait.node_id && known->event == wait.event)
		{
			known->ns += wait.ns;
			return;
		}
		if (known->ns < shortest->ns)
			shortest = known;
	}
	if (wait.ns > shortest->ns)
		*shortest = wait;
}

int
hwc_open_run_delay(void)
{
	return open("/proc/self/schedstat", O_RDONLY | O_CLOEXEC);
}

/* The file has three numbers, and the delay is the second.  A signal handler may not use strtod. */
double
hwc_read_run_delay(int fd)
{
	char text[80];
	ssize_t length = fd >= 0 ? pread(fd, text, sizeof(text), 0) : 0;
	ssize_t at = 0;
	double ns = 0;

	while (at < length && text[at] != ' ')
		at++;
	for (at++; at < length && text[at] >= '0' && text[at] <= '9'; at++)
		ns = 10 * ns + (text[at] - '0');
	return ns;
}
