/*
 * domains.h
 *	  What a cast to a domain evaluates, which no walk over an expression shows.
 */
#ifndef HWC_INSPECT_DOMAINS_H
#define HWC_INSPECT_DOMAINS_H

#include "nodes/parsenodes.h"

/* The expressions of its CHECK constraints, and of those of the domains that it is based on. */
extern List *hwc_checks_of_domain(Oid domain);

/* Would workers make the query check a domain where the constraints' functions may not run? */
extern bool hwc_checks_unsafe_domain(Query *query);

#endif
