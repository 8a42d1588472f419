/*
 * hide.c
 *	  For LD_PRELOAD: dlopen() does not find the library that HWC_HIDDEN_LIBRARY names.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

void *
dlopen(const char *file, int mode)
{
	typeof(dlopen) *original = dlsym(RTLD_NEXT, "dlopen");
	const char *hidden = getenv("HWC_HIDDEN_LIBRARY");

	return original(file && hidden && strcmp(file, hidden) == 0 ? "hidden.so" : file, mode);
}
