/*
 * formats.h
 *	  The forms of hwc_explain_perf()'s output.
 *
 * Each takes a list of HwcSeries: one, or hwc's followed by stock's.
 */
#ifndef HWC_PERF_FORMAT_FORMATS_H
#define HWC_PERF_FORMAT_FORMATS_H

#include "nodes/pg_list.h"

/* Returns the lines. */
extern List *hwc_format_text(List *sides);
extern char *hwc_format_json(List *sides);
extern char *hwc_format_html(const char *query, List *sides);

#endif
