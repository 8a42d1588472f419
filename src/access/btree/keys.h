/*
 * keys.h
 *	  The leading integer columns of a B-tree's tuples, as one number in the index's order.
 */
#ifndef HWC_ACCESS_BTREE_KEYS_H
#define HWC_ACCESS_BTREE_KEYS_H

#include "access/nbtree.h"

#include "kernel/bytes.h"

#define HWC_MAX_BTREE_KEYS 4

/* Each column takes its own bits and one more, which is set for NULL. */
typedef uint128 HwcBtreeKey;

#define HWC_BTREE_KEY_BITS 127
#define HWC_BTREE_KEY_INFINITY (~(HwcBtreeKey) 0)

typedef struct HwcBtreeLayout
{
	int ncolumns;
	int lengths[HWC_MAX_BTREE_KEYS];
} HwcBtreeLayout;

static inline int
hwc_btree_column_bits(int length)
{
	return BITS_PER_BYTE * length + 1;
}

static inline HwcBtreeKey
hwc_btree_append(HwcBtreeKey key, int64 value, int length)
{
	uint64 sign = UINT64CONST(1) << (BITS_PER_BYTE * length - 1);

	return key << hwc_btree_column_bits(length) | ((uint64) value + sign);
}

/* The first "present" columns of a tuple.  The others count as the least possible. */
static inline HwcBtreeKey
hwc_btree_pack(const HwcBtreeLayout *layout, IndexTuple tuple, int present)
{
	const char *data = (const char *) tuple + IndexInfoFindDataOffset(tuple->t_info);
	HwcBtreeKey key = 0;
	Size offset = 0;

	for (int c = 0; c < layout->ncolumns; c++)
	{
		int length = layout->lengths[c];

		if (c >= present)
			key <<= hwc_btree_column_bits(length);
		else if (unlikely(IndexTupleHasNulls(tuple)) && att_isnull(c, (uint8 *) (tuple + 1)))
			key = (key << 1 | 1) << (BITS_PER_BYTE * length);
		else
		{
			offset = TYPEALIGN(length, offset);
			key = hwc_btree_append(key, hwc_load_int(data + offset, length), length);
			offset += length;
		}
	}
	return key;
}

#endif
