/*
 * lines.c
 *	  Wraps text by its width on a terminal, in the database's encoding.
 */
#include "postgres.h"

#include <limits.h>

#include "mb/pg_wchar.h"

#include "perf/format/lines.h"

#define ELLIPSIS " ..."

char *
hwc_printable(const char *text)
{
	char *copy = pstrdup(text);

	for (char *c = copy; *c; c += pg_mblen(c))
		if (pg_dsplen(c) < 0 || *c == '\t')
			memset(c, '?', pg_mblen(c));
	return copy;
}

int
hwc_width_of(const char *text)
{
	int width = 0;

	for (; *text; text += pg_mblen(text))
		width += pg_dsplen(text);
	return width;
}

/* The bytes of text that fit, up to a space if there is one.  Formulas break before a term. */
static int
fitting_length(const char *text, int width)
{
	const char *end = text;
	const char *space = NULL;
	const char *term = NULL;

	for (; *end && (width -= pg_dsplen(end)) >= 0; end += pg_mblen(end))
	{
		space = *end == ' ' ? end : space;
		term = strncmp(end, " + ", 3) == 0 ? end : term;
	}
	if (*end && (term || space))
		end = term ? term : space;
	return (int) Max(end - text, pg_mblen(text));
}

List *
hwc_add_short_paragraph(List *lines, const char *heading, const char *text, int max_lines)
{
	int indent = (int) strlen(heading);
	int width = HWC_LINE_WIDTH - indent;

	if (text == NULL)
		return lines;
	for (text = hwc_printable(text); *text && max_lines > 0; heading = "", max_lines--)
	{
		bool is_cut = max_lines == 1 && hwc_width_of(text) > width;
		int length = fitting_length(text, is_cut ? width - (int) strlen(ELLIPSIS) : width);

		lines = lappend(
			lines, psprintf("%-*s%.*s%s", indent, heading, length, text, is_cut ? ELLIPSIS : ""));
		text += length + (text[length] == ' ');
	}
	return lines;
}

List *
hwc_add_paragraph(List *lines, const char *heading, const char *text)
{
	return hwc_add_short_paragraph(lines, heading, text, INT_MAX);
}

List *
hwc_add_topic(List *lines, const char *topic, const char *text)
{
	return hwc_add_paragraph(lines, psprintf("%-*s", HWC_TOPIC_WIDTH, psprintf("%s:", topic)),
							 text);
}
