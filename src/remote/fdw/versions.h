/*
 * versions.h
 *	  Keeps built-in functions from being sent to a server that is too old to have them.
 */
#ifndef HWC_REMOTE_FDW_VERSIONS_H
#define HWC_REMOTE_FDW_VERSIONS_H

#include "nodes/pathnodes.h"

/* Does the relation's server have all that the expression calls?  In doubt, this connects. */
extern bool hwc_server_has_functions(const RelOptInfo *rel, Node *expr);

#endif
