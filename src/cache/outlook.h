/*
 * outlook.h
 *	  What the planner asks of the cache: how much of a column is there, and could the rest be?
 *
 * The answers are estimates.  They decide only which plan runs, never what a scan returns.
 */
#ifndef HWC_CACHE_OUTLOOK_H
#define HWC_CACHE_OUTLOOK_H

#include "cache/derivation.h"

/* Remembers its answers, so that all plans of a query are priced alike. */
typedef struct HwcOutlook HwcOutlook;

typedef struct HwcTableOutlook
{
	double all_visible; /* the share of its pages */
	double attainable;	/* the share that could be cached, since they do not keep changing */
	int columns;		/* cached expressions are numbered after these */
	bool has_expressions;
} HwcTableOutlook;

/* In the current memory context.  It looks at the cache only when it is asked about a table. */
extern HwcOutlook *hwc_outlook_create(void);

/* Why the scans of a table that the caller has locked do not use the cache, or NULL. */
extern const char *hwc_outlook_refusal(Oid table);

/* NULL if there is such a reason. */
extern const HwcTableOutlook *hwc_outlook_table(HwcOutlook *outlook, Oid id);

/* The share of the pages that a column is cached and current for.  Attribute 0 is the row count. */
extern double hwc_outlook_share(const HwcTableOutlook *outlook, AttrNumber attribute);

/* The attribute that stands for a derivation's results, or 0 if none of them is cached. */
extern AttrNumber hwc_outlook_attribute(const HwcTableOutlook *outlook,
										const HwcDerivation *derivation);

/* The bytes that a column takes for each page, or 0 if none of it is cached. */
extern double hwc_outlook_page_bytes(const HwcTableOutlook *outlook, AttrNumber attribute);

/* Would the cache take so many more bytes of this table? */
extern bool hwc_outlook_has_room(const HwcTableOutlook *outlook, double bytes);

/* Has the next scan of a column, or for 0 of the row count, fill it as if it were the second. */
extern void hwc_outlook_want(const HwcTableOutlook *outlook, AttrNumber attribute, double bytes);

#endif
