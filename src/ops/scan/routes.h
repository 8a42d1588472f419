/*
 * routes.h
 *	  The indexes through which a scan could find the rows that have a join's keys.
 */
#ifndef HWC_OPS_SCAN_ROUTES_H
#define HWC_OPS_SCAN_ROUTES_H

#include "access/btree/keys.h"
#include "cost/ways.h"
#include "node/node.h"

/* One of an index's leading columns, which has a key of the filter or else one value. */
typedef struct HwcRouteColumn
{
	int key; /* or -1 */
	Datum value;
} HwcRouteColumn;

typedef struct HwcRoute
{
	struct HwcKeyFilter *filter;
	Relation index;
	int ncolumns;
	HwcRouteColumn columns[HWC_MAX_BTREE_KEYS];
	HwcLookUpPrices prices;

	/* By the statistics, if no key is repeated */
	double search_ns; /* finding the entries */
	double total_ns;  /* and fetching their tuples too */
} HwcRoute;

/* The routes for a scan's filters, cheapest first, in the current memory context. */
extern List *hwc_routes_open(HwcNode *scan, const HwcRelationSize *table);
extern void hwc_routes_close(List *routes);

/* The values to look up, one key after the other.  Returns how many keys, or -1 if too long. */
extern int hwc_route_keys(const HwcRoute *route, Datum **values);

#endif
