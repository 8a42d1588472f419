/*
 * read_ahead.h
 *	  HwcReadAhead, which lets a statement that writes have workers while it reads.
 */
#ifndef HWC_OPS_GATHER_READ_AHEAD_H
#define HWC_OPS_GATHER_READ_AHEAD_H

#include "ops/divide.h"

extern const HwcOperator hwc_read_ahead_operator;

/*
 * Puts the node on top of a plan with a gather, which is to take the place of "serial".  NULL if
 * that plan is NULL, or if its rows may not all be read at once.
 */
extern Plan *hwc_add_read_ahead(Plan *gathered, const Plan *serial, HwcDivision *division);

#endif
