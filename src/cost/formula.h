/*
 * formula.h
 *	  A back-of-the-envelope sum: counts, times what each costs on this machine.
 *
 * The other files in this folder add the terms for one kind of work to a formula.  They take
 * plain figures and know nothing of plans, settings or catalogs.  Their counts are totals over all
 * loops and processes, sizes are in bytes, and "batched" means hwc's node and not core's.  They
 * leave out the evaluation of expressions, which model/expressions.c prices.
 */
#ifndef HWC_COST_FORMULA_H
#define HWC_COST_FORMULA_H

#include "kernel/envelope.h"
#include "machine/figures.h"

/* What a tuple in one of core's tables in memory takes, beyond its values. */
#define HWC_TUPLE_OVERHEAD 40

/* How the loads of hwc_formula_random() are made. */
typedef enum HwcAccess
{
	HWC_ACCESS_DEPENDENT, /* one at a time, on small pages */
	HWC_ACCESS_PREFETCHED /* many at a time, on huge pages */
} HwcAccess;

typedef struct HwcTerm
{
	const char *noun; /* a string constant */
	double count;
	double each_ns;
	bool is_bytes; /* if so, it is shown as a size over a bandwidth */
	HwcCause cause;
} HwcTerm;

#define HWC_MAX_TERMS 32

typedef struct HwcFormula
{
	const double *figures;
	double last_level_cache; /* the bytes of it that one working set gets */
	double ns[HWC_NUM_CAUSES];
	double memory_bytes; /* moved between memory and the caches */
	double spilled_bytes;
	bool has_encoded_values; /* do the node's batches come from the column cache? */
	double page_faults;		 /* that the terms expect */
	int nterms;
	HwcTerm terms[HWC_MAX_TERMS];
} HwcFormula;

/* part / whole, but at most 1, even if "whole" is 0. */
static inline double
hwc_share(double part, double whole)
{
	return part < whole ? part / whole : 1;
}

extern void hwc_formula_init(HwcFormula *formula, const HwcFigures *figures);

/* Each of these adds terms.  A count that is not positive adds none. */
extern void hwc_formula_add(HwcFormula *formula, double count, const char *noun, double each_ns,
							HwcCause cause);
extern void hwc_formula_execute(HwcFormula *formula, double count, const char *noun,
								HwcFigure figure);
extern void hwc_formula_mispredict(HwcFormula *formula, double branches);

/* Loads spread evenly over, or bytes read or written in order within, so much memory. */
extern void hwc_formula_random(HwcFormula *formula, double loads, double working_set,
							   HwcAccess access);
extern void hwc_formula_stream(HwcFormula *formula, double bytes, double working_set);

/* Bytes that are copied to memory which is not in the cache. */
extern void hwc_formula_copy(HwcFormula *formula, double bytes);

/* The TLB's part of such loads, on small pages. */
extern void hwc_formula_translate(HwcFormula *formula, double loads, double working_set);

/* First touch of memory from the kernel. */
extern void hwc_formula_allocate(HwcFormula *formula, double bytes, HwcAccess access);

/* The faults that a run has counted beyond those, and the pages of shared memory they mapped. */
extern void hwc_formula_count_faults(HwcFormula *formula, double faults, double mapped_pages);

/* Bytes that come from the kernel's cache; bytes that go to a temporary file and back. */
extern void hwc_formula_read(HwcFormula *formula, double bytes);
extern void hwc_formula_spill(HwcFormula *formula, double bytes);

/* Pages that come from the disk.  Those that are "in_order", from 0 to 1, are read ahead. */
extern void hwc_formula_read_disk(HwcFormula *formula, double pages, double in_order);

/* Bytes that come from another server, at so many GB/s. */
extern void hwc_formula_receive(HwcFormula *formula, double bytes, double bandwidth);

extern double hwc_formula_ns(const HwcFormula *formula);

/* formula_text.c.  The largest terms, such as "6e6 tuples x 25 ns + 880 MB / 12 GB/s". */
extern char *hwc_formula_text(const HwcFormula *formula);

/* A count in at most five characters or so: 7, 0.5, 2500, 2.3e8. */
extern char *hwc_format_count(double count);
extern char *hwc_format_bytes(double bytes);

#endif
