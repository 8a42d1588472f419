/*
 * project.h
 *	  HwcProject, which replaces a Subquery Scan or a Result between two of hwc's nodes.
 */
#ifndef HWC_OPS_PROJECT_PROJECT_H
#define HWC_OPS_PROJECT_PROJECT_H

#include "node/node.h"

/* The operator's items in custom_private */
typedef enum HwcProjectPrivate
{
	HWC_PROJECT_HARMLESS /* Boolean: see HwcInput */
} HwcProjectPrivate;

extern const HwcNodeMethods hwc_project_methods;

#endif
