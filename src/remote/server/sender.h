/*
 * sender.h
 *	  HwcSend: the root of a query that runs for another server.
 */
#ifndef HWC_REMOTE_SERVER_SENDER_H
#define HWC_REMOTE_SERVER_SENDER_H

#include "nodes/plannodes.h"
#include "utils/portal.h"

#include "remote/server/result_writer.h"

/* Puts the node on top of a SELECT that was planned with HWC_CURSOR_OPT_BATCHES. */
extern void hwc_sender_plan(PlannedStmt *statement);

/*
 * Runs the portal of such a statement until the writer's packet has about this many
 * rows or bytes.  Returns whether the result ended.
 */
extern bool hwc_sender_run(Portal portal, HwcResultWriter *writer, int rows, int bytes);

/* From now on, drops the rows that this filter rejects, if that is possible. */
extern void hwc_sender_filter(Portal portal, const HwcResultWriter *writer, StringInfo bytes);

#endif
