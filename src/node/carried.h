/*
 * carried.h
 *	  The columns that a node takes from its outer child to another process.
 */
#ifndef HWC_NODE_CARRIED_H
#define HWC_NODE_CARRIED_H

#include "node/input.h"

typedef struct HwcCarried
{
	int ncolumns;
	List *columns; /* IntList: resnos in the child's target list */
	HwcStorage *types;
	HwcBatch spread;
} HwcCarried;

/* Describes those columns of a plan's result. */
extern void hwc_carried_init(HwcCarried *carried, const Plan *child, List *columns);

/* Sets up an input whose batches have just these columns, in any form except the "flat" ones. */
extern void hwc_carried_read(const HwcCarried *carried, HwcInput *input, HwcNode *parent,
							 Bitmapset *flat);

/* A batch that has the carried columns in their places in the child's result. */
extern HwcBatch *hwc_carried_spread(HwcCarried *carried, const HwcColumn *columns, int nrows);

#endif
