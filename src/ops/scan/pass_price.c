/*
 * pass_price.c
 *	  Prices a pass from the size of its table and from what the column cache has of it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "utils/rel.h"

#include "cache/history.h"
#include "cache/outlook.h"
#include "cache/reader.h"
#include "ops/scan/pass_price.h"

HwcRelationSize
hwc_current_size(Relation table)
{
	HwcRelationSize size = {.id = RelationGetRelid(table)};
	BlockNumber pages;

	estimate_rel_size(table, NULL, &pages, &size.tuples, &size.all_visible);
	size.pages = Max(pages, 1);
	size.tuples = Min(Max(size.tuples, size.pages), size.pages * MaxHeapTuplesPerPage);
	return size;
}

HwcPassPrice
hwc_pass_price(Relation table, bool may_use_cache)
{
	HwcPassPrice price = {.table = table, .size = hwc_current_size(table)};

	price.least_ns = price.most_ns = hwc_price_pass(&price.size, 0, NBuffers);
	if (may_use_cache && hwc_cache_expects(table))
		price.least_ns = hwc_price_pass(&price.size, 1, NBuffers);
	return price;
}

static double
cached_share(const HwcPassPrice *price, const HwcTableOutlook *outlook, const Bitmapset *columns)
{
	double least = 1;
	double missing_bytes = 0;
	bool would_fill = true;

	for (int a = -1; (a = bms_next_member(columns, a)) >= 0;)
	{
		double share = hwc_outlook_share(outlook, (AttrNumber) a);
		HwcColumnHistory history;

		least = Min(least, share);
		if (share >= outlook->attainable)
			continue;
		history = hwc_history_of(hwc_cache_key(price->table, (AttrNumber) a, NULL));
		would_fill &= history.is_known && !history.cannot_be_filled;
		missing_bytes += (1 - share) * price->size.tuples * Max(history.row_bytes, sizeof(int32));
	}
	return would_fill && hwc_outlook_has_room(outlook, missing_bytes) ? outlook->attainable : least;
}

void
hwc_pass_price_settle(HwcPassPrice *price, const Bitmapset *columns)
{
	const HwcTableOutlook *outlook;
	double share = 0;

	if (price->least_ns == price->most_ns)
		return;
	outlook = hwc_outlook_table(hwc_outlook_create(), price->size.id);
	if (outlook != NULL)
	{
		price->size.all_visible = outlook->all_visible;
		share = cached_share(price, outlook, columns);
	}
	price->least_ns = price->most_ns = hwc_price_pass(&price->size, share, NBuffers);
}
