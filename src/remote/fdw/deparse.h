/*
 * deparse.h
 *	  The SQL of a remote query.
 */
#ifndef HWC_REMOTE_FDW_DEPARSE_H
#define HWC_REMOTE_FDW_DEPARSE_H

#include "nodes/execnodes.h"

#include "remote/fdw/query.h"

/*
 * The server first converts the columns in "converted" to their local types; see declared.h.
 * Parameters are replaced by the values that they have in "econtext", or without one are
 * shown as $n.
 */
extern char *hwc_deparse_query(const HwcRemoteQuery *query, List *converted, ExprContext *econtext);

/* The same with these items in place of the tables.  They are r1, r2, with columns c1, c2. */
extern char *hwc_deparse_query_over(const HwcRemoteQuery *query, List *items,
									ExprContext *econtext);

/*
 * For an UPDATE or DELETE of the query's only table.  Returns the WHERE clause, if there is one,
 * and lists the SQL of each output.
 */
extern char *hwc_deparse_parts(const HwcRemoteQuery *query, ExprContext *econtext, List **outputs);

/* Several values for each of the parameters and computed keys in "keys" */
typedef struct HwcKeyBatch
{
	List *keys;
	List *arrays; /* a Const for each, with "count" elements */
	int count;
} HwcKeyBatch;

/* The query's rows for all of the batch.  A last column has their key's number, from 1. */
extern char *hwc_deparse_for_keys(const HwcRemoteQuery *query, List *converted,
								  const HwcKeyBatch *batch, ExprContext *econtext);

#endif
