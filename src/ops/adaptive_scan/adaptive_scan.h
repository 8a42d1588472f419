/*
 * adaptive_scan.h
 *	  HwcAdaptiveScan, which finds a table's rows either through an index or by a pass.
 *
 * Its outer child is the scan by an index, and its inner child an HwcScan with the same rows. Which
 * is faster depends on values that the planner may not know, and that differ among the runs of a
 * prepared plan: one tenant has a third of the rows, and the next a few hundred.
 */
#ifndef HWC_OPS_ADAPTIVE_SCAN_ADAPTIVE_SCAN_H
#define HWC_OPS_ADAPTIVE_SCAN_ADAPTIVE_SCAN_H

#include "access/btree/search.h"
#include "cost/ways.h"
#include "model/cached.h"
#include "node/node.h"

/* What the outer child does with the entries that it finds */
typedef enum HwcIndexUse
{
	HWC_USE_TUPLES,
	HWC_USE_ENTRIES, /* an index-only scan */
	HWC_USE_UNION,	 /* a bitmap of one or more searches */
	HWC_USE_INTERSECTION
} HwcIndexUse;

typedef struct HwcAdaptiveScanPlan
{
	List *indexes; /* OidList: the B-trees that the outer child searches */
	List *keys;	   /* and a List for each */
	HwcIndexUse use;
	double test_ns;		   /* for a row of the pass, where the cache has to decode a key's column */
	double filter_gain_ns; /* of hwc on core, for a row that meets the keys */
	double planned_rows;   /* if the planner has chosen the pass, its estimate; or else 0 */
	bool expects_pass;
	bool has_run_before; /* a query of this form */
	bool harmless;
} HwcAdaptiveScanPlan;

static inline const HwcAdaptiveScanPlan *
hwc_adaptive_scan_plan(const HwcNode *node)
{
	return node->data;
}

extern const HwcOperator hwc_adaptive_scan_operator;
extern const HwcNodeMethods hwc_adaptive_scan_methods;

/* cost.c.  The prices of both ways leave out the filter, which is the same for them. */
typedef struct HwcAdaptivePrices
{
	const HwcAdaptiveScanPlan *plan;
	HwcRelationSize table;
	HwcLookUpPrices look_ups;
} HwcAdaptivePrices;

extern HwcAdaptivePrices hwc_adaptive_prices(const HwcAdaptiveScanPlan *plan,
											 HwcRelationSize table);
extern double hwc_adaptive_index_ns(const HwcAdaptivePrices *prices, HwcEntryCount count);
extern double hwc_adaptive_pass_ns(const HwcAdaptivePrices *prices, double cached_share);

/* The share of the pages for which the cache has all that an HwcScan needs. */
extern double hwc_adaptive_cached_share(const HwcAdaptivePrices *prices, const Plan *pass,
										HwcCacheView cache);

extern void hwc_predict_adaptive_scan(struct HwcWork *work);

/* choice.c */
typedef struct HwcScanChooser HwcScanChooser;

/* Opens the indexes.  The node's children have been set up. */
extern HwcScanChooser *hwc_scan_chooser_create(HwcNode *node);

typedef struct HwcScanChoice
{
	bool is_pass;
	double fill_page_ns; /* for hwc_scan_limit_filling() */
	int64 entries;		 /* that were counted to find that out */
} HwcScanChoice;

extern HwcScanChoice hwc_scan_chooser_choose(HwcScanChooser *chooser);

extern void hwc_scan_chooser_end(HwcScanChooser *chooser);

#endif
