/*
 * writers.h
 *	  Which parts of a plan write or lock rows, and which nodes must therefore stay with core.
 */
#ifndef HWC_INSPECT_WRITERS_H
#define HWC_INSPECT_WRITERS_H

#include "nodes/plannodes.h"

typedef struct HwcWriters
{
	Bitmapset *subplans;   /* by plan_id: those that write or lock rows when they run */
	Bitmapset *parameters; /* that such subplans set */
} HwcWriters;

static inline bool
hwc_is_writer(const Plan *plan)
{
	return IsA(plan, ModifyTable) || IsA(plan, LockRows);
}

/* NULL for a SELECT or an INSERT that neither locks rows nor has a data-modifying WITH. */
extern const HwcWriters *hwc_find_writers(const PlannedStmt *statement);

/* Can asking the node for a row write or lock one?  "writers" may be NULL. */
extern bool hwc_reaches_writer(Plan *plan, const HwcWriters *writers);

/* Why the statement's writing keeps this node with core, or NULL. */
extern const char *hwc_writers_refusal(Plan *plan, const HwcWriters *writers);

/*
 * An INSERT insists on seeing a NULL constant for each dropped or generated column.  This puts
 * those of a planned target list into the node that has taken its place.
 */
extern void hwc_show_null_constants(Plan *plan, List *planned);

#endif
