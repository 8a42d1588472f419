/*
 * library_pq.c
 *	  Passes calls on to libpq.  See library.h.
 */
#include "postgres.h"

#include <dlfcn.h>

#include "remote/transport/library.h"
#include "remote/transport/library_pq.h"

#define LIBPQ "libpq.so.5"

const char *
hwc_libpq_problem(void)
{
#ifdef HWC_WITH_LIBPQ
	void *library = dlopen(LIBPQ, RTLD_NOW | RTLD_LOCAL);

	if (library == NULL)
		return psprintf("libpq cannot be loaded: %s", dlerror());
	return dlsym(library, "PQenterPipelineMode") ? NULL : "libpq is older than version 14";
#else
	return "hwc was built without libpq";
#endif
}

#define PQ_FUNCTION(...) HWC_FORWARD(LIBPQ, __VA_ARGS__)
#include "remote/transport/library_pq_list.h"
