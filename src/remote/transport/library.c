/*
 * library.c
 *	  Finds a function in a shared library, which then stays loaded.
 */
#include "postgres.h"

#include <dlfcn.h>

#include "remote/transport/library.h"

void *
hwc_library_function(const char *library, const char *name)
{
	void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
	void *function = handle ? dlsym(handle, name) : NULL;

	if (function == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FILE),
						errmsg("could not load library \"%s\": %s", library, dlerror())));
	return function;
}
