/*
 * remote.h
 *	  The cost of hwc_fdw's scans, here and on the remote server.
 */
#ifndef HWC_COST_REMOTE_H
#define HWC_COST_REMOTE_H

#include "cost/formula.h"

/* The estimated pages and rows that go into each kind of operator on a remote server */
typedef struct HwcServerWork
{
	double pages;
	double scanned;
	double joined;
	double grouped;
	double sorted;
} HwcServerWork;

/* One run of a remote query, as its server sees it */
typedef struct HwcServerFigures
{
	HwcServerWork work;
	double values; /* that its scans extract */
	bool has_keys;
	int aggregates;
} HwcServerFigures;

typedef struct HwcTransferFigures
{
	double loops;
	double bytes;
	double round_trip_ns;
	double bandwidth; /* GB/s */
} HwcTransferFigures;

/* "formula" is the server's own.  It is taken to be a machine like this one, which runs hwc. */
extern void hwc_cost_server(HwcFormula *formula, const HwcServerFigures *server);

/* The scan waits for the server to go through "awaited" rows, at "row_ns" each. */
extern void hwc_cost_remote_scan(HwcFormula *formula, const HwcTransferFigures *transfer,
								 double awaited, double row_ns);

extern void hwc_cost_published_scan(HwcFormula *formula, const HwcTransferFigures *transfer,
									double values);

#endif
