/*
 * wait.h
 *	  Waits that a cancel or a deadline can end.
 */
#ifndef HWC_REMOTE_TRANSPORT_WAIT_H
#define HWC_REMOTE_TRANSPORT_WAIT_H

#include "utils/timestamp.h"

#define HWC_NO_DEADLINE DT_NOEND

/* A timeout of 0 stands for none. */
extern TimestampTz hwc_deadline_in(int64 milliseconds);

/* In milliseconds, or -1 without a deadline */
extern long hwc_time_left(TimestampTz deadline);

/* For a WL_SOCKET_* event on any descriptor.  Returns false at the deadline. */
extern bool hwc_wait_for(int descriptor, int event, TimestampTz deadline);

#endif
