/*
 * state.h
 *	  The state of an HwcWindow, shared by the files that run it.
 *
 *	 exec.c		   sets the node up, and puts its batches together
 *	 functions.c   ranks, and the functions that fetch another row's value
 *	 aggregates.c  aggregates
 *	 frame.c	   finds where partitions, peer groups and frames begin and end
 *	 input.c	   numbers the input's partitions and peer groups, and spools it
 *
 * Rows are known by their number in the spool, and an end is the number after the last.
 */
#ifndef HWC_OPS_WINDOW_STATE_H
#define HWC_OPS_WINDOW_STATE_H

#include "expr/changes.h"
#include "node/input.h"
#include "ops/window/window.h"
#include "store/spill/spool.h"

/* The spool's first columns.  The input's follow, apart from keys that nothing else reads. */
enum
{
	HWC_PARTITION_START, /* the first row of this row's partition */
	HWC_PEER_GROUP,		 /* ascends by one at each new group, if anything needs peers */
	HWC_WINDOW_MARKS
};

/* Where some rows end or start, relative to the current one. */
typedef struct HwcEdge HwcEdge;

typedef struct HwcWindow
{
	HwcNode node;
	HwcInput input; /* the spooled expressions, then the keys */
	bool eager;		/* is the current request eager? */
	int lazy_rows;

	List *spooled; /* expressions */
	int nkeys;	   /* that are compared */
	HwcChanges *keys;
	bool needs_peers;
	int64 partition_start; /* of the last row spooled */
	int64 peer_group;
	HwcColumn *incoming; /* room for the spool's columns */
	HwcSpool spool;

	List *functions;
	bool copies_values;	  /* does any of them copy other rows' values of a by-reference type? */
	int64 lead_rows;	  /* how far ahead of the current row lead() takes those */
	Size widest_row;	  /* the largest average of any batch so far */
	HwcEdge *frame_start; /* NULL if no function has a frame */
	HwcEdge *frame_end;
	HwcEdge *hole_start; /* of the rows that EXCLUDE names; NULL without it */
	HwcEdge *hole_end;
	bool hole_spares_current; /* EXCLUDE TIES */
	int child_columns;
	int *spool_column_of; /* for each of those, or -1 */
	Bitmapset
		*flat_inputs; /* the spooled expressions that are read here; the others keep their form */

	/* Only a window below another has conditions here. */
	HwcStage run_condition;
	int64 failed_partition; /* the first row of the last one in which they failed, or -1 */

	/* The rows being returned */
	HwcSpoolCursor current;
	int64 first;
	int n;
	const int64 *starts; /* of their frames */
	const int64 *ends;
	const int64 *hole_starts; /* these may lie outside the frames */
	const int64 *hole_ends;
	HwcScratch scratch;
	HwcBatch output;
} HwcWindow;

/* The common start of each function's state. */
typedef struct HwcWindowFunction
{
	HwcColumn (*evaluate)(struct HwcWindowFunction *function, HwcWindow *window);
	void (*restart)(struct HwcWindowFunction *function); /* optional: before any first row */
} HwcWindowFunction;

/* input.c.  While setting up: the spool's column for an expression on the child's rows. */
extern int hwc_window_spool(HwcWindow *window, Expr *expr);

/* Spools one more batch.  False at the end. */
extern bool hwc_window_read(HwcWindow *window);

/* A column of the rows being returned. */
static inline HwcColumn
hwc_window_column(const HwcWindow *window, int c)
{
	return hwc_column_from(window->current.columns[c],
						   (int) (window->first - window->current.first));
}

static inline const int64 *
hwc_window_marks(const HwcWindow *window, int mark)
{
	return (const int64 *) hwc_window_column(window, mark).values;
}

/* Moves a cursor that needs no earlier row.  One that stood still would keep all rows spooled. */
static inline void
hwc_window_catch_up(HwcWindow *window, HwcSpoolCursor *cursor, int64 row)
{
	row = Min(row, window->spool.nrows - 1);
	if (row >= cursor->end)
		hwc_spool_seek(&window->spool, cursor, row);
}

/* frame.c.  An edge is the first row that is "distance" rows or peer groups ahead. */
extern HwcEdge *hwc_edge_of_rows(HwcWindow *window, int64 distance);
extern HwcEdge *hwc_edge_of_groups(HwcWindow *window, int64 distance);
extern void hwc_window_use_frame(HwcWindow *window);

/* Beyond any partition, and safe to add to. */
#define HWC_FAR (PG_INT64_MAX / 4)

/* The edge for each of the rows being returned, kept within their partitions. */
extern const int64 *hwc_edge_find(HwcEdge *edge, HwcWindow *window);

extern HwcWindowFunction *hwc_window_function_create(HwcWindow *window, Aggref *call);
extern HwcWindowFunction *hwc_window_aggregate_create(HwcWindow *window, Aggref *aggref);

#endif
