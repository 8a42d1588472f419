/*
 * formats.h
 *	  The forms of hwc_explain_perf()'s output.
 *
 * Each takes a list of HwcSeries: one, or hwc's followed by stock's.
 */
#ifndef HWC_PERF_FORMAT_FORMATS_H
#define HWC_PERF_FORMAT_FORMATS_H

#include "nodes/pg_list.h"

#include "perf/parameters.h"

/* Returns the lines: everything, or what fits a screen. */
extern List *hwc_format_text(List *sides, bool verbose);
extern char *hwc_format_json(List *sides);
extern char *hwc_format_html(const HwcGivenStatement *given, List *sides);

#endif
