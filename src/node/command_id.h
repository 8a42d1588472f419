/*
 * command_id.h
 *	  Lets functions start commands in parallel mode, in a statement that writes.
 */
#ifndef HWC_NODE_COMMAND_ID_H
#define HWC_NODE_COMMAND_ID_H

#include "tcop/dest.h"

/* To be called just before parallel mode begins. */
extern void hwc_leave_used_command_id(void);

/* The same for an executor that is about to start this receiver, and then enter parallel mode. */
extern void hwc_leave_command_id_of(DestReceiver *receiver);

#endif
