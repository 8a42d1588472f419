/*
 * project.h
 *	  HwcProject, which replaces a Subquery Scan or a Result between two of hwc's nodes.
 */
#ifndef HWC_OPS_PROJECT_PROJECT_H
#define HWC_OPS_PROJECT_PROJECT_H

#include "node/node.h"

typedef struct HwcProjectPlan
{
	bool harmless; /* see HwcInput */
} HwcProjectPlan;

static inline const HwcProjectPlan *
hwc_project_plan(const HwcNode *node)
{
	return node->data;
}

extern const HwcOperator hwc_project_operator;
extern const HwcNodeMethods hwc_project_methods;

#endif
