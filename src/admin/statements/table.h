/*
 * table.h
 *	  The server's statistics for each database, role and query id.
 */
#ifndef HWC_ADMIN_STATEMENTS_TABLE_H
#define HWC_ADMIN_STATEMENTS_TABLE_H

#include "nodes/pg_list.h"

#include "admin/statements/text.h"
#include "node/usage.h"

#define HWC_MAX_STATEMENTS 2048
#define HWC_REASON_BYTES 112

typedef struct HwcStatementKey
{
	Oid database;
	Oid role;
	int64 id;
} HwcStatementKey;

/* The executions on one side: with hwc, or without */
typedef struct HwcTimes
{
	int64 calls;
	double total_ms; /* planning included */
	double planning_ms;
	double squares; /* the sum of the squared distances from the mean */
} HwcTimes;

typedef struct HwcStatement
{
	HwcStatementKey key; /* the id is 0 in a free entry */
	double weight;		 /* its time, of which older parts count less */
	HwcTimes hwc;
	HwcTimes stock;
	int64 accelerated_calls;
	int64 cached_pages;
	int64 heap_pages;
	int64 spills;
	int encoding; /* of the text */
	char reason[HWC_REASON_BYTES];
	char text[HWC_TEXT_BYTES];
} HwcStatement;

typedef struct HwcExecution
{
	int64 id;
	bool is_stock;
	int64 planning_ns;
	int64 running_ns;
	HwcUsage usage;
	const char *reason; /* "" if nothing stayed with core; NULL keeps the last */
	HwcStatementText text;
} HwcExecution;

/* Makes the table if need be.  False if there is no memory for it. */
extern bool hwc_open_statement_table(void);

/* Counts it for the current database and role, if there is a table. */
extern void hwc_count_execution(const HwcExecution *execution);

/* Copies of the HwcStatements that the current role may see. */
extern List *hwc_visible_statements(void);

extern void hwc_forget_statements(void);

#endif
