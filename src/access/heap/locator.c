/*
 * locator.c
 *	  Reads the tuple that a locator names.
 *
 * A snapshot always sees the same tuples in a page, at the same offsets, and they are not moved
 * while the page is pinned.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "access/heap/locator.h"
#include "access/heap/page.h"

bool
hwc_has_locator(const List *outputs)
{
	const ListCell *cell;

	foreach(cell, outputs)
	{
		const Var *var = lfirst(cell);

		if (var != NULL && IsA(var, TargetEntry))
			var = (const Var *) ((const TargetEntry *) var)->expr;
		if (var != NULL && IsA(var, Var) && var->varattno == SelfItemPointerAttributeNumber &&
			var->vartypmod == HWC_LOCATOR_TYPMOD)
			return true;
	}
	return false;
}

/* Invalid if the page, which is locked, has no such tuple. */
static OffsetNumber
offset_of(Relation table, Snapshot snapshot, Buffer buffer, ItemPointerData locator)
{
	int flags = locator.ip_posid & (HWC_RANK_FLAG | HWC_CHAIN_FLAG);
	HwcHeapPage page;
	HeapTupleData member;

	locator.ip_posid &= ~flags;
	if (flags == HWC_CHAIN_FLAG &&
		!heap_hot_search_buffer(&locator, table, buffer, snapshot, &member, NULL, true))
		return InvalidOffsetNumber;
	if (flags != HWC_RANK_FLAG)
		return locator.ip_posid;

	page.buffer = buffer;
	hwc_heap_page_list(&page, table, snapshot);
	return locator.ip_posid < page.ntuples ? page.offsets[locator.ip_posid] : InvalidOffsetNumber;
}

Buffer
hwc_heap_locate(Relation table, Snapshot snapshot, const ItemPointerData *locator, HeapTuple tuple)
{
	BlockNumber block = ItemPointerGetBlockNumberNoCheck(locator);
	Buffer buffer = ReadBuffer(table, block);
	Page contents = BufferGetPage(buffer);
	OffsetNumber offset;
	ItemId item;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	offset = offset_of(table, snapshot, buffer, *locator);
	if (offset == InvalidOffsetNumber || offset > PageGetMaxOffsetNumber(contents) ||
		!ItemIdIsNormal(PageGetItemId(contents, offset)))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the visible rows in block %u of relation \"%s\" changed during a scan",
					   block, RelationGetRelationName(table)));

	item = PageGetItemId(contents, offset);
	*tuple = (HeapTupleData){.t_len = ItemIdGetLength(item),
							 .t_tableOid = RelationGetRelid(table),
							 .t_data = (HeapTupleHeader) PageGetItem(contents, item)};
	ItemPointerSet(&tuple->t_self, block, offset);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return buffer;
}
