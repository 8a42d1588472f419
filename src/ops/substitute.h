/*
 * substitute.h
 *	  Replaces parts of a finished plan's expressions.
 */
#ifndef HWC_OPS_SUBSTITUTE_H
#define HWC_OPS_SUBSTITUTE_H

#include "nodes/pg_list.h"

/* A copy of an expression in which each of "from" has become the same item of "to". */
extern Node *hwc_substitute(Node *expr, List *from, List *to);

#endif
