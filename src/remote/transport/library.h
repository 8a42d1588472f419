/*
 * library.h
 *	  Loads a shared library when the first of its functions is called.
 *
 * hwc is loaded into every connection and every parallel worker.  Linking it with libpq
 * and rdma-core, and so with all that those need, would add 2 ms to each.  Instead it has
 * functions of the same names that pass their calls on.
 */
#ifndef HWC_REMOTE_TRANSPORT_LIBRARY_H
#define HWC_REMOTE_TRANSPORT_LIBRARY_H

/* Raises an error if the library or the function is missing. */
extern void *hwc_library_function(const char *library, const char *name);

/* The parentheses keep a macro of the same name from expanding. */
#define HWC_FORWARD(library, type, name, parameters, arguments)                                    \
	__attribute__((visibility("hidden"))) type(name) parameters                                    \
	{                                                                                              \
		static typeof(name) *function;                                                             \
                                                                                                   \
		if (unlikely(function == NULL))                                                            \
			function = hwc_library_function(library, #name);                                       \
		return function arguments;                                                                 \
	}

/* NULL if the library can be used, or else why not. */
extern const char *hwc_libpq_problem(void);
extern const char *hwc_rdma_core_problem(void);

#endif
