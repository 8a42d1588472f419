/*
 * joins.h
 *	  The cost of joins, apart from their keys and conditions.
 */
#ifndef HWC_COST_JOINS_H
#define HWC_COST_JOINS_H

#include "cost/formula.h"

/* The inner side of a hash join */
typedef struct HwcBuildFigures
{
	double rows;
	double builds;	/* how often a process reads its part of them */
	double sharers; /* the processes that fill one table */
	double tables;	/* that exist at a time */
	double width;
	int columns;
	double memory;	   /* the limit of each process */
	double pool;	   /* the memory for exchanges */
	bool is_exchanged; /* is there a small table for each partition? */
} HwcBuildFigures;

typedef struct HwcProbeFigures
{
	double rows;
	double pairs;	 /* with equal keys */
	double in_order; /* 0 to 1: how closely the rows are sorted by their first key */
	double width;
	int columns;
} HwcProbeFigures;

/* The inputs of HwcLoopJoin */
typedef struct HwcSearchFigures
{
	double outer_rows;
	double inner_rows;
	double reads; /* how often the inner side is read */
	double outer_width;
	double inner_width;
	int inner_columns;
	int indexes;
	bool merges;
	double memory; /* the limit */
} HwcSearchFigures;

typedef struct HwcPairFigures
{
	bool batched;
	double pairs; /* that reach the join's conditions */
	double returned;
	int columns;
} HwcPairFigures;

/* Core's Hash, its Hash Join without that, and HwcRadixJoin, which does the work of both. */
extern void hwc_cost_hash(HwcFormula *formula, const HwcBuildFigures *inner);
extern void hwc_cost_hash_join(HwcFormula *formula, const HwcBuildFigures *inner,
							   const HwcProbeFigures *outer);
extern void hwc_cost_batch_join(HwcFormula *formula, const HwcBuildFigures *inner,
								const HwcProbeFigures *outer);

/* HwcLoopJoin, and how often it goes through its inner rows. */
extern double hwc_search_join_passes(const HwcSearchFigures *join);
extern void hwc_cost_search_join(HwcFormula *formula, const HwcSearchFigures *join);

extern void hwc_cost_merge_join(HwcFormula *formula, double outer_rows, double inner_rows);
extern void hwc_cost_loop(HwcFormula *formula, double outer_rows, bool batched);

/* The share of its inner rows that a loop reads if it stops at the first match. */
extern double hwc_share_until_match(double matched, double inner_rows, bool has_index);

/* What any join adds for putting its result together. */
extern void hwc_cost_pairs(HwcFormula *formula, const HwcPairFigures *result);

/* What hwc's joins do for a pair that their conditions reject, which read so many columns. */
extern void hwc_cost_rejected_pairs(HwcFormula *formula, double pairs, int columns);

#endif
