/*
 * deparse.h
 *	  The SQL that reads a foreign table on its own server.
 */
#ifndef HWC_DEPARSE_H
#define HWC_DEPARSE_H

#include "nodes/execnodes.h"

/* Qualified and quoted. */
extern char *hwc_remote_table_name(Relation table);

/*
 * The conditions must be shippable.  Their parameters are replaced by the values that they
 * have in "econtext", or without one are shown as $n.  A limit of 0 stands for none.
 */
extern char *hwc_deparse_select(Relation table, List *attributes, List *conditions, int limit,
								ExprContext *econtext);

#endif
