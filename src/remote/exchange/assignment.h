/*
 * assignment.h
 *	  Gives each partition of a shuffle to a participant.
 */
#ifndef HWC_REMOTE_EXCHANGE_ASSIGNMENT_H
#define HWC_REMOTE_EXCHANGE_ASSIGNMENT_H

#include "remote/exchange/histogram.h"
#include "remote/exchange/protocol.h"

typedef struct HwcAssignedInput
{
	HwcBucket **histograms; /* by participant */
	HwcBucket *total;
	double kept_share; /* of its rows, after the key filter */
	bool may_copy;
	uint16 *routes; /* the result, by partition; see HwcRoute */
} HwcAssignedInput;

typedef struct HwcAssignment
{
	int nparticipants;
	int partition_bits;
	int ninputs;
	HwcAssignedInput inputs[HWC_MAX_SHUFFLE_INPUTS];
	int heavy_partitions; /* the result: those that no single participant gets */
} HwcAssignment;

extern void hwc_assign_partitions(HwcAssignment *assignment);

/* Afterwards: about how many distinct keys of an input a participant gets, before any filter. */
extern double hwc_assigned_keys(const HwcAssignment *assignment, int input, int participant);

#endif
