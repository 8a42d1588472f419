/*
 * operator.h
 *	  The descriptor of an operator.
 */
#ifndef HWC_NODE_OPERATOR_H
#define HWC_NODE_OPERATOR_H

#include "nodes/extensible.h"

#include "node/fields.h"

typedef struct HwcOperator
{
	CustomScanMethods custom_scan; /* {the name in EXPLAIN, hwc_node_create} */
	const struct HwcNodeMethods *methods;

	/* Its plan data, if it has any; see plan_data.h. */
	const HwcPlanField *fields;
	Size data_size;
} HwcOperator;

#endif
