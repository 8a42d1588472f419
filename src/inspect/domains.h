/*
 * domains.h
 *	  What a cast to a domain evaluates, which no walk over an expression shows.
 */
#ifndef HWC_INSPECT_DOMAINS_H
#define HWC_INSPECT_DOMAINS_H

#include "nodes/parsenodes.h"

/* The expressions of its CHECK constraints, and of those of the domains that it is based on. */
extern List *hwc_checks_of_domain(Oid domain);

/* Does the query cast to a domain whose constraints call a function that is parallel unsafe? */
extern bool hwc_casts_to_unsafe_domain(Query *query);

#endif
