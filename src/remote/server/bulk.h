/*
 * bulk.h
 *	  Runs an INSERT, a page at a time where that gives the same result.
 */
#ifndef HWC_REMOTE_SERVER_BULK_H
#define HWC_REMOTE_SERVER_BULK_H

#include "utils/queryenvironment.h"

typedef struct HwcInserted
{
	uint64 rows;
	bool keeps_all; /* the table has nothing that could skip a row */
} HwcInserted;

/* "sql" is one INSERT ... SELECT without RETURNING. */
extern HwcInserted hwc_bulk_insert(const char *sql, QueryEnvironment *environment);

#endif
