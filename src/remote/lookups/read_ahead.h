/*
 * read_ahead.h
 *	  The outer rows of a nested loop that are still to come.
 */
#ifndef HWC_REMOTE_LOOKUPS_READ_AHEAD_H
#define HWC_REMOTE_LOOKUPS_READ_AHEAD_H

#include "lib/ilist.h"
#include "nodes/execnodes.h"

#include "node/running.h"

/* Only a loop that runs to its end, and has filled a batch of the usual size, reads more. */
#define HWC_USUAL_ROWS_AHEAD 1024
#define HWC_MAX_ROWS_AHEAD 65536
#define HWC_AHEAD_GROWTH 8

typedef struct HwcReadAhead
{
	dlist_node node;
	MemoryContextCallback on_reset;
	NestLoopState *loop;
	ExecProcNodeMtd read; /* the outer side's own */
	Bitmapset *used;	  /* its attributes that the loop looks at */
	TupleTableSlot *slot;
	MemoryContext context; /* of the rows */
	bool is_harmless;	   /* may rows be read that the loop never gets to? */
	bool is_needed_whole;  /* by a statement that runs to its end */

	/* Since the last rescan */
	bool started;
	bool exhausted;
	int wanted; /* the most rows for the next batch */

	uint64 batch; /* changes whenever the rows do */
	NullableDatum **rows;
	int nrows;
	int current; /* the one that the loop is at */
} HwcReadAhead;

/* Makes the loop read ahead, unless it does already.  All lives in the query's memory. */
extern HwcReadAhead *hwc_read_ahead_of(NestLoopState *loop);

static inline bool
hwc_loop_reaches_all(const HwcReadAhead *ahead)
{
	return ahead->is_needed_whole && hwc_runs_to_end(ahead->loop->js.ps.state);
}

/* Sets the loop's parameters as it will for this row. */
extern void hwc_read_ahead_set_parameters(const HwcReadAhead *ahead, int row);

#endif
