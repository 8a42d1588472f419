/*
 * sampling.c
 *	  Draws lots for the side of each statement's next execution in this connection.
 *
 * Only core's planner, left to itself, makes stock's plan.  So the lot is drawn one execution
 * ahead, and a cached plan of the other side is dropped.  Such a statement would not have been
 * planned again otherwise, so that planning counts for neither side.
 *
 * Two statements may share a note.  That only loses a planning time, or draws a lot twice.
 */
#include "postgres.h"

#include "common/pg_prng.h"

#include "admin/statements/sampling.h"
#include "admin/statements/controls.h"

#define NUM_NOTES 1024

typedef struct Note
{
	int64 id;
	int64 planning_ns; /* since its last execution */
	double lot;		   /* the next execution is a sample if this is below hwc.sample_stock */
	bool reuses_plans;
	bool has_dropped_plan;
} Note;

static Note notes[NUM_NOTES];

static double
draw_lot(void)
{
	return pg_prng_double(&pg_global_prng_state);
}

static Note *
note_of(int64 id)
{
	Note *note = &notes[(uint64) id % NUM_NOTES];

	if (note->id != id)
		*note = (Note){.id = id, .lot = draw_lot()};
	return note;
}

bool
hwc_sample_is_due(int64 id)
{
	return note_of(id)->lot < hwc_sample_stock;
}

void
hwc_draw_next_side(int64 id)
{
	note_of(id)->lot = draw_lot();
}

void
hwc_note_planning(int64 id, int64 ns)
{
	note_of(id)->planning_ns = ns;
}

int64
hwc_begin_turn(HwcMark mark)
{
	Note *note = note_of(mark.id);
	int64 planning_ns = note->has_dropped_plan && note->reuses_plans ? 0 : note->planning_ns;

	note->reuses_plans |= note->planning_ns == 0;
	note->planning_ns = 0;
	note->lot = draw_lot();

	/* A sample's plan goes even if another sample is due, so that EXPLAIN EXECUTE does not show it.
	 */
	note->has_dropped_plan = mark.side == HWC_SIDE_SAMPLE
								 ? hwc_sample_stock < 1
								 : mark.side == HWC_SIDE_HWC && hwc_sample_is_due(mark.id);
	if (note->has_dropped_plan)
		hwc_drop_marked_plans(mark);
	return planning_ns;
}
