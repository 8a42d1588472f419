/*
 * whole_rows.h
 *	  Spells out a scan's references to its whole row.
 */
#ifndef HWC_OPS_WHOLE_ROWS_H
#define HWC_OPS_WHOLE_ROWS_H

#include "nodes/plannodes.h"

/*
 * A shallow copy of a scan of a table, a subquery or a WITH query, whose target list and filter
 * have a ROW() of the columns for each whole-row Var.
 */
extern Plan hwc_expand_whole_rows(const Scan *scan, const PlannedStmt *statement);

#endif
