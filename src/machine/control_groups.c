/*
 * control_groups.c
 *	  Reads the limits of control groups, version 1 and version 2.
 *
 * Nothing here uses a memory context or raises an error.
 */
#include "postgres.h"

#include <math.h>
#include <unistd.h>

#include "common/string.h"

#include "machine/control_groups.h"

#define MOUNT "/sys/fs/cgroup"

/* The limit of the group in a directory. */
typedef double (*LimitOf)(const char *directory, bool is_version_1);

/* The number at a position in a file's line.  It is infinite for "max", -1 or a missing file. */
static double
read_number(const char *directory, const char *name, int position)
{
	char text[3 * MAXPGPATH];
	const char *word = NULL;
	FILE *file;

	snprintf(text, sizeof(text), "%s/%s", directory, name);
	if ((file = fopen(text, "re")) == NULL)
		return INFINITY;
	word = fgets(text, sizeof(text), file);
	fclose(file);
	for (; word != NULL && position > 0; position--)
		if ((word = strchr(word, ' ')) != NULL)
			word++;
	return word != NULL && isdigit((unsigned char) *word) ? strtod(word, NULL) : INFINITY;
}

static double
memory_of(const char *directory, bool is_version_1)
{
	if (is_version_1)
		return read_number(directory, "memory.limit_in_bytes", 0);
	return fmin(read_number(directory, "memory.max", 0), read_number(directory, "memory.high", 0));
}

static double
cores_of(const char *directory, bool is_version_1)
{
	double quota = read_number(directory, is_version_1 ? "cpu.cfs_quota_us" : "cpu.max", 0);

	if (isinf(quota))
		return quota;
	return quota / (is_version_1 ? read_number(directory, "cpu.cfs_period_us", 0)
								 : read_number(directory, "cpu.max", 1));
}

/* The groups above count too.  A container may see its own group at the top. */
static double
lowest_on_path(const char *hierarchy, char *group, LimitOf limit_of)
{
	char directory[2 * MAXPGPATH];
	double limit = INFINITY;

	for (char *end = group + strlen(group); end != NULL; end = strrchr(group, '/'))
	{
		*end = '\0';
		snprintf(directory, sizeof(directory), MOUNT "/%s%s", hierarchy, group);
		limit = fmin(limit, limit_of(directory, hierarchy[0] != '\0'));
	}
	return limit;
}

static bool
lists_controller(char *list, const char *controller)
{
	char *rest;

	for (char *name = strtok_r(list, ",", &rest); name; name = strtok_r(NULL, ",", &rest))
		if (strcmp(name, controller) == 0)
			return true;
	return false;
}

static double
lowest_limit(const char *controller, LimitOf limit_of)
{
	FILE *file = fopen("/proc/self/cgroup", "re");
	double limit = INFINITY;
	char line[MAXPGPATH];

	if (file == NULL)
		return limit;

	/* Each line is "number:controllers:group", and version 2 lists no controllers. */
	while (fgets(line, sizeof(line), file) && pg_strip_crlf(line) > 0)
	{
		char *controllers = strchr(line, ':');
		char *group = controllers ? strchr(++controllers, ':') : NULL;

		if (group == NULL)
			continue;
		*group++ = '\0';
		if (controllers[0] == '\0')
			limit = fmin(limit, lowest_on_path("", group, limit_of));
		else if (lists_controller(controllers, controller))
			limit = fmin(limit, lowest_on_path(controller, group, limit_of));
	}
	fclose(file);
	return limit;
}

uint64
hwc_memory_limit(void)
{
	double installed = (double) sysconf(_SC_PHYS_PAGES) * (double) sysconf(_SC_PAGESIZE);

	return (uint64) fmin(installed, lowest_limit("memory", memory_of));
}

double
hwc_cpu_quota(void)
{
	return lowest_limit("cpu", cores_of);
}
