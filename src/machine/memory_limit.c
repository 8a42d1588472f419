/*
 * memory_limit.c
 *	  Reads the limits of control groups, version 1 and version 2.
 */
#include "postgres.h"

#include <unistd.h>

#include "common/string.h"
#include "storage/fd.h"

#include "machine/memory_limit.h"

/* Lowers the limit to the number in a file, if there is one.  "max" stands for none. */
static void
apply_file(const char *mount, const char *group, const char *name, uint64 *limit)
{
	char text[2 * MAXPGPATH];
	FILE *file;

	snprintf(text, sizeof(text), "%s%s/%s", mount, group, name);
	if ((file = AllocateFile(text, "r")) == NULL)
		return;
	if (fgets(text, sizeof(text), file) && isdigit((unsigned char) text[0]))
		*limit = Min(*limit, strtou64(text, NULL, 10));
	FreeFile(file);
}

/* The groups above count too.  A container may see its own group at the top. */
static void
apply_group(char *group, bool is_version_1, uint64 *limit)
{
	for (char *end = group + strlen(group); end != NULL; end = strrchr(group, '/'))
	{
		*end = '\0';
		if (is_version_1)
			apply_file("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes", limit);
		else
		{
			apply_file("/sys/fs/cgroup", group, "memory.max", limit);
			apply_file("/sys/fs/cgroup", group, "memory.high", limit);
		}
	}
}

uint64
hwc_memory_limit(void)
{
	uint64 limit = (uint64) sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	FILE *file = AllocateFile("/proc/self/cgroup", "r");
	char line[MAXPGPATH];

	if (file == NULL)
		return limit;

	/* Each line is "number:controllers:group", and version 2 lists no controllers. */
	while (fgets(line, sizeof(line), file) && pg_strip_crlf(line) > 0)
	{
		char *version_1 = strstr(line, ":memory:");

		if (version_1)
			apply_group(version_1 + strlen(":memory:"), true, &limit);
		else if (strncmp(line, "0::", 3) == 0)
			apply_group(line + 3, false, &limit);
	}
	FreeFile(file);
	return limit;
}
