/*
 * scans.h
 *	  The cost of reading tables, indexes and the results of functions.
 */
#ifndef HWC_COST_SCANS_H
#define HWC_COST_SCANS_H

#include "cost/formula.h"

/* A table or an index */
typedef struct HwcRelationSize
{
	Oid id;
	double tuples;
	double pages;
	double all_visible; /* share of the pages */
	int columns;
} HwcRelationSize;

/* The circumstances of a scan, whatever it reads */
typedef struct HwcScanFigures
{
	bool batched;
	bool looks_up; /* are the loops an index join's keys, which come in batches? */
	double loops;
	double keys_in_order; /* 0 to 1: how closely each loop's keys follow the last one's */
	double processes;
	double buffers;		 /* pages in shared buffers */
	bool faults_buffers; /* do workers have to map those in small pages? */

	/* After a run, the pages that were not in shared buffers are counted and not estimated. */
	bool measured;
	double pages_read;
	double cold_share; /* of the table, that the kernel's cache lacked too */
} HwcScanFigures;

/* The column cache's part in a sequential scan */
typedef struct HwcCachedFigures
{
	double share; /* of the table's pages, that it serves */

	/* Shares of those pages */
	double all_visible;
	double skipped; /* by their bounds */
	double fetched; /* from the heap after all, for a column that few rows need */

	/* For each of the table's rows */
	double row_bytes;	  /* that the scan reads in the cache */
	double filled_values; /* that it puts there */
} HwcCachedFigures;

typedef struct HwcIndexFigures
{
	HwcRelationSize table;
	HwcRelationSize index;
	double entries; /* that the searches find */
	double fetches; /* of tuples from the table */
	bool index_only;
	double clustered; /* 0 to 1: how closely the index's order follows the table's */
	HwcAccess access; /* to the index's own pages */
} HwcIndexFigures;

typedef struct HwcBitmapFigures
{
	HwcRelationSize table;
	double bitmaps;
	double tuples;
	double clustered; /* as for an index */
} HwcBitmapFigures;

/* Some of a table's columns */
typedef struct HwcColumnSpan
{
	int count;
	int last; /* the highest attribute number */
} HwcColumnSpan;

typedef struct HwcExtractionFigures
{
	bool batched;
	double examined;
	double returned;
	HwcColumnSpan filter; /* needed of each examined tuple */
	HwcColumnSpan all;	  /* and of each returned one */
	bool stays_whole;	  /* would core's parent copy the tuples without reading their columns? */
} HwcExtractionFigures;

typedef struct HwcFunctionScanFigures
{
	double loops;
	double stored;
	double read;
	double width;
	double memory; /* the limit */
} HwcFunctionScanFigures;

extern void hwc_cost_table_scan(HwcFormula *formula, const HwcScanFigures *scan,
								const HwcRelationSize *table, double tuples);

/* The cache misses that core's scan has on top of that, since wide tuples lie far apart. */
extern void hwc_cost_wide_tuples(HwcFormula *formula, const HwcRelationSize *table, double tuples);

/* What the cache does for a scan of so many tuples, apart from testing and loading values. */
extern void hwc_cost_cached_scan(HwcFormula *formula, const HwcScanFigures *scan,
								 const HwcRelationSize *table, const HwcCachedFigures *cached,
								 double tuples);

/* The cache misses for loading so many cached columns of just some of the tuples. */
extern void hwc_cost_scattered_values(HwcFormula *formula, double rows, double tuples, int columns);

extern void hwc_cost_index_scan(HwcFormula *formula, const HwcScanFigures *scan,
								const HwcIndexFigures *visits);
extern void hwc_cost_bitmap_index_scan(HwcFormula *formula, const HwcScanFigures *scan,
									   const HwcRelationSize *index, double entries);
extern void hwc_cost_bitmap_heap_scan(HwcFormula *formula, const HwcScanFigures *scan,
									  const HwcBitmapFigures *bitmap);

/* Taking apart the tuples that any of those scans finds. */
extern void hwc_cost_extraction(HwcFormula *formula, const HwcExtractionFigures *tuples);

extern void hwc_cost_function_scan(HwcFormula *formula, const HwcFunctionScanFigures *scan);

#endif
