/*
 * scatter.h
 *	  Network partitioning: sends each of a shard's rows to the participant that its key belongs to.
 */
#ifndef HWC_REMOTE_SHARE_SCATTER_H
#define HWC_REMOTE_SHARE_SCATTER_H

#include "remote/share/share.h"

/* Returns once each row is in an inbox, or waits here for the coordinator to carry it. */
extern HwcReceipt hwc_scatter_input(HwcShuffleShare *share, int input, const HwcOrders *orders);

#endif
