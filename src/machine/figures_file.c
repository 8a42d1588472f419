/*
 * figures_file.c
 *	  Keeps the calibrated figures in a text file in the data directory.
 *
 * Each line is "name = value".  The first three give the format's version, the
 * processor and the host: backups and standbys copy the file, and must not
 * believe it.  The last is "end", which shows that nothing was cut off.  A file
 * is used whole or not at all.  Reading it allocates nothing and raises no error,
 * since the planner does that.
 */
#include "postgres.h"

#include <ctype.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"

#include "machine/figures.h"

#define FORMAT_VERSION "1"
#define MAX_LINE 512
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

typedef struct Identity
{
	const char *name;
	const char *mismatch;
	char value[MAX_LINE / 2];
} Identity;

#define IDENTITIES 3

static char *
trim(char *text)
{
	char *end = text + strlen(text);

	while (end > text && isspace((unsigned char) end[-1]))
		*--end = '\0';
	while (isspace((unsigned char) *text))
		text++;
	return text;
}

/* The model of the first processor in /proc/cpuinfo, by the fields that x86 and Arm have. */
static void
describe_processor(char *description, Size size, double cores)
{
	static const char *const fields[] = {"model", "cpu family", "CPU implementer", "CPU part"};
	FILE *file = fopen("/proc/cpuinfo", "re");
	char line[MAX_LINE];

	snprintf(description, size, "%.0f cores", cores);
	if (file == NULL)
		return;
	while (fgets(line, sizeof(line), file) && strncmp(line, "flags", 5) != 0 && line[0] != '\n')
		for (int i = 0; i < (int) lengthof(fields); i++)
			if (strncmp(line, fields[i], strlen(fields[i])) == 0 && strchr(line, ':'))
			{
				strlcat(description, " / ", size);
				strlcat(description, trim(strchr(line, ':') + 1), size);
			}
	fclose(file);
}

static void
identify(Identity *identities, const HwcFigures *figures)
{
	identities[0] = (Identity){"version", "has another version's format", FORMAT_VERSION};
	identities[1] = (Identity){"processor", "was measured on another processor"};
	identities[2] = (Identity){"host", "was measured on another host"};
	describe_processor(identities[1].value, sizeof(identities[1].value),
					   figures->values[HWC_FIG_CORES]);
	(void) gethostname(identities[2].value, sizeof(identities[2].value) - 1);
}

/* Reads "VALUE ORIGIN".  Returns what is wrong with it, or NULL. */
static const char *
parse_figure(HwcFigures *figures, HwcFigure figure, char *text)
{
	char *rest;

	figures->values[figure] = strtod(text, &rest);
	if (!hwc_figure_is_plausible(figure, figures->values[figure]))
		return "has an impossible value";
	for (int origin = 0; origin < HWC_NUM_ORIGINS; origin++)
		if (strcmp(trim(rest), hwc_origin_names[origin]) == 0)
		{
			figures->origins[figure] = origin;
			return NULL;
		}
	return "lacks a plain number followed by its origin";
}

static const char *
parse_line(HwcFigures *figures, const Identity *expected, char *line)
{
	char *value = strchr(line, '=');

	if (value == NULL)
		return "is damaged";
	*value++ = '\0';
	if (expected != NULL)
	{
		if (strcmp(trim(line), expected->name) != 0)
			return "is damaged";
		return strcmp(trim(value), expected->value) == 0 ? NULL : expected->mismatch;
	}
	for (int f = 0; f < HWC_NUM_FIGURES; f++)
		if (strcmp(trim(line), hwc_figure_info[f].name) == 0)
			return parse_figure(figures, f, value);
	return "names an unknown figure";
}

static const char *
parse_file(HwcFigures *figures, FILE *file, int *line_number)
{
	Identity identities[IDENTITIES];
	char buffer[MAX_LINE];
	int entries = 0;

	identify(identities, figures);
	while (fgets(buffer, sizeof(buffer), file))
	{
		bool marked = ++*line_number == 1 && strncmp(buffer, BYTE_ORDER_MARK, 3) == 0;
		char *line = trim(marked ? buffer + 3 : buffer);
		const char *problem;

		if (line[0] == '\0' || line[0] == '#')
			continue;
		if (strcmp(line, "end") == 0 && entries >= IDENTITIES)
			return NULL;
		problem = parse_line(figures, entries < IDENTITIES ? &identities[entries] : NULL, line);
		if (problem)
			return problem;
		entries++;
	}
	return "is cut short";
}

void
hwc_read_figures(HwcFigures *figures)
{
	FILE *file = fopen(HWC_FIGURES_FILE, "re");
	HwcFigures stored = *figures;
	const char *problem;
	int line = 0;

	if (file == NULL)
	{
		if (errno != ENOENT)
			snprintf(figures->problem, sizeof(figures->problem), "%s cannot be read: %m",
					 HWC_FIGURES_FILE);
		return;
	}
	problem = parse_file(&stored, file, &line);
	fclose(file);

	stored.calibrated = true;
	if (problem)
		snprintf(figures->problem, sizeof(figures->problem), "%s %s (line %d)", HWC_FIGURES_FILE,
				 problem, line);
	else
		*figures = stored;
}

void
hwc_write_figures(const HwcFigures *figures)
{
	char *temporary = psprintf("%s.%d.tmp", HWC_FIGURES_FILE, MyProcPid);
	FILE *file = AllocateFile(temporary, "w");
	Identity identities[IDENTITIES];
	bool failed;

	if (file == NULL)
		ereport(ERROR,
				(errcode_for_file_access(), errmsg("could not create file \"%s\": %m", temporary)));

	identify(identities, figures);
	fputs("# Written by hwc_calibrate().  The view hwc_machine explains the figures.\n", file);
	for (int i = 0; i < IDENTITIES; i++)
		fprintf(file, "%s = %s\n", identities[i].name, identities[i].value);
	for (int f = 0; f < HWC_NUM_FIGURES; f++)
		if (figures->origins[f] != HWC_ORIGIN_DEFAULT)
			fprintf(file, "%s = %.10g %s\n", hwc_figure_info[f].name, figures->values[f],
					hwc_origin_names[figures->origins[f]]);
	fputs("end\n", file);

	failed = ferror(file) != 0;
	if (FreeFile(file) != 0 || failed)
	{
		int saved_errno = errno;

		(void) unlink(temporary);
		errno = saved_errno;
		ereport(ERROR,
				(errcode_for_file_access(), errmsg("could not write file \"%s\": %m", temporary)));
	}
	durable_rename(temporary, HWC_FIGURES_FILE, ERROR);
}
