/*
 * text.c
 *	  Shortens a statement's text to a line that tells which statement it is.
 *
 * Constants may be secrets, so each becomes a question mark.  Core's scanner is of no use here,
 * since it allocates, warns and raises errors.  Where this one is in doubt, it hides too much.
 */
#include "postgres.h"

#include <ctype.h>

#include "mb/pg_wchar.h"
#include "parser/parser.h"
#include "parser/scansup.h"

#include "admin/statements/text.h"
#include "compat.h"

/* The caller holds a lock, so no more of a statement is read. */
#define MAX_SCANNED_BYTES 16384

/* Each function below takes the start of a token, and returns its end. */

static bool
is_in_word(char c)
{
	return isalnum((unsigned char) c) || c == '_' || IS_HIGHBIT_SET(c);
}

static const char *
skip_word(const char *at, const char *end)
{
	while (at < end && (is_in_word(*at) || *at == '$'))
		at++;
	return at;
}

static const char *
skip_number(const char *at, const char *end)
{
	while (at < end && (is_in_word(*at) || *at == '.'))
		at++;
	return at;
}

static bool
starts_with(const char *at, const char *end, const char *pair)
{
	return end - at >= 2 && at[0] == pair[0] && at[1] == pair[1];
}

static const char *
skip_block_comment(const char *at, const char *end)
{
	int depth = 0;

	do
	{
		int step = starts_with(at, end, "/*") - starts_with(at, end, "*/");

		depth += step;
		at += step != 0 ? 2 : 1;
	} while (depth > 0 && at < end);
	return at;
}

/* Comments count as space. */
static const char *
skip_space(const char *at, const char *end)
{
	while (at < end)
	{
		if (starts_with(at, end, "/*"))
			at = skip_block_comment(at, end);
		else if (starts_with(at, end, "--"))
			while (at < end && *at != '\n' && *at != '\r')
				at++;
		else if (scanner_isspace(*at))
			at++;
		else
			break;
	}
	return at;
}

/* A doubled quote does not end a string, nor does one that another follows on a later line. */
static const char *
skip_string(const char *at, const char *end, bool has_escapes)
{
	for (at++; at < end; at++)
	{
		if (*at == '\\' && has_escapes && at + 1 < end)
			at++;
		else if (*at == '\'')
		{
			const char *next = skip_space(at + 1, end);

			if (next == end || *next != '\'')
				return at + 1;
			at = next;
		}
	}
	return end;
}

static const char *
skip_dollar_string(const char *at, const char *end)
{
	const char *last = memchr(at + 1, '$', end - at - 1);
	const char *closing = last ? memmem(last + 1, end - last - 1, at, last + 1 - at) : NULL;

	return closing ? closing + (last + 1 - at) : end;
}

/* Sets "stand_in" if something else is to be shown in the token's place. */
static const char *
skip_token(const char *at, const char *end, const char **stand_in)
{
	const char *after = skip_space(at, end);
	char next = at + 1 < end ? at[1] : '\0';

	*stand_in = after > at ? " " : "?";
	if (after > at)
		return after;
	if (*at == '\'')
		return skip_string(at, end, !HWC_HAS_STANDARD_STRINGS);
	if ((*at == 'e' || *at == 'E') && next == '\'')
		return skip_string(at + 1, end, true);
	if (*at == '$' && !isdigit((unsigned char) next))
		return skip_dollar_string(at, end);
	if (isdigit((unsigned char) (*at == '.' ? next : *at)))
		return skip_number(at, end);

	*stand_in = NULL;
	if (*at == '"')
		return (after = memchr(at + 1, '"', end - at - 1)) ? after + 1 : end;
	return Max(skip_word(at, end), at + 1);
}

void
hwc_summarise_text(HwcStatementText text, char summary[HWC_TEXT_BYTES])
{
	const char *at = text.script ? text.script : "";
	Size limit = text.length > 0 ? Min(text.length, MAX_SCANNED_BYTES) : MAX_SCANNED_BYTES;
	const char *end;
	int length = 0;

	at += strnlen(at, Max(text.location, 0));
	end = at + strnlen(at, limit);

	for (at = skip_space(at, end); at < end;)
	{
		const char *stand_in;
		const char *after = skip_token(at, end, &stand_in);
		const char *shown = stand_in ? stand_in : at;
		int wanted = stand_in ? 1 : (int) (after - at);
		int fitting = Min(wanted, HWC_TEXT_BYTES - 1 - length);

		memcpy(summary + length, shown, fitting);
		length += fitting;
		at = fitting == wanted ? after : end;
	}

	/* The last character may have been cut in two. */
	summary[pg_encoding_verifymbstr(GetDatabaseEncoding(), summary, length)] = '\0';
}
