/*
 * declared.h
 *	  Makes the server compute with the values that the reader would see.
 *
 * A foreign table may declare another type or collation than its remote column has.
 * That is no matter for a column that is only fetched, since it is converted on arrival.
 * About the others a scan asks the server, and has those that differ converted there.
 * Conversion also gives the default collation to columns whose own would conflict.
 */
#ifndef HWC_REMOTE_FDW_DECLARED_H
#define HWC_REMOTE_FDW_DECLARED_H

#include "remote/client/connection.h"
#include "remote/fdw/query.h"

/* The Vars of the columns whose remote types matter */
extern List *hwc_declared_columns(const HwcRemoteQuery *query);

/* A statement that finds out about the remote columns, or NULL if there is no need. */
extern char *hwc_declared_question(const HwcRemoteQuery *query);

/* The Vars of the columns to be converted.  Raises an error if the server cannot do that. */
extern List *hwc_declared_otherwise(const HwcRemoteQuery *query, const HwcReply *answer,
									HwcConnection *connection);

/*
 * May the query be tried without the question?  That is so if it only seeks values in integer
 * columns: with another remote type, it then either fails or finds the same rows.
 */
extern bool hwc_declared_may_be_assumed(const HwcRemoteQuery *query);

/* SQL that converts a remote value as its arrival in this column would. */
extern char *hwc_conversion_sql(const char *value, const Var *column);

/* Is one of these Vars of the same column? */
extern bool hwc_columns_include(List *columns, const Var *column);

#endif
