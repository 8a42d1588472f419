/*
 * lines.h
 *	  Sets text in lines that fit psql at 100 columns.  Lines are a List of strings.
 */
#ifndef HWC_PERF_FORMAT_LINES_H
#define HWC_PERF_FORMAT_LINES_H

#include "nodes/pg_list.h"

#define HWC_LINE_WIDTH 97
#define HWC_TOPIC_WIDTH 15

/* A copy without the characters that would move the cursor, which a user's names may hold. */
extern char *hwc_printable(const char *text);

/* The columns that a printable text takes on a terminal. */
extern int hwc_width_of(const char *text);

/* Adds the heading, which must be ASCII, and the text with a hanging indent; nothing for NULL. */
extern List *hwc_add_paragraph(List *lines, const char *heading, const char *text);

/* The same, but it ends in "..." after so many lines. */
extern List *hwc_add_short_paragraph(List *lines, const char *heading, const char *text,
									 int max_lines);

/* A paragraph with the heading "Topic:". */
extern List *hwc_add_topic(List *lines, const char *topic, const char *text);

#endif
