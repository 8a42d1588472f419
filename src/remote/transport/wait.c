/*
 * wait.c
 *	  Waits on a descriptor and the process latch together.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/wait_event.h"

#include "remote/transport/wait.h"

TimestampTz
hwc_deadline_in(int64 milliseconds)
{
	return milliseconds > 0 ? TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds)
							: HWC_NO_DEADLINE;
}

long
hwc_time_left(TimestampTz deadline)
{
	if (deadline == HWC_NO_DEADLINE)
		return -1;
	return Min(TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline), PG_INT32_MAX);
}

bool
hwc_wait_for(int descriptor, int event, TimestampTz deadline)
{
	int wanted =
		event | WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | (deadline == HWC_NO_DEADLINE ? 0 : WL_TIMEOUT);
	int happened;

	do
	{
		CHECK_FOR_INTERRUPTS();
		happened = WaitLatchOrSocket(MyLatch, wanted, descriptor, hwc_time_left(deadline),
									 PG_WAIT_EXTENSION);
		if (happened & WL_LATCH_SET)
			ResetLatch(MyLatch);
	} while (!(happened & (event | WL_TIMEOUT)));
	return (happened & event) != 0;
}
